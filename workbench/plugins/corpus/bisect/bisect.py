"""`bisect`: from a corpus and two set-ups to the answer."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from workbench.errors import InputError
from workbench.files import PathLike, expanded
from workbench.plugins.corpus import store
from workbench.plugins.corpus.bisect import sides, wording
from workbench.plugins.corpus.bisect.investigation import Investigation
from workbench.plugins.corpus.bisect.mixes import Pair
from workbench.plugins.corpus.bisect.result import Bisection
from workbench.plugins.corpus.bisect.trials import Trials
from workbench.plugins.corpus.bisect.waterfall import waterfall
from workbench.plugins.corpus.manifest import Clip, Corpus, read_corpus
from workbench.plugins.corpus.plan import Variant
from workbench.plugins.corpus.rows import clip_name, scores
from workbench.plugins.corpus.sweep import require_room, warn_of_other_languages
from workbench.plugins.corpus.work import Work
from workbench.plugins.corpus.worker import Listen


def bisect(
    clips: Corpus,
    *,
    bad: sides.Given,
    good: sides.Given,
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
    arguments are those of `sweep`: with `out`, the same call resumes.
    """
    corpus, folder = read_corpus(clips, encoding), None if out is None else expanded(out)
    common = {"model": model, **options}
    (a, ours), (b, theirs) = sides.side("bad", bad, common), sides.side("good", good, common)
    if a.predicted and b.predicted:
        raise InputError("Only one side can be predictions: the search has to run the other.")
    require_room(folder, clips, ours, theirs)
    listed, language = corpus.clips, options.get("language")
    warn_of_other_languages(listed, language)
    if a.predicted or b.predicted:
        listed = sides.with_predictions(listed, ours if a.predicted else theirs, encoding)
    caveats = []
    scored = [c for c in listed if scores(c.text, "", c.language or language, False).get("length")]
    if scored and len(scored) < len(listed):
        caveats.append(
            f"Left out: {len(listed) - len(scored)} of the clips, with no reference text."
        )
    if not scored:
        against = "against the audio" if listen else "in the text's shape alone"
        caveats.append(
            f"There are no references, so findings {against} count, and wrong words do not."
        )
    # Findings that are the measure must be made alike, and a prediction cannot be screened.
    closely = Listen.NO if not listen else Listen.SCREEN if scored else Listen.FULLY
    with store.opened(folder) as kept:
        work = Work(kept, scheduler)
        work.run(scored or listed, [a, b], closely, "Decoding both sides")
        usable = _decoded(scored or listed, [a, b], work, caveats)
        searching = Listen.NO if scored else closely
        trials = Trials(work, usable, bool(scored), searching, language, fold_chinese)
        languages = [code for code, _ in Counter(c.language for c in usable).most_common()]
        result = _answer(Investigation(Pair(a, b, languages), trials), caveats)
        if folder:
            replace(result.sweep, notes=(*corpus.notes, *result.sweep.notes)).save(folder)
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
        caveats.append(f"Left out: {len(failures)} of the clips, not decoded. {failures[0]}")
    return usable


def _answer(found: Investigation, caveats: list[str]) -> Bisection:
    pair, trials = found.pair, found.trials
    fixes = []
    if searched := found.gap >= found.least:
        found.run()
        fixes = found.fixes() if found.cause else []
        found.confirm_in_reverse()
    sweep, shares = waterfall(found, searched)
    if found.searched:
        where = f"on real {pair.own.setup.engine.title}" if found.real else "in emulation"
        caveats.insert(
            0,
            f"{len(pair.settings_of(found.names))} of the settings differ. They were searched "
            "in emulation on "
            f"{len(found.searched)} of the {len(trials.clips)} clips"
            + f", and each step was then run on all of them, {where}" * bool(found.cause)
            + ".",
        )
    absent = [side for side in (pair.own, pair.donor) if side.setup.emulated]
    for title in dict.fromkeys(side.setup.runtime for side in absent):
        caveats.append(
            f"{title} was not run here: the reference decoder stood in, under its rules."
        )
    caveats += found.caveats
    caveats += [f"Some mixes were refused, and count as all wrong. {r}" for r in trials.refusals][
        :1
    ]
    low, high = trials.closed(found.bad, found.good)
    good = trials.points(found.good)
    return Bisection(
        names=sides.names_of(pair.own, pair.donor),
        measure=_measure(trials),
        bad=trials.points(found.bad),
        good=good,
        low=None if low is None else max(low, -good),
        high=high,
        nature=wording.nature(found.bad - found.good, _parts(found)) if searched else "",
        cause=_cause(found),
        shares=tuple(shares),
        suspects=tuple(sides.suspects(pair.own, pair.donor, pair.unsearched)),
        fixes=tuple(fixes),
        caveats=tuple(caveats),
        sweep=sweep,
    )


def _cause(found: Investigation) -> tuple[str, ...]:
    """Less a setting that, on this engine, only follows another."""
    pair = found.pair
    names = [name for step in found.steps for name in pair.settings_of(step)]
    if not names or pair.why_not(found.cause):
        return tuple(names)
    options = pair.mix(found.cause, real=True).options(pair.languages[0])
    return tuple(name for name in names if name in found.cause or name in options)


def _measure(trials: Trials) -> str:
    if not trials.scored:
        return wording.HARMED
    units = {trials.counts(index, "").unit for index in trials.everywhere}
    return " and ".join(
        name for unit, name in (("word", "WER"), ("character", "CER")) if unit in units
    )


def _parts(found: Investigation) -> dict[str, float]:
    """The gap by kind of error; or with no references, by kind of finding."""
    trials, parts = found.trials, Counter[str]()
    results = trials.results([found.pair.own, found.pair.donor], trials.everywhere)
    for index, (ours, theirs) in enumerate(results):
        if not trials.scored:
            if ours["harmed"] and not theirs["harmed"]:
                parts[ours["findings"][0]] += 1
            continue
        a, b = (trials.counts(index, result["text"]) for result in (ours, theirs))
        if "loop" in ours["findings"] and "loop" not in theirs["findings"]:
            parts["loops"] += a.total - b.total
        else:
            parts["speech lost"] += a.deletions - b.deletions
            parts["added text"] += a.insertions - b.insertions
            parts[f"wrong {a.unit}s"] += a.substitutions - b.substitutions
    return dict(parts)
