"""Which known engine, under which nearby settings, writes a given text for a recording."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rapidfuzz.distance import Indel

from workbench.analysis.symptoms import findings_of
from workbench.audio import Audio
from workbench.backends import BACKENDS
from workbench.backends.setup import Setup
from workbench.backends.trace import refuse_too_long
from workbench.errors import InputError
from workbench.experiments.runner import run_all
from workbench.settings import Settings
from workbench.text.language import language_of
from workbench.traces import Trace

FITS = 0.9  # likeness of two texts, from which one set-up stands for the other
_NEAREST = 2  # profiles whose neighbourhood is searched
# What people commonly change.
_NEARBY: tuple[Mapping[str, Any], ...] = (
    {"beam_size": 1},
    {"beam_size": 5},
    {"without_timestamps": True},
    {"without_timestamps": False, "timestamp_rules": True},
    {"vad_filter": True},
    {"vad_filter": False},
    {"temperature": 0},
    {"task": "translate"},
    {"condition_on_previous_text": False},
    {"max_new_tokens": 224},
)


@dataclass(frozen=True, eq=False)
class Fit:
    setup: Setup
    run: Trace
    likeness: float  # of its text and the given one; 1 if they are equal


def fits(
    transcript: Trace, audio: Audio, model: str | Path, device: str, options: Mapping[str, Any]
) -> list[Fit]:
    """Every set-up that was tried, the closest first, and among equals the plainest.

    Each profile is emulated with `options`. Unless one gives the very text, the nearest are then
    tried with one common change, and once more with a second.
    """
    heard = transcript.hearing.passages if transcript.hearing else ()
    languages = dict.fromkeys(
        filter(None, [*(p.language for p in heard if p.clear), language_of(transcript.text), "en"])
    )
    nearby = [*_NEARBY, *({"language": code} for code in languages if "language" not in options)]
    found: dict[Settings, Fit] = {}

    def possible(wanted: Iterable[tuple[str, str, Mapping[str, Any]]]) -> Iterator[Setup]:
        for backend, profile, given in wanted:
            with contextlib.suppress(InputError):  # not every engine has every option
                setup = Setup.of(backend, model, profile, True, device, **given).as_shown_by(
                    transcript
                )
                refuse_too_long(setup.job(audio))
                if not setup.engine.lacks(setup.settings, profile):
                    yield setup

    def tried(wanted: Iterable[tuple[str, str, Mapping[str, Any]]]) -> list[Fit]:
        new: dict[Settings, Setup] = {}
        for setup in possible(wanted):
            # A sampled retry cannot be matched, so only first attempts are made.
            first = setup.settings.replace(temperature=setup.settings.temperature[:1])
            if (first := first.replace(compute_type="float32")) not in found:
                new.setdefault(first, setup)
        done = run_all([(setup.emulating(first), audio) for first, setup in new.items()])
        for (first, setup), decoding in zip(new.items(), done, strict=True):
            texts = (" ".join(run.text.split()) for run in (transcript, decoding.trace))
            found[first] = Fit(setup, decoding.trace, Indel.normalized_similarity(*texts))
        return sorted(found.values(), key=lambda fit: (-fit.likeness, len(fit.setup.options)))

    # The language that is heard, and that of the text, which a wrong setting would explain.
    told = [
        {"language": code, **options} for code in list(languages)[: 1 + _is_foreign(transcript)]
    ]
    profiles = [(backend.name, name) for backend in BACKENDS.values() for name in backend.profiles]
    ranked = tried((*profile, given) for given in told for profile in profiles)
    for count in (_NEAREST, 1):
        if not ranked or ranked[0].likeness == 1:
            break
        starts = [fit.setup for fit in ranked[:count]]
        ranked = tried(
            (setup.engine.name, setup.profile, {**setup.options, **change, **options})
            for setup in starts
            for change in nearby
        )
    return ranked


def _is_foreign(transcript: Trace) -> bool:
    return any(finding.kind == "language-mismatch" for finding in findings_of(transcript))
