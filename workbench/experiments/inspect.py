"""`inspect`: a text held against its shape, its audio and a reference."""

from __future__ import annotations

import os
import re
from dataclasses import replace
from pathlib import Path

from workbench.analysis.inspection import Inspection, inspected
from workbench.analysis.symptoms import Expected
from workbench.analysis.symptoms.word_errors import WordErrors
from workbench.audio import AudioSource
from workbench.errors import InputError
from workbench.experiments.wrong_words import with_wrong_words
from workbench.files import PathLike
from workbench.languages import language_code
from workbench.traces import AudioInfo, Segment, Trace, as_trace, required_recording

ReferenceText = str | PathLike | Trace


def inspect(
    run: Trace | PathLike,
    *,
    audio: AudioSource | None = None,
    model: str | Path | None = None,
    language: str | None = None,
    reference: ReferenceText | None = None,
    device: str = "auto",
) -> Inspection:
    """What is wrong in a trace, a saved trace or a transcript file, gravest kind first.

    With `audio`, `model` listens to all of the recording, and the text is held against what it
    hears; a trace names its own model. Without it, only what a trace has already heard is used.
    `language` is the one that should be spoken. `reference` is what was really said, as text or as
    a file: each wrong stretch is then scored, to say how close the right words were.

    >>> import workbench as wb
    >>> run = wb.trace(wb.bundled("one-talker"), backend="trtllm", model="tiny")
    >>> found = wb.inspect(run)
    >>> found, found.checked
    ([], ('text', 'audio'))
    """
    trace = as_trace(run)
    language = language and language_code(language)
    expected = Expected(reference_text(reference), language)
    if audio is not None or (model is not None and reference is None):
        trace = heard(trace, audio, model, language, device)
    found = inspected(trace, expected)
    for index, finding in enumerate(found):
        if finding.kind == WordErrors.kind:
            found[index] = with_wrong_words(finding, trace, expected, model, device)
    return found


def reference_text(reference: ReferenceText | None) -> str | None:
    return None if reference is None else as_transcript(reference).text


def as_transcript(given: str | PathLike | Trace) -> Trace:
    """A string is the text itself, unless it names a transcript's file."""
    if isinstance(given, str) and not _names_a_file(given):
        return Trace((Segment(None, None, given),), name="the transcript")
    return as_trace(given)


def _names_a_file(text: str) -> bool:
    """Speech does not end in a transcript's suffix, so such a name counts though it is missing."""
    suffixes = "txt|text|srt|vtt|sbv|ass|jsonl?|[ct]sv|lrc|aud|stm|ctm|md|docx?|trace"
    is_file = os.path.isfile(os.path.expanduser(text))  # noqa: PTH111, PTH113  Path's own can raise
    return is_file or bool(re.fullmatch(rf".*\S\.({suffixes})", text, re.IGNORECASE))


def heard(
    run: Trace,
    audio: AudioSource | None,
    model: str | Path | None,
    language: str | None = None,
    device: str = "auto",
) -> Trace:
    """`run` with all of its audio listened to."""
    from workbench.backends.emulation import replaying_reference
    from workbench.checkpoints import open_checkpoint
    from workbench.listening.checking import with_hearing

    name = model or (run.model and run.model.name)
    if not name:
        raise InputError(
            "To hold a transcript against its audio, name a model to listen with, such as "
            "--model base."
        )
    if audio is None and not run.backend and run.recording is None:
        raise InputError("A model needs the audio to listen to. Give it with audio= or --audio.")
    recording = required_recording(run, given=audio)
    reference = replaying_reference(open_checkpoint(name), device)
    run = replace(
        run, audio=run.audio if run.backend else AudioInfo.of(recording), recording=recording
    )
    return with_hearing(run, recording, reference, str(name), language)
