"""A tool's result, once it is lists and dicts: its text, and the numbers that come with it.

The keys are those of openai-whisper, faster-whisper, WhisperX, transformers, whisper.cpp and
OpenAI's API.
"""

from __future__ import annotations

import bisect
import math
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from workbench.errors import InputError
from workbench.languages import stated_code
from workbench.text.tables import places
from workbench.text.words import letters
from workbench.traces.values import AudioInfo, Segment, Trace

Fields = dict[str, Any]
Word = tuple[float, float, str]

_TEXT_KEYS = ("pred_text", "prediction", "text", "transcript", "transcription", "word")
_LIST_KEYS = ("segments", "chunks", "transcription", "offsets")
# Until 1.1, faster-whisper's segments and words were named tuples, which JSON writes as lists.
_SEGMENT_TUPLE, _WORD_TUPLE = ("id", "seek", "start", "end", "text", "tokens"), ("start", "end")
_LONGEST_SECONDS = 60  # twice a window; a longer segment is in milliseconds,
_SLOWEST_SPEECH = 1  # unless it has this many characters a second. English has about 15.
# Only the engines write these keys, and their units are known.
_ENGINES_KEYS = {"transcription", "chunks", "offsets", "timestamp"}
_LONGEST_WORD = 4  # characters, for the middle one of a file's words in a script without spaces


def from_values(values: list[Any], file: Path) -> Trace:
    """`values` are those at the top of the file: one, or one a line."""
    entries = _without_repeated_events([_fields(entry) for entry in _flattened(values)])
    _refuse_manifest(entries, file)
    segments: list[Segment] = []
    notes: list[str] = []
    for entry in entries:
        # faster-whisper's `info` says something of the run, and has no text.
        if not {"language", "language_probability"} <= entry.keys() or _has_text(entry):
            segments += _segments(entry, file, notes)
    languages = (_language(entry) for entry in entries)
    # The duration of one line among many is that line's own.
    wholes = [e for e in entries if len(entries) == 1 or "language_probability" in e]
    seconds = next((_number(e.get("duration")) for e in wholes if "start" not in e), None)
    from_an_engine = any(_ENGINES_KEYS & entry.keys() for entry in entries)
    from_an_engine = from_an_engine or any(s.avg_logprob is not None for s in segments)
    if not from_an_engine and (converted := from_milliseconds(segments)):
        segments, seconds = converted, None  # the unit of a duration is unknown
        notes.append("The times were read as milliseconds.")
    return Trace(
        tuple(segments),
        audio=AudioInfo(file.name, seconds) if seconds and seconds > 0 else None,
        notes=tuple(dict.fromkeys(notes)),
        stated_language=next(filter(None, languages), None),
    )


def are_whole(segments: list[Segment]) -> bool:
    """Whether there are times, and none has a fraction."""
    times = [time for s in segments if s.end for time in (s.start or 0, s.end)]
    return bool(times) and all(time % 1 == 0 for time in times)


def from_milliseconds(segments: list[Segment]) -> list[Segment] | None:
    """None if the times are seconds. Tools write both, under the same names."""
    timed = [(s.end - s.start, len(s.text)) for s in segments if s.start is not None and s.end]
    timed = [(length, size) for length, size in timed if length > 0]
    too_long = (length > max(_LONGEST_SECONDS, size / _SLOWEST_SPEECH) for length, size in timed)
    if not are_whole(segments) or 2 * sum(too_long) <= len(timed):
        return None
    return [
        replace(
            segment,
            start=segment.start and segment.start / 1000,
            end=segment.end and segment.end / 1000,
            words=tuple((start / 1000, end / 1000, word) for start, end, word in segment.words),
        )
        for segment in segments
    ]


def _flattened(values: list[Any]) -> Iterator[Any]:
    for value in values:
        if isinstance(value, list) and not _is_tuple(value):
            yield from _flattened(value)
        else:
            yield value


def _is_tuple(value: list[Any]) -> bool:
    return len(value) > 4 and isinstance(value[0], int) and isinstance(value[4], str)


def _fields(entry: Any) -> Fields:
    if isinstance(entry, dict):
        return {str(key).lower(): value for key, value in entry.items()}
    if isinstance(entry, list) and _is_tuple(entry):
        return dict(zip(_SEGMENT_TUPLE, entry, strict=False))
    return {"text": entry}


def _without_repeated_events(entries: list[Fields]) -> list[Fields]:
    """A stream from OpenAI's API says its text up to three times: keep the best of them."""
    for kind in ("segment", "done", "delta"):
        if events := [e for e in entries if e.get("type") == f"transcript.text.{kind}"]:
            if kind == "delta":
                return [{"text": "".join(str(event.get("delta", "")) for event in events)}]
            return events
    return entries


def _refuse_manifest(entries: list[Fields], file: Path) -> None:
    """Lines of one recording may each name it, but do not each name another."""
    rows = [(list(entry.values()), places(tuple(entry))) for entry in entries]
    paths = {str(values[where["path"]]) for values, where in rows if "path" in where}
    if len(paths) > 1 or sum({"text", "prediction"} <= where.keys() for _, where in rows) > 1:
        raise InputError(
            f"{file} is a table of {len(entries):,} clips, not one transcript. "
            "Give it to triage or sweep."
        )


def _has_text(entry: Fields) -> bool:
    return any(key in entry for key in (*_TEXT_KEYS, *_LIST_KEYS))


def _language(entry: Fields) -> str | None:
    """That of the text. A translation states the language of the audio."""
    result, params = entry.get("result"), entry.get("params")  # whisper.cpp's
    if entry.get("task") == "translate" or (isinstance(params, dict) and params.get("translate")):
        return None
    stated = (result if isinstance(result, dict) else entry).get("language")
    return stated_code(stated) if isinstance(stated, str) else None


def _segments(entry: Fields, file: Path, notes: list[str]) -> list[Segment]:
    lists = {key: entry[key] for key in _LIST_KEYS if isinstance(entry.get(key), list)}
    key = next((key for key, found in lists.items() if found), None)
    text = _text(entry)
    if key is None:
        if text is None and lists:
            return []
        if text and "text" in entry and text != entry["text"]:
            notes.append('The prediction was read, not the reference in "text".')
        return [_segment(entry, file)]
    segments = [_segment(_fields(part), file) for part in _flattened(lists[key])]
    if key == "chunks" and _are_words(segments):
        segments = [replace(s, words=_timed([(s.start, s.end, s.text)])) for s in segments]
    elif words := _words(entry, file):
        segments = _with_words(segments, words)
    whole, told = letters(text or ""), letters("".join(segment.text for segment in segments))
    if text and len(whole) > len(told) and not re.search(r"<\||\(speaker ", text):
        if whole.startswith(told):  # vLLM leaves out a segment that no timestamp closes
            segments.append(Segment(None, None, _after(text, len(told))))
            notes.append('The end of "text" is in no segment, so it has no times.')
        else:
            notes.append(f'"text" holds more than "{key}" does. The {key} were read.')
    return segments


def _after(text: str, count: int) -> str:
    """What follows the first `count` letters, and the marks that end them."""
    read = bisect.bisect_left(range(len(text)), count, key=lambda end: len(letters(text[:end])))
    for index in range(read, len(text)):
        if text[index].isalnum() or text[index].isspace():
            return text[index:]
    return ""


def _text(entry: Fields) -> str | None:
    return next((entry[key] for key in _TEXT_KEYS if isinstance(entry.get(key), str)), None)


def _segment(entry: Fields, file: Path) -> Segment:
    if (text := _text(entry)) is None:
        if error := entry.get("error") or entry.get("detail"):
            said = error.get("message", error) if isinstance(error, dict) else error
            raise InputError(f"{file} is a server's error, not a transcript: {said!s:.200}")
        raise InputError(f'{file} is not a transcript: an entry has no "text".')
    (start, end), words = _times(entry, text, file), _words(entry, file)
    if words and start is None and end is None:
        start, end = words[0][0], words[-1][1]
    return with_numbers(Segment(start, end, _printable(text), words=words), entry)


def with_numbers(segment: Segment, entry: Fields) -> Segment:
    return replace(
        segment,
        tokens=_ids(entry.get("tokens")),
        avg_logprob=_number(entry.get("avg_logprob")),
        no_speech_prob=_number(entry.get("no_speech_prob")),
    )


def _printable(text: str) -> str:
    """JSON can spell half of a surrogate pair."""
    return text.encode(errors="replace").decode()


def _times(entry: Fields, text: str, file: Path) -> tuple[float | None, float | None]:
    try:
        if offsets := entry.get("offsets"):  # whisper.cpp's, in milliseconds
            return _time(offsets["from"] / 1000), _time(offsets["to"] / 1000)
        named = (entry.get(key, entry.get(f"{key}_time")) for key in ("start", "end"))
        start, end = map(_time, entry.get("timestamp") or named)
        if start is not None and end is None and (length := _number(entry.get("duration"))):
            end = start + length  # as youtube-transcript-api has it
        return start, end
    except (TypeError, ValueError, KeyError, OverflowError):
        raise InputError(
            f"{file}: the times of {text[:30]!r} are not numbers of seconds."
        ) from None


def _time(value: Any) -> float | None:
    """NaN, which pandas writes for a missing time, is no time."""
    return None if value is None or not math.isfinite(float(value)) else float(value)


def _number(value: Any) -> float | None:
    try:
        return _time(value)
    except (TypeError, ValueError, OverflowError):
        return None


def _ids(tokens: Any) -> tuple[int, ...] | None:
    if isinstance(tokens, str) and re.fullmatch(r"\[\d{1,9}(, ?\d{1,9})*\]", tokens):  # a cell
        tokens = list(map(int, tokens[1:-1].split(",")))
    if not isinstance(tokens, list):
        return None
    ids = [token.get("id") if isinstance(token, dict) else token for token in tokens]
    whole = [token for token in ids if type(token) is int and 0 <= token < 2**31]
    return tuple(whole) if len(whole) == len(ids) else None


def _words(entry: Fields, file: Path) -> tuple[Word, ...]:
    listed, words = entry.get("words"), []
    for word in listed if isinstance(listed, list) else _words_of_tokens(entry.get("tokens")):
        if isinstance(word, list):
            word = dict(zip((*_WORD_TUPLE, "word"), word, strict=False))
        if (text := _text(fields := _fields(word))) is not None:
            words.append((*_times(fields, text, file), _printable(text)))
    return _timed(words)


def _words_of_tokens(tokens: Any) -> list[Fields]:
    """whisper.cpp times tokens. A word runs on until a token opens with a space."""
    words: list[Fields] = []
    for token in tokens if isinstance(tokens, list) else ():
        if not isinstance(token, dict) or not isinstance(times := token.get("offsets"), dict):
            continue
        if (text := str(token.get("text", ""))).startswith("[_"):
            continue
        if words and text[:1].isascii() and not text.startswith(" "):
            words[-1]["text"] += text
            words[-1]["offsets"]["to"] = times.get("to")
        else:
            words.append({"text": text, "offsets": dict(times)})
    return words


def _timed(words: list[tuple[float | None, float | None, str]]) -> tuple[Word, ...]:
    """WhisperX cannot align a numeral, and leaves it without times."""
    return tuple((a, b, word) for a, b, word in words if a is not None and b is not None)


def _are_words(chunks: list[Segment]) -> bool:
    """transformers gives words in the same form as segments."""
    texts = sorted((chunk.text.strip() for chunk in chunks), key=len)
    middle = texts[len(texts) // 2] if texts else ""
    short = len(middle) <= _LONGEST_WORD or any(c.text.startswith(" ") for c in chunks[1:])
    return len(texts) > 1 and short and all(len(text.split()) <= 1 for text in texts)


def _with_words(segments: list[Segment], words: tuple[Word, ...]) -> list[Segment]:
    """OpenAI's API lists the words apart. Each goes to the segment that its middle lies in."""
    if not segments or any(segment.words for segment in segments):
        return segments
    starts = [segment.start or 0 for segment in segments]
    owned: list[list[Word]] = [[] for _ in segments]
    for word in words:
        owned[max(0, bisect.bisect_right(starts, (word[0] + word[1]) / 2) - 1)].append(word)
    return [replace(s, words=tuple(own)) for s, own in zip(segments, owned, strict=True)]
