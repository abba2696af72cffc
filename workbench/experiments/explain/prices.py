"""What a fix costs on audio that was fine."""

from __future__ import annotations

import csv
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from workbench.analysis.symptoms import findings_of
from workbench.audio import BUNDLED_FOLDER, RATE, Audio, bundled, read_audio
from workbench.experiments.explain.trials import Excerpt, Trial, Trials
from workbench.settings import Settings
from workbench.text.scoring import error_counts
from workbench.traces import Trace

_REFRAIN = "We moved the meeting to the small room.", 4.1, 6.3  # and where one-talker says it
_OPENING = "The ferry leaves the harbour at seven,", 0.0, 2.25
_MIDDLE = "and it never waits for anyone.", 2.4, 4.05
_OWN_WINDOWS = 2


@dataclass(frozen=True)
class ControlClip:
    audio: Audio
    text: str | None  # None: what the good run's settings, or else the bad one's, give
    language: str | None = None  # None: the bad run's


@dataclass(frozen=True)
class Controls:
    clips: tuple[ControlClip, ...] = ()
    what: str = ""

    @property
    def title(self) -> str | None:
        seconds = sum(clip.audio.seconds for clip in self.clips)
        return f"{seconds:.0f} s of {self.what}" if self.clips else None


def ordinary(others: Sequence[ControlClip], bad: Trace, audio: Audio, excerpt: Excerpt) -> Controls:
    """The user's own audio. Failing that, a bundled clip, if it is in the same language."""
    if others:
        return Controls(tuple(others), f"your {len(others)} other clip{'s' * (len(others) > 1)}")
    if excerpt.window is not None:
        flagged = {finding.window for finding in findings_of(bad)}
        end = excerpt.start + excerpt.audio.seconds
        fine = [
            audio.samples[round(window.start * RATE) : round(window.end * RATE)]
            for index, window, attempt in bad.kept()
            if index not in flagged and attempt.tokens
            if window.end <= excerpt.start or window.start >= end
        ]
        if clips := tuple(ControlClip(Audio(samples), None) for samples in fine[:_OWN_WINDOWS]):
            return Controls(clips, "other parts of this recording")
    passages = bad.hearing.passages if bad.hearing else ()
    spoken = next((p.language for p in passages if p.clear and p.language), bad.language)
    if (spoken or "en") != "en":
        return Controls()
    return Controls((_bundled("one-talker"),), "bundled English speech")


@cache
def repeats() -> Controls:
    """Words and a whole phrase that are really said again. A penalty acts alike in any language."""
    words, talker = _bundled("real-repeats"), _bundled("one-talker").audio.samples
    opening, middle, refrain = (
        (text, np.pad(talker[round(start * RATE) : round(end * RATE)], (0, RATE // 3)))
        for text, start, end in (_OPENING, _MIDDLE, _REFRAIN)
    )
    parts = [opening, refrain, middle, refrain, (words.text or "", words.audio.samples), refrain]
    audio = Audio(np.concatenate([samples for _, samples in parts]))
    clip = ControlClip(audio, " ".join(text for text, _ in parts), words.language)
    return Controls((clip,), "English that repeats words and a phrase")


@cache
def _bundled(name: str) -> ControlClip:
    with (BUNDLED_FOLDER / "MANIFEST.tsv").open(encoding="utf-8") as stream:
        row = next(
            r for r in csv.DictReader(stream, delimiter="\t") if r["path"] == bundled(name).name
        )
    return ControlClip(read_audio(bundled(name)), row["text"], row["language"])


def decoded(trials: Trials, variants: Sequence[Settings], controls: Controls) -> list[list[Trial]]:
    """For each variant, its run of each clip."""

    def on(settings: Settings, clip: ControlClip) -> tuple[Settings, Audio]:
        # A prefix or a list of clips belongs to the failing recording alone.
        language = clip.language or settings.language
        return settings.replace(prefix=None, clip_timestamps=(), language=language), clip.audio

    done = trials.run((on(s, clip) for clip in controls.clips for s in variants), whole=True)
    return [done[index :: len(variants)] for index in range(len(variants))]


def harms(
    trials: Trials,
    before: Settings,
    trusted: Settings,
    changes: Sequence[Settings],
    controls: Controls,
) -> list[float | None]:
    """For each change, how many points the error rate rises."""
    if not changes:
        return []
    untold = any(clip.text is None for clip in controls.clips)
    truth, old, *new = decoded(trials, [trusted if untold else before, before, *changes], controls)

    def rate(runs: Sequence[Trial]) -> float | None:
        counts = [
            error_counts(
                known.trace.text if clip.text is None else clip.text,
                run.trace.text,
                clip.language or before.language,
                fold_chinese=True,
            )
            for clip, known, run in zip(controls.clips, truth, runs, strict=True)
        ]
        length = sum(count.length for count in counts)
        return 100 * sum(count.total for count in counts) / length if length else None

    base = rate(old)
    return [None if base is None else round((rate(runs) or 0) - base, 1) for runs in new]
