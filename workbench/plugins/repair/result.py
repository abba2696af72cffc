"""`repair`, and what it gives back."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from workbench.analysis.findings import Finding
from workbench.analysis.inspection import Inspection, inspected
from workbench.analysis.symptoms import SYMPTOMS, Expected
from workbench.audio import Audio, AudioSource
from workbench.errors import InputError
from workbench.experiments.inspect import heard
from workbench.files import PathLike, content_of, expanded, replacing, writable
from workbench.languages import language_code
from workbench.plugins.repair import writing
from workbench.plugins.repair.draft import Draft, Edit
from workbench.plugins.repair.mending import Mending, evidence_of
from workbench.plugins.repair.style import Style
from workbench.text.quoting import quoted
from workbench.text.words import words_of
from workbench.traces import Segment, Trace, as_trace, required_recording, transcripts

# Over silence Whisper writes a few words again and again. A text with more is of other audio.
_MOST_OVER_SILENCE = 25  # different words


class Repair:
    """A mended transcript. `text` and `save` leave out each edit that is not `accepted`."""

    edits: list[Edit]  # in the order of time
    left: list[Finding]  # what is still found once all of them are made, remarks too
    model: str  # that listened
    recording: Audio

    def __init__(
        self,
        mending: Mending,
        last: Inspection,
        model: str,
        original: writing.Original | None,
        inputs: Sequence[PathLike],
    ) -> None:
        assert last.run and last.run.recording
        self.edits, self.left = mending.edits, list(last)
        self.model, self.recording = model, last.run.recording
        self._draft, self._original, self._inputs = mending.draft, original, tuple(inputs)
        self._estimate = last.estimate

    @property
    def text(self) -> str:
        """The mended text."""
        return "".join(cue.text for cue in self._draft.cues(self._accepted())).strip()

    def save(self, path: PathLike) -> Path:
        """Write it as SRT, VTT or plain text, by the suffix. The original is never replaced."""
        file = writable(path, keep=self._inputs, suffixes=writing.FORMS)
        cues = self._draft.cues(self._accepted())
        data = writing.content(self._draft, cues, self._original, file)
        with replacing(file) as stream:
            stream.write(data)
        return file

    def to_dict(self) -> dict[str, Any]:
        """As `--json` prints it."""
        return {
            "text": self.text,
            "edits": [edit.to_dict() for edit in self.edits],
            "left": [finding.to_dict() for finding in self.left],
        }

    def _accepted(self) -> list[Edit]:
        return [edit for edit in self.edits if edit.accepted]

    def _repr_mimebundle_(self, **options: Any) -> dict[str, Any]:
        from workbench.plugins.repair import views

        return views.in_notebook(self)

    def __repr__(self) -> str:
        return f"<Repair: {len(self.edits)} edits, {len(self.left)} findings left>"


def repair(
    audio: AudioSource,
    transcript: Trace | PathLike,
    *,
    model: str | Path | None = None,
    language: str | None = None,
    out: PathLike | None = None,
    device: str = "auto",
) -> Repair:
    """Mend what the audio shows to be wrong in a transcript or a trace, and touch nothing else.

    `model` listens; a trace names its own. One that is larger than the model that wrote the text
    gives a better repair. `language` is the one that should be spoken. With `out`, the result is
    also saved there. In a notebook, each edit can be heard, and accepted or rejected.
    """
    if audio is None:
        raise InputError("A repair needs the audio, as its first argument.")
    source = as_trace(transcript)
    name = model or (source.model and source.model.name)
    if not name:
        raise InputError("Name a model to listen with, such as --model base or model='base'.")
    inputs = [each for each in (audio, transcript, name) if isinstance(each, str | Path)]
    if out is not None:
        writable(out, keep=tuple(inputs), suffixes=writing.FORMS)
    language = language and language_code(language)
    recording = required_recording(source, given=audio)
    is_of_this_audio = bool(source.audio and (source.audio.sha256 or source.audio.file_sha256))

    def inspect(run: Trace) -> Inspection:
        found = inspected(heard(run, recording, name, language, device), Expected(None, language))
        _refuse_other_audio(found, recording, is_of_this_audio)
        return found

    # Only the text and its times count, so a trace is mended as its subtitles would be.
    segments = tuple(Segment(each.start, each.end, each.text) for each in source.segments)
    first = inspect(Trace(segments, name=source.name, stated_language=source.language))
    original = _original(transcript, source)
    mending = Mending(_draft(first, original), inspect)
    result = Repair(mending, mending.finish(first), str(name), original, inputs)
    if out is not None:
        result.save(out)
    return result


def _original(transcript: Trace | PathLike, source: Trace) -> writing.Original | None:
    if isinstance(transcript, Trace) or source.backend or source.hearing:
        return None
    file = expanded(transcript)
    if not file.is_file():  # a pipe can be read only once
        return None
    data = content_of(file, "transcript", transcripts.LARGEST_MB)
    return writing.Original.of(data, file, source)


def _draft(found: Inspection, original: writing.Original | None) -> Draft:
    run, table = evidence_of(found)
    said = {row.characters[0]: (row.seconds, row.until) for row in table.rows if row.characters}
    # A loop can be one endless line, so the style is taken from the rest.
    faulty = {
        number
        for finding in found
        if finding.length and finding.segment is not None and finding.last_segment is not None
        if (mend := SYMPTOMS[finding.kind].mend(run, finding)) and not mend.times
        for number in range(finding.segment, finding.last_segment + 1)
    }
    sound = [
        n for n, segment in enumerate(run.segments) if n not in faulty and segment.text.strip()
    ]
    layout = [original.rows(number) for number in sound] if original else []
    texts = [run.segments[number].text for number in sound]
    if any("spoken" in finding.details for finding in found):
        run = replace(run, stated_language=None)  # the mended text is not in that language
    style = Style.of(texts, layout) if texts else Style(script=Style.of([run.text], []).script)
    return Draft(run, said, style)


def _refuse_other_audio(found: Inspection, recording: Audio, is_of_this_audio: bool) -> None:
    run, table = evidence_of(found)
    if is_of_this_audio:
        return
    if table.unrelated and not any(SYMPTOMS[finding.kind].guarded for finding in found):
        raise InputError(
            f"{run.title} is not a transcript of {recording.name}: it reads {quoted(run.text)}, "
            f"and the audio says {quoted(table.heard_text)}. Nothing was written."
        )
    different = len({word.key for word in words_of(run.text)})
    if different > _MOST_OVER_SILENCE and table.is_silent(*table.span):
        raise InputError(
            f"No speech is heard in {recording.name}, so {run.title} is of another recording or "
            "another track. Nothing was written."
        )
