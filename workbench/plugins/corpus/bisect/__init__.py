"""`bisect`: which settings cost how many points on a corpus."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from workbench.analysis.symptoms.loop import Loop
from workbench.backends.setup import Setup, same_weights
from workbench.errors import InputError
from workbench.files import PathLike, expanded
from workbench.plugins.corpus import folder as stored
from workbench.plugins.corpus.bisect.investigation import (
    CorpusTrials,
    GapInvestigation,
    rounded_clips,
)
from workbench.plugins.corpus.bisect.mixes import Pair
from workbench.plugins.corpus.bisect.result import HARMED, Bisection, nature
from workbench.plugins.corpus.bisect.waterfall import steps_between
from workbench.plugins.corpus.manifest import Clip, Corpus, read_corpus, read_manifest
from workbench.plugins.corpus.plan import Variant
from workbench.plugins.corpus.rows import clip_name, scores
from workbench.plugins.corpus.sweep import model_name, warn_of_other_languages
from workbench.plugins.corpus.verdict import counted
from workbench.plugins.corpus.work import Work, opened_store
from workbench.plugins.corpus.worker import Listen

Given = str | Mapping[str, Any]


def bisect(
    clips: Corpus,
    *,
    bad: Given,
    good: Given,
    model: str | Path | None = None,
    out: PathLike | None = None,
    fold_chinese: bool = False,
    scheduler: str | None = None,
    encoding: str | None = None,
    listen: bool = True,
    **options: Any,
) -> Bisection:
    """Find which settings make `bad` worse than `good` on a corpus, and by how many points each.

    A side is a backend's name, or keywords of `trace`, such as `{"backend": "trtllm",
    "beam_size": 2}`; it can name a `model` of its own. `options` hold for both. With
    `"predictions": True`, a side's texts are the manifest's `pred_text`, and its keywords say how
    they were made; in place of True, give another manifest with the same paths.

    With no references, the measure is the share of clips with a harmful finding. The other
    arguments are those of `sweep`: with `out`, the same call resumes. If `out` is a sweep's
    folder, what that decoded is used, and the tables go into its subfolder `bisect`.
    """
    corpus, folder = read_corpus(clips, encoding), None if out is None else expanded(out)
    common = {"model": model, **options}
    (a, ours), (b, theirs) = side(stored.BAD, bad, common), side(stored.GOOD, good, common)
    if a.predicted and b.predicted:
        raise InputError("Only one side can be predictions: the search has to run the other.")
    home = folder and stored.of_bisection(folder)
    for each in (folder, home):
        stored.require_room(each, clips, ours, theirs)
    listed, language = corpus.clips, options.get("language")
    warn_of_other_languages(listed, language)
    if a.predicted or b.predicted:
        listed = with_predictions(listed, ours if a.predicted else theirs, encoding)
    caveats = []
    if home != folder:
        caveats.append(f"{folder} holds a sweep, so the tables of this bisection are in {home}.")
    scored = [c for c in listed if scores(c.text, "", c.language or language, False).get("length")]
    if scored and len(scored) < len(listed):
        caveats.append(
            f"Clips with no reference text are left out: {len(listed) - len(scored)} of "
            f"{len(listed)}."
        )
    if not scored:
        against = "held against the audio" if listen else "judged by their shape alone"
        caveats.append(
            f"There are no references, so the texts were {against}. Wrong words are not counted."
        )
    # Findings that are the measure must be made alike, and a prediction cannot be screened.
    closely = Listen.NO if not listen else Listen.SCREEN if scored else Listen.FULLY
    with opened_store(folder) as kept:
        if home:
            stored.begin(home, "bisect")
        work = Work(kept, scheduler)
        work.run(scored or listed, [a, b], closely, "Decoding both sides")
        usable = _decoded(scored or listed, [a, b], work, caveats)
        searching = Listen.NO if scored else closely
        trials = CorpusTrials(work, usable, bool(scored), searching, language, fold_chinese)
        languages = [code for code, _ in Counter(c.language for c in usable).most_common()]
        result = _answer(GapInvestigation(Pair(a, b, languages), trials), caveats)
        if home:
            replace(result.sweep, notes=(*corpus.notes, *result.sweep.notes)).save(home)
    return result


def _decoded(
    clips: Sequence[Clip], both: Sequence[Variant], work: Work, caveats: list[str]
) -> list[Clip]:
    """The clips that both sides decoded."""
    usable, failures = [], []
    for clip in clips:
        results = work.results(clip, both)
        if isinstance(results, InputError):
            failures.append(f"{clip_name(clip)}: {results}")
        elif reason := next((result["error"] for result in results if "error" in result), None):
            failures.append(f"{clip_name(clip)}: {reason}")
        else:
            usable.append(clip)
    if not usable:
        raise InputError(f"No clip could be decoded by both sides. {failures[0]}")
    if failures:
        caveats.append(
            f"Clips that a side could not decode are left out: {len(failures)} of {len(clips)}. "
            f"The first is {failures[0]}"
        )
    return usable


def _answer(found: GapInvestigation, caveats: list[str]) -> Bisection:
    pair, trials = found.pair, found.trials
    fixes = []
    if searched := found.gap >= found.least:
        found.run()
        fixes = found.fixes() if found.cause else []
        found.confirm_in_reverse()
    sweep, shares = steps_between(found, searched)
    if found.searched:
        where = f"on real {pair.own.setup.engine.title}" if found.real else "in emulation"
        search = (
            f"The two sides differ in {counted(len(pair.settings_of(found.names)), 'setting')}. "
            f"The search ran in emulation, on {len(found.searched)} of "
            f"{counted(len(trials.clips), 'clip')}."
        )
        if found.cause:
            search += f" Each step above was then run on every clip, {where}."
        caveats.insert(0, search)
    absent = [side for side in (pair.own, pair.donor) if side.setup.emulated]
    for title in dict.fromkeys(side.setup.runtime for side in absent):
        caveats.append(f"{title} was not run here. Our own decoder emulated it, by the same rules.")
    rounded = rounded_clips(found)
    caveats += [*found.caveats, *(str(clip) for clip in rounded if clip.gap is not None)]
    if refusal := next(iter(trials.refusals), None):
        caveats.append(
            f"Some combinations of settings were refused, and count as all wrong. {refusal}"
        )
    low, high = trials.closed(found.bad, found.good)
    good = trials.points(found.good)
    return Bisection(
        names=names_of(pair.own, pair.donor),
        measure=_measure(trials),
        bad=trials.points(found.bad),
        good=good,
        low=None if low is None else max(low, -good),
        high=high,
        nature=nature(found.bad - found.good, _parts(found)) if searched else "",
        cause=_cause(found),
        shares=tuple(shares),
        suspects=tuple(suspects(pair.own, pair.donor, pair.unsearched)),
        fixes=tuple(fixes),
        caveats=tuple(caveats),
        sweep=sweep,
        rounded=tuple(rounded),
    )


def _cause(found: GapInvestigation) -> tuple[str, ...]:
    """Less a setting that, on this engine, only follows another."""
    pair = found.pair
    names = [name for step in found.steps for name in pair.settings_of(step)]
    if not names or pair.why_not(found.cause):
        return tuple(names)
    options = pair.mix(found.cause, real=True).options(pair.languages[0])
    return tuple(name for name in names if name in found.cause or name in options)


def _measure(trials: CorpusTrials) -> str:
    if not trials.scored:
        return HARMED
    units = {trials.counts(index, "").unit for index in trials.everywhere}
    return " and ".join(
        name for unit, name in (("word", "WER"), ("character", "CER")) if unit in units
    )


def _parts(found: GapInvestigation) -> dict[str, float]:
    """The gap by kind of error; or with no references, by kind of finding."""
    trials, parts = found.trials, Counter[str]()
    results = trials.results([found.pair.own, found.pair.donor], trials.everywhere)
    for index, (ours, theirs) in enumerate(results):
        if not trials.scored:
            if ours["harmed"] and not theirs["harmed"]:
                parts[ours["findings"][0]] += 1
            continue
        a, b = (trials.counts(index, result["text"]) for result in (ours, theirs))
        parts["lost speech"] += a.deletions - b.deletions
        if Loop.kind in ours["findings"] and Loop.kind not in theirs["findings"]:
            parts["loops"] += (a.total - a.deletions) - (b.total - b.deletions)
        else:
            parts["added text"] += a.insertions - b.insertions
            parts[f"wrong {a.unit}s"] += a.substitutions - b.substitutions
    return dict(parts)


def side(label: str, given: Given, common: Mapping[str, Any]) -> tuple[Variant, Any]:
    """The side, and where its predictions are if it has them."""
    own = {"backend": given} if isinstance(given, str) else given
    if not isinstance(own, Mapping) or not (own.get("backend") or common.get("backend")):
        raise InputError(
            f'The {label} side is a backend\'s name, or a mapping such as {{"backend": "trtllm"}}.'
        )
    arguments: dict[str, Any] = {**common, **own}
    source = arguments.pop("predictions", None)
    predicted = source is not None and source is not False
    if not arguments.get("model"):
        raise InputError(f"No model is named for the {label} side.")
    arguments["model"] = model_name(arguments["model"])
    setup = Setup.of(**arguments)
    if not predicted:
        setup.require_available()
    # A side's own language is one of its settings, and so overrides the manifest's.
    changes = {"language": own["language"]} if "language" in own else {}
    return Variant(label, changes, setup, predicted), source


def with_predictions(clips: Sequence[Clip], source: Any, encoding: str | None) -> list[Clip]:
    """`source` is True for the manifest's own, or else another manifest with the same paths."""
    if source is not True:
        if not isinstance(source, str | os.PathLike | pd.DataFrame):
            raise InputError("predictions is True, a file or a DataFrame.")
        made = read_manifest(source, "prediction", encoding=encoding).clips
        where = "The table of predictions" if isinstance(source, pd.DataFrame) else str(source)
        texts = _by_path(made, where)
        clips = [replace(clip, prediction=texts.get(clip_name(clip))) for clip in clips]
    else:
        _by_path(clips, "The manifest")
    if all(clip.prediction is None for clip in clips):
        raise InputError(
            "The manifest has no column of predictions, such as pred_text."
            if source is True
            else f"No prediction has the path of a clip, such as {clip_name(clips[0])}."
        )
    lacking = "It has no prediction."
    return [c if c.prediction is not None else replace(c, fault=c.fault or lacking) for c in clips]


def _by_path(clips: Sequence[Clip], source: str) -> dict[str, str]:
    """Each clip's prediction. A line that is merely repeated does no harm."""
    first: dict[str, Clip] = {}
    for clip in clips:
        other = first.setdefault(clip_name(clip), clip)
        if (other.prediction or "") != (clip.prediction or ""):
            raise InputError(
                f"{source} has two predictions for {clip_name(clip)}, in lines {other.line} and "
                f"{clip.line}. Keep one for each path."
            )
    return {name: clip.prediction or "" for name, clip in first.items()}


def names_of(bad: Variant, good: Variant) -> tuple[str, str]:
    """By their engines, where those tell them apart."""
    a, b = bad.setup.runtime, good.setup.runtime
    return (a, b) if a != b else ("the bad set-up", "the good set-up")


def suspects(bad: Variant, good: Variant, unsearched: Sequence[str]) -> list[str]:
    """What differs between the sides, or may, and is no setting that can be searched."""
    a, b = bad.setup, good.setup
    found = []
    if a.model != b.model and not same_weights(a, b):
        found.append(f"the weights differ ({a.model} against {b.model})")
    for name in unsearched:
        what = "the precision" if name == "compute_type" else name
        values = (str(getattr(setup.settings, name)).lower() for setup in (a, b))
        found.append(f"{what} differs ({' against '.join(values)})")
    if bad.predicted or good.predicted:
        found.append(
            "the predictions may come from other settings, weights or precision than stated"
        )
    elif any(not s.emulated and any(map(s.options.get, s.engine.locations)) for s in (a, b)):
        found.append("the engine's own weights and precision are out of reach")
    if not found and any(max(s.settings.temperature) > 0 and not s.emulated for s in (a, b)):
        found.append("a real engine draws other samples than its emulation does")
    return found
