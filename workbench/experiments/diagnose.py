"""`diagnose`: from one bad clip to what is wrong, why, and what to change."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from rapidfuzz.distance import Indel

from workbench.analysis.setup_faults import cannot_translate
from workbench.analysis.symptoms import Expected, findings_of
from workbench.analysis.symptoms.channels import ChannelsCancel
from workbench.analysis.symptoms.language import LanguageMismatch
from workbench.audio import Audio, AudioSource, read_audio
from workbench.backends import BACKENDS
from workbench.backends import replay as replaying
from workbench.backends.setup import Setup
from workbench.backends.trace import refuse_too_long, run_setup
from workbench.errors import InputError
from workbench.experiments.explain import wording
from workbench.experiments.explain.explain import checked_time_limit, explain
from workbench.experiments.explain.one_channel import on_one_channel
from workbench.experiments.explain.result import Explanation
from workbench.experiments.inspect import ReferenceText, as_transcript, inspect, reference_text
from workbench.experiments.runner import run_all
from workbench.files import PathLike
from workbench.progress import bar
from workbench.sentences import Sentence, joined
from workbench.settings import DECLARATIONS, Settings
from workbench.text.language import language_of
from workbench.traces import Trace

_USUAL = "faster-whisper"


def diagnose(
    audio: AudioSource,
    transcript: str | PathLike | Trace | None = None,
    *,
    model: str | Path,
    backend: str | None = None,
    profile: str | None = None,
    reference: ReferenceText | None = None,
    others: Sequence[PathLike] | Mapping[PathLike, str] = (),
    emulate: bool = False,
    device: str = "auto",
    replay: bool = True,
    audio_dependence: bool = False,
    on_verdict: Callable[[str], object] | None = None,
    time_limit: float | None = None,
    **options: Any,
) -> Explanation:
    """Say what is wrong with the text of a clip, why, and what to change.

    It traces `audio` as `trace` would, on faster-whisper if no `backend` is named, holds the text
    against the audio, and explains the gravest finding. No good run is needed.

    With a `transcript`, as text or as a file, that is diagnosed in place of a new run. If no
    `backend` is named then, the known ones are searched for a set-up that writes it.
    `reference`, `others`, `on_verdict` and `time_limit` are those of `explain`. The result shows
    itself in a notebook, and `report` writes it to a file. An interrupt keeps what is known.
    """
    if profile and not backend:
        raise InputError("A profile belongs to a backend. Name that too.")
    time_limit = checked_time_limit(time_limit)
    given = None if transcript is None else as_transcript(transcript)
    if given and given.backend and (backend or options):
        raise InputError("A saved trace says how it was run. Give it no backend and no settings.")
    setup = Setup.of(backend or _USUAL, model, profile, emulate, device, **options)
    said, recording = reference_text(reference), read_audio(audio)
    common: dict[str, Any] = {"audio": recording, "model": model, "device": device}
    common["reference"] = said

    def explained(run: Trace) -> Explanation:
        return explain(run, others=others, on_verdict=on_verdict, time_limit=time_limit, **common)

    run = given or run_setup(
        setup.in_nearest_precision(), recording, replay, audio_dependence, listen=False
    )
    if untranslated := _untranslated(run, setup):
        return untranslated
    try:
        if run.backend:
            return explained(run)
        found = inspect(run, language=setup.options.get("language"), **common)
        assert found.run is not None
        run, finding = found.run, next((f for f in found if f.harms_text), None)
        bare = Explanation(run, None, finding.kind if finding else "none", findings=found)
        if finding is None:
            summary = wording.nothing_to_explain(None, False, found, pair=False)
            return replace(bare, verdict="no-failure", summary=summary)
        bare = replace(bare, finding=finding)
        if finding.kind == ChannelsCancel.kind:  # every set-up loses this speech alike
            return on_one_channel(bare, setup, recording, Expected(said))
        if backend:
            why, notes = explained(_replayed(run, setup, recording)), []
        else:
            with bar("Looking for the set-up that wrote it", None, ""):
                tried = fits(run, recording, model, device, setup.options)
            if not tried or tried[0].likeness < FITS:
                return replace(bare, summary=_none_fits(tried))
            why = explained(_replayed(run, tried[0].setup, recording, tried[0]))
            notes = _inferred(tried)
        if why.verdict == "no-failure":
            return replace(bare, summary=_not_in_decoding(), caveats=notes)
        return replace(why, summary=[*why.summary, *notes])
    except KeyboardInterrupt:
        found = inspect(run)
        finding = next((f for f in found if f.harms_text), None)
        kind, summary = finding.kind if finding else "none", [wording.INTERRUPTED, found.scope]
        return Explanation(
            run, None, kind, summary=summary, complete=False, findings=found, finding=finding
        )


def _untranslated(run: Trace, setup: Setup) -> Explanation | None:
    """A translation was asked of a model that never learnt to, and it wrote none."""
    settings = run.settings or setup.settings
    if settings.task != "translate" or language_of(run.text) == "en":
        return None
    finding = cannot_translate(setup.checkpoint.description, settings.language or run.language)
    if finding is None:
        return None
    found = inspect(run)
    found.insert(0, finding)
    summary: list[str] = [
        Sentence("{why}", why=finding.message),
        Sentence("No setting changes that."),
    ]
    return Explanation(
        run, None, finding.kind, "model", summary=summary, findings=found, finding=finding
    )


def _replayed(text: Trace, setup: Setup, audio: Audio, fit: Fit | None = None) -> Trace:
    """The transcript as a run of `setup`. If the emulation wrote that very text, its own ids."""
    exact = fit is not None and fit.likeness == 1
    arguments = {k: v for k, v in setup.arguments.items() if k != "emulate"}
    return replaying.replay(audio, fit.run if fit and exact else text, listen=False, **arguments)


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
    bases = [
        {"language": code, **options}
        for code in list(languages)[: 2 if _is_foreign(transcript) else 1]
    ]
    profiles = [(backend.name, name) for backend in BACKENDS.values() for name in backend.profiles]
    ranked = tried((*profile, given) for given in bases for profile in profiles)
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
    return any(finding.kind == LanguageMismatch.kind for finding in findings_of(transcript))


def _inferred(tried: Sequence[Fit]) -> list[str]:
    best = tried[0]
    names = [name for name in best.setup.options if name in DECLARATIONS]
    sentences = [
        Sentence(
            "You named no backend, so it was inferred. In emulation, {title} with {options} "
            "writes {how}.",
            title=best.setup.title,
            options=wording.with_values(best.setup.settings, names),
            how="this very text" if best.likeness == 1 else f"a text {best.likeness:.0%} like it",
        )
    ]
    if alike := sum(fit.likeness == best.likeness for fit in tried) - 1:
        sentences.append(
            Sentence("So do {n} more of the {all} set-ups tried.", n=alike, all=len(tried))
        )
    return [joined([*sentences, "Name your backend to get the fix in its own options."])]


def _none_fits(tried: Sequence[Fit]) -> list[str]:
    headline = "None of the {n} set-ups that were tried writes this text, so no cause can be named."
    sentences: list[str] = [Sentence(headline, n=len(tried))]
    if tried:
        nearest = "The nearest, {title}, writes a text {likeness:.0%} like it."
        sentences.append(Sentence(nearest, title=tried[0].setup.title, likeness=tried[0].likeness))
    return [
        *sentences,
        Sentence("It may come from other weights, a prompt, a random retry or later editing."),
        Sentence("Name the backend and the settings that made it."),
    ]


def _not_in_decoding() -> list[str]:
    return [
        Sentence("No decoding setting accounts for this."),
        Sentence("The fault is in how the file was written: its words, decoded, do not have it."),
    ]
