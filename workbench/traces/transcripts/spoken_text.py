"""What in a transcript's segments was said: not speakers' labels, prompts or timestamps."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from workbench.languages import CODES
from workbench.text.scripts import spaced
from workbench.traces.values import Segment, Trace
from workbench.vocabulary import SECONDS_PER_TIMESTAMP, TASK_NAMES

# WhisperX's "[SPEAKER_00]:" and "[[SPEAKER_00]]", and the usual ways to print a speaker.
LABEL = (
    r"\[[^\[\]]{1,40}\]:(?!\d)|\[\[[^\[\]]{1,40}\]\]|SPEAKER_\d+\b:?"
    r"|(?i:[\[(]speaker[ _]?(?:\d+|[a-z?])[\])]:?|speaker[ _]?(?:\d+|[a-z]):)"
)
_LABEL = re.compile(rf"^\s*(?:{LABEL})|\(speaker [\d?]\)| ?\[SPEAKER_TURN\]")  # and whisper.cpp's
# As people are named in a meeting: "Smith, Ann", "Dr. Ann Smith (she/her)", "+1 415 555 0100".
_NAME = re.compile(r"\s*((?:[^\s:：]{1,30} ){0,5}[^\s:：，。]{1,40})(?:: |：)")
_STAMP = re.compile(r"<\|(\d{1,6}\.\d+)\|>")
_CONTROL = rf"<\|(?:{'|'.join((*CODES, *TASK_NAMES, 'nocaptions'))})\|>"
# Anywhere else, such a token is one that the model wrote, which `special-tokens` reports.
_PROMPT = re.compile(
    rf"(?:<\|startofprev\|>.{{0,3000}}?(?=<\|startoftranscript\|>))?"
    rf"(?:<\|startoftranscript\|>|^(?=\s*{_CONTROL}))(?:\s*{_CONTROL})*|<\|endoftext\|>",
    re.DOTALL,
)
# How whisper.cpp --print-special spells them.
_CPP_TOKEN = re.compile(r"\[_(?:TT_(\d{1,4})|(BEG)_|LANG_\w+|[A-Z]{3,10}_|extra_token_\d+)\]")
_ODD_SPACE = re.compile(r"[ \t\xa0\u202f]{2,}|[\t\xa0\u202f]")
_SERVERS_LINE = 60  # characters; max_len in whisper.cpp's examples/server/server.cpp, from 1.8.4
_LONGEST_TOKEN = 16  # bytes; hardly a token inside a word has more
_WINDOW = 30.0
_LATEST_OPENING = 1.0  # seconds; the default of max_initial_timestamp


def alone(trace: Trace) -> Trace:
    prompts = (p[0] for s in trace.segments if "<|" in s.text for p in _PROMPT.finditer(s.text))
    codes = (code for p in prompts for code in re.findall(r"<\|(\w+)\|>", p) if code in CODES)
    language = trace.stated_language or next(codes, None)
    segments = list(_timed_by_tokens(map(_without_prompt, trace.segments)))
    segments, notes = _without_speakers(segments)
    return replace(
        trace,
        segments=tuple(_spaced(segments)),
        stated_language=language,
        notes=(*trace.notes, *notes),
    )


def _without_prompt(segment: Segment) -> Segment:
    def stamp(token: re.Match[str]) -> str:
        steps = 0 if token[2] else token[1]
        return "" if steps is None else f"<|{int(steps) * SECONDS_PER_TIMESTAMP:.2f}|>"

    if "<|" not in segment.text and "[_" not in segment.text:
        return segment
    return replace(segment, text=_PROMPT.sub("", _CPP_TOKEN.sub(stamp, segment.text)))


def _timed_by_tokens(segments: Iterable[Segment]) -> Iterator[Segment]:
    """Timestamps cut a segment that has no times. In raw ids they restart with each window."""
    offset, last, paired = 0.0, None, False
    for segment in segments:
        first, *rest = _STAMP.split(segment.text)
        if not rest or segment.start is not None:
            yield replace(segment, text="".join([first, *rest[1::2]])) if rest else segment
            continue
        text, start = first, None
        for stamp, following in zip(map(float, rest[::2]), rest[1::2], strict=True):
            if text.strip():
                yield Segment(start, round(offset + stamp, 2), text)
            elif last is not None and stamp <= _LATEST_OPENING and stamp < last <= _WINDOW:
                offset += last if paired else _WINDOW
            paired, last = not text.strip(), stamp
            text, start = following, round(offset + stamp, 2)
        if text.strip():
            yield Segment(start, None, text)


def _without_speakers(segments: list[Segment]) -> tuple[list[Segment], list[str]]:
    texts, notes = [_LABEL.sub("", segment.text) for segment in segments], []
    names = [_name_opening(text) for text in texts]
    found = [name[1] for name in names if name]
    if _are_labels([name for name in names if name], segments):
        texts = [t[name.end() :] if name else t for t, name in zip(texts, names, strict=True)]
        notes.append(f"Left out as speakers' names: {', '.join(list(dict.fromkeys(found))[:8])}.")
    return [
        s if s.text == text else replace(s, text=text)
        for s, text in zip(segments, texts, strict=True)
    ], notes


def _name_opening(text: str) -> re.Match[str] | None:
    """Any few words can be a name. In more, neither the first nor the last is in lower case."""
    if name := _NAME.match(text):
        words = re.sub(r" ?\(.*", "", name[1]).split() or ["?"]
        is_speech = len(words) > 3 and any(w.islower() for w in (words[0], words[-1]))
        return None if is_speech else name
    return None


def _are_labels(names: Sequence[re.Match[str]], segments: Sequence[Segment]) -> bool:
    """ "Ann: …" can be speech. It is a label where a few names take turns to open the lines."""
    spoken = [segment for segment in segments if segment.text.strip()]
    timed = all(segment.start is not None for segment in spoken)
    # Zoom leaves a cue unnamed where it cannot tell who speaks.
    if len(names) < max(2, (0.6 if timed else 0.8) * len(spoken)):
        return False
    speakers = {name[1] for name in names}
    if 1 < len(speakers) <= 0.7 * len(names):
        return True
    # A meeting's captions can be short, or have one speaker. A loop would repeat the rest too.
    rests = {name.string[name.end() :] for name in names}
    in_full = all(" " in name and name.partition("(")[0].istitle() for name in speakers)
    in_full = in_full and not any(name[-1].isdigit() for name in speakers)  # "Step 1: …"
    alone = len(speakers) == 1 and len(names) > 2
    return timed and len(rests) > 1 and (in_full or alone)


def _is_wrapped_by_token(segments: Sequence[Segment]) -> bool:
    """whisper-server cuts a full line at any token, and the next keeps its space or has none."""
    lines = [line for segment in segments for line in segment.text.split("\n") if line.strip()]
    if not lines or not lines[0].startswith(" ") or max(map(len, lines)) > _SERVERS_LINE:
        return False
    cut = [before for before, line in itertools.pairwise(lines) if not line.startswith(" ")]
    # An editor that wraps at spaces leaves none at the start of any later line.
    keeps_spaces = len(lines) == 2 or len(cut) < len(lines) - 1
    full = all(len(line.encode()) > _SERVERS_LINE - _LONGEST_TOKEN for line in cut)
    return bool(cut) and keeps_spaces and full


def _spaced(segments: Sequence[Segment]) -> Iterator[Segment]:
    """Each segment opens a word, unless the file is cut into tokens, only some of them spaced."""
    texts = [segment.text for segment in segments if segment.text.strip()]
    indents = [len(text) - len(text.lstrip(" ")) for text in texts]
    least = min(indents, default=0)
    in_tokens = (
        sum(indent == least + 1 for indent in indents) >= max(2, len(texts) / 3)
        and all(len(text.split()) == 1 for text in texts)
        and all(segment.start is not None for segment in segments)
    )
    if _is_wrapped_by_token(segments):
        yield from (replace(s, text=s.text.replace("\n", "").rstrip()) for s in segments)
        return
    for segment in segments:
        joins = in_tokens and not segment.text.startswith(" " * (least + 1))
        text = _ODD_SPACE.sub(" ", segment.text)
        text = text.strip() if joins else "".join(map(spaced, text.split("\n")))
        yield segment if text == segment.text else replace(segment, text=text)
