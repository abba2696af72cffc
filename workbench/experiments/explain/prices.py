"""What a change does to clips that were fine."""

from __future__ import annotations

import csv
from collections.abc import Sequence
from dataclasses import dataclass

from workbench.audio import Audio, read_audio
from workbench.clips import FOLDER, bundled
from workbench.experiments.explain.trials import Trials
from workbench.settings import Settings
from workbench.text.scoring import error_counts

_ORDINARY, _REPEATS = ("one-talker",), "real-repeats"


@dataclass(frozen=True)
class ControlClip:
    audio: Audio
    text: str | None  # None: what the good run's settings, or else the bad one's, give
    language: str | None = None  # None: the bad run's


def bundled_controls() -> tuple[list[ControlClip], ControlClip]:
    """The ordinary clips, and the one in which words really repeat."""
    with (FOLDER / "MANIFEST.tsv").open(encoding="utf-8") as stream:
        rows = {row["path"]: row for row in csv.DictReader(stream, delimiter="\t")}

    def clip(name: str) -> ControlClip:
        row = rows[bundled(name).name]
        return ControlClip(read_audio(bundled(name)), row["text"], row["language"])

    return [clip(name) for name in _ORDINARY], clip(_REPEATS)


def variant(settings: Settings, clip: ControlClip) -> tuple[Settings, Audio]:
    """A prefix or a list of clips belongs to the failing recording alone."""
    language = clip.language or settings.language
    return settings.replace(prefix=None, clip_timestamps=(), language=language), clip.audio


def harms(
    trials: Trials,
    before: Settings,
    trusted: Settings,
    changes: Sequence[Settings],
    groups: Sequence[Sequence[ControlClip]],
) -> list[list[float | None]]:
    """For each change and group of clips, how many points the error rate rises."""

    def text(settings: Settings, clip: ControlClip) -> str:
        return trials.run([variant(settings, clip)], whole=True)[0].trace.text

    def rate(settings: Settings, clips: Sequence[ControlClip]) -> float | None:
        counts = [
            error_counts(
                text(trusted, clip) if clip.text is None else clip.text,
                text(settings, clip),
                clip.language or before.language,
                fold_chinese=True,
            )
            for clip in clips
        ]
        length = sum(count.length for count in counts)
        return 100 * sum(count.total for count in counts) / length if length else None

    trials.run(
        (variant(s, clip) for clips in groups for clip in clips for s in (before, *changes)),
        whole=True,
    )

    def rise(change: Settings, clips: Sequence[ControlClip]) -> float | None:
        old, new = rate(before, clips), rate(change, clips)
        return None if old is None or new is None else round(new - old, 1)

    return [[rise(change, clips) for clips in groups] for change in changes]
