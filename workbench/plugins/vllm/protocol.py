"""Settings as the fields of a request, and an answer as tokens."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Any
from urllib.parse import urlsplit

from workbench.errors import InputError
from workbench.plugins.vllm.profiles import PENALTIES
from workbench.settings import Settings
from workbench.settings.kinds import Text
from workbench.text.scripts import UNSPACED
from workbench.text.words import letters
from workbench.vocabulary import SECONDS_PER_TIMESTAMP, TIMESTAMPS, Vocabulary

_LATEST = 32  # seconds; a server that times words itself can overshoot a window a little
WHISPER_CPP_ROUTE = "/inference"


def endpoint(settings: Settings) -> str:
    return f"/v1/audio/{'translations' if settings.task == 'translate' else 'transcriptions'}"


def sampling(settings: Settings, temperature: float) -> dict[str, Any]:
    """The options that a request and `SamplingParams` name alike."""
    changed = (name for name in PENALTIES if getattr(settings, name) != getattr(Settings, name))
    options = {"temperature": temperature} | {name: getattr(settings, name) for name in changed}
    if temperature > 0:
        options |= {"top_k": settings.top_k} if settings.top_k else {}
        options |= {} if settings.seed is None else {"seed": settings.seed}
    return options


def fields(settings: Settings, temperature: float, timed: bool) -> dict[str, Any]:
    """All but the audio, the model, the language, the prompt and the processor's arguments."""
    found = {"response_format": "verbose_json" if timed else "json"}
    found |= sampling(settings, temperature)
    more: dict[str, Any] = {}
    if settings.max_new_tokens < settings.total_tokens:
        # To the server the opening <|0.00|> is prompt. In a trace it is the first step.
        more["max_completion_tokens"] = max(1, settings.max_new_tokens - int(timed))
    if temperature == 0 and settings.beam_size > 1:
        more |= {"use_beam_search": True, "n": settings.beam_size}
        more["length_penalty"] = settings.length_penalty
    return found | more


def processor_arguments(settings: Settings, vocabulary: Vocabulary) -> dict[str, Any]:
    """What standalone/timestamp_rules.py reads."""
    banned = vocabulary.suppressed(settings.suppress_tokens)
    arguments: dict[str, Any] = {"timestamp_rules": int(settings.timestamp_rules)}
    return arguments | ({"suppress_tokens": banned} if banned else {})


def text_of(answer: Any) -> str:
    """Raises ValueError, like the others here, with what is wrong with the answer."""
    text = answer.get("text") if isinstance(answer, Mapping) else None
    if not isinstance(text, str):
        raise ValueError('it has no "text"')
    return text.encode(errors="replace").decode()


def plain_tokens(answer: Mapping[str, Any], vocabulary: Vocabulary) -> tuple[int, ...]:
    """`json` has only text. Encoded again, it nearly always gives the ids that were chosen."""
    return tuple(vocabulary.encode(text_of(answer)))


def as_written(answer: Mapping[str, Any]) -> Mapping[str, Any]:
    """Another server's answer, with its texts as Whisper writes them.

    whisper.cpp ends each segment with a newline. Most others strip the space that it begins with.
    """
    segments = answer.get("segments")
    if isinstance(segments, list):
        texts = _spaced([text_of(segment).strip("\r\n") for segment in segments])
        timed = [segment | {"text": text} for segment, text in zip(segments, texts, strict=True)]
        answer = {**answer, "segments": timed}
    if "text" not in answer:
        return answer
    return {**answer, "text": "".join(_spaced(text_of(answer).splitlines()))}


def _spaced(texts: Sequence[str]) -> list[str]:
    if "".join(texts).startswith(" "):  # nothing was stripped, and a segment may end inside a word
        return list(texts)
    return [
        " " + text if re.match(rf"\W*[^\W{UNSPACED}]", text) and text[0] != " " else text
        for text in texts
    ]


def timed_tokens(answer: Mapping[str, Any], vocabulary: Vocabulary) -> tuple[int, ...]:
    """The tokens up to the last closing timestamp. `verbose_json` says nothing of the rest."""
    segments = answer.get("segments")
    if not isinstance(segments, list) or (not segments and text_of(answer).strip()):
        raise ValueError('it has no "segments", though verbose_json was asked for')
    tokens: list[int] = []
    for segment in segments:
        words = _words(segment, vocabulary)
        start, end = (_timestamp(segment.get(edge), vocabulary) for edge in ("start", "end"))
        tokens += [start, *words, end] if words or start != end else [start]
    return tuple(tokens)


def summed_logprob(answer: Mapping[str, Any]) -> float | None:
    """Of the returned tokens. vLLM divides a segment's sum by its tokens and two timestamps."""
    try:
        parts = [s["avg_logprob"] * (len(s["tokens"]) + 2) for s in answer["segments"]]
        return float(sum(parts)) if parts else None
    except (KeyError, TypeError):
        return None


def _words(segment: Any, vocabulary: Vocabulary) -> list[int]:
    text, ids, layout = text_of(segment), segment.get("tokens"), vocabulary.layout
    if isinstance(ids, list) and all(type(t) is int and 0 <= t < layout.size for t in ids):
        ids = list(ids)
        for edge in (0, -1):  # other servers count the segment's own timestamps among its tokens
            if ids and ids[edge] >= layout.first_timestamp:
                del ids[edge]
        if letters(vocabulary.decode(ids)) == letters(vocabulary.decode(vocabulary.encode(text))):
            return ids
    return vocabulary.encode(text)


def _timestamp(seconds: Any, vocabulary: Vocabulary) -> int:
    if not isinstance(seconds, int | float) or not 0 <= seconds <= _LATEST:
        raise ValueError("a segment's start or end is not a time within the audio that was sent")
    step = min(round(seconds / SECONDS_PER_TIMESTAMP), TIMESTAMPS - 1)
    return vocabulary.layout.first_timestamp + step


KEY_VARIABLE = "VLLM_API_KEY"


class Address(Text):
    """Takes the root, the `/v1` base or the endpoint, and keeps the root. `/inference` stays."""

    expects = "a URL such as http://localhost:8000"

    def coerce(self, value: Any) -> str:
        text = super().coerce(value).strip()
        if "@" in text or "?" in text:  # never repeat it: it may hold a secret
            raise InputError(
                "The server's URL is saved in the trace, so it can have no user, password or "
                f"query. Put the API key in the environment variable {KEY_VARIABLE}."
            )
        try:
            parts = urlsplit(text)
            usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            usable = False
        if not usable or not text.isprintable() or " " in text:
            raise TypeError
        path = parts.path.rstrip("/").removesuffix("/audio/transcriptions").removesuffix("/v1")
        return f"{parts.scheme}://{parts.netloc}{path}"
