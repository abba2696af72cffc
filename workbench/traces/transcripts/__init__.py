"""Transcripts that other tools wrote or printed, as text-only traces.

A file's content decides its form. Each reader gives segments as the file has them, and
`spoken_text` then takes out what nobody said, so that one transcript reads the same in every form.
"""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

from workbench.errors import InputError, warn_about
from workbench.text.encodings import JSON_SUFFIXES, decoded
from workbench.traces.transcripts import (
    cues,
    lines,
    literals,
    other_forms,
    results,
    spoken_text,
    tabular,
)
from workbench.traces.values import Trace

LARGEST_MB = 64  # whisper.cpp's fullest JSON takes about 35 for 12 hours of speech


def read(data: bytes, file: Path, encoding: str | None) -> Trace:
    text, guess, damage, _ = decoded(data, file, encoding)
    try:
        trace = spoken_text.alone(_as_written(text, file))
    except RecursionError:
        raise InputError(f"{file} is not a transcript: it is nested too deeply.") from None
    # whisper.cpp's JSON breaks characters in its list of tokens, where they do no harm.
    doubts = [note for note in (guess, "\ufffd" in trace.text and damage) if note]
    for doubt in doubts:
        warn_about(file, doubt)
    empty = [] if text.strip() else ["The file is empty."]
    return replace(trace, name=file.name, notes=(*doubts, *empty, *trace.notes))


def _as_written(text: str, file: Path) -> Trace:
    suffix = file.suffix.lower()
    if not text.strip():
        return Trace(())
    other_forms.refuse_by_opening(text, file)
    text, notes = lines.without_logs(re.sub("[\xa0\u202f]", " ", text))
    trace = _of_values(literals.values_in(text, file, suffix in JSON_SUFFIXES), file)
    trace = trace or cues.read(text, file) or tabular.timed(text, file) or _of_lines(text, file)
    return replace(trace, notes=(*notes, *trace.notes))


def _of_lines(text: str, file: Path) -> Trace:
    other_forms.refuse_by_lines(text, file)
    trace = lines.stamped(text)
    if trace is None and file.suffix.lower() in (".srt", ".vtt"):
        raise cues.none_in(text, file)
    trace = trace or _of_values(literals.among_lines(text, file), file)
    trace = trace or tabular.untimed(text, file)
    if trace is None:
        other_forms.refuse_if_timed(text, file)
    return trace or lines.plain(text)


def _of_values(values: list[Any] | None, file: Path) -> Trace | None:
    if values is None:
        return None
    trace = results.from_values(values, file)
    strays = [value for value in values if isinstance(value, literals.Line)]
    return replace(trace, notes=(*trace.notes, *lines.kept_as_speech(strays)))
