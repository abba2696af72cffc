"""What `explain` needs before it may start: two comparable runs, their audio and their model."""

from __future__ import annotations

from pathlib import Path

from workbench.analysis.comparison import mismatches
from workbench.audio import Audio, AudioSource, read_audio
from workbench.backends.tracing import model_info
from workbench.checkpoints import Checkpoint, open_checkpoint
from workbench.errors import InputError
from workbench.traces import AudioInfo, Trace


def require_comparable(bad: Trace, good: Trace | None) -> list[str]:
    """Refuse runs that are known to differ in audio or model. Returns what cannot be known."""
    for run in filter(None, (bad, good)):
        if run.settings is None or run.backend is None:
            raise InputError(
                f"{run.title} is only a transcript. To explain it, give its audio, model, backend "
                "and settings: to `replay` in Python, or as flags on the command line."
            )
    if good is None:
        return []
    if found := mismatches(bad, good):
        raise InputError(f"{' '.join(found)} No setting can be blamed for a difference then.")
    unknown = []
    if not (bad.audio and good.audio and bad.audio.same_as(good.audio)):
        unknown.append("It cannot be known whether both runs heard the same audio.")
    if not (bad.model and good.model and bad.model.same_as(good.model)):
        unknown.append("It cannot be known whether both runs had the same weights.")
    return unknown


def audio_of(runs: list[Trace], given: AudioSource | None) -> Audio:
    paths = [run.audio.path for run in runs if run.audio and run.audio.path]
    sources = [given, *(run.recording for run in runs), *(p for p in paths if Path(p).is_file())]
    source = next((source for source in sources if source is not None), None)
    if source is None:
        was = f" It was at {paths[0]}." if paths else ""
        raise InputError(f"A trace does not hold its audio.{was} Give it with audio= or --audio.")
    audio = read_audio(source)
    for run in runs:
        if run.audio and run.audio.same_as(AudioInfo.of(audio)) is False:
            raise InputError(
                f"{audio.name} ({audio.seconds:.2f} s) is not the audio that was traced: "
                f"{run.audio.name} ({run.audio.seconds:.2f} s)."
            )
    return audio


def model_of(runs: list[Trace], given: str | Path | None) -> tuple[str, Checkpoint]:
    name = given or next((run.model.name for run in runs if run.model), None)
    if name is None:
        raise InputError("The traces do not name their model. Give it with model= or --model.")
    checkpoint = open_checkpoint(name)
    loaded = model_info(str(name), checkpoint)
    for run in runs:
        if run.model and run.model.same_as(loaded) is False:
            raise InputError(f"{name} is not the model that was traced: that was {run.model.name}.")
    return str(name), checkpoint
