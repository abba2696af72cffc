"""The experiments of a bisection: search on a few clips, and confirm on all of them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from workbench.audio import Audio
from workbench.backends.emulation import replaying_reference
from workbench.backends.setup import Setup, same_weights
from workbench.backends.trace import run_setup
from workbench.errors import InputError
from workbench.experiments.causes import Names
from workbench.plugins.corpus.bisect.mixes import Pair
from workbench.plugins.corpus.bisect.result import CorpusFix, RoundedClip, change_in_words
from workbench.plugins.corpus.bisect.search import MixSearch, least_that_counts
from workbench.plugins.corpus.intervals import rate_change, share_change
from workbench.plugins.corpus.manifest import Clip, ClipReader
from workbench.plugins.corpus.plan import Variant
from workbench.plugins.corpus.rows import clip_name
from workbench.plugins.corpus.verdict import counted
from workbench.plugins.corpus.work import Work
from workbench.plugins.corpus.worker import Listen, Result
from workbench.settings import spell
from workbench.text.scoring import Errors, error_counts
from workbench.traces import Trace

_ROUNDS = 3
_MOST_TIES = 8  # clips that are decoded again to see whether they sat on a near-tie
_FEWEST_CLIPS, _MOST_CLIPS = 2, 16  # that one round searches; between them, a quarter of all


@dataclass
class CorpusTrials:
    """With no references, a clip counts as one error if it has a harmful finding."""

    work: Work
    clips: Sequence[Clip]
    scored: bool  # against references
    listen: Listen
    language: str | None
    fold_chinese: bool
    refusals: dict[str, None] = field(default_factory=dict)
    _counts: dict[tuple[int, str], Errors] = field(default_factory=dict)

    @property
    def everywhere(self) -> list[int]:
        return list(range(len(self.clips)))

    @property
    def fewest(self) -> int:
        """The errors below which nothing is named."""
        return 3 if self.scored else 1

    @property
    def lengths(self) -> np.ndarray:
        return np.array([self.counts(i, "").length if self.scored else 1 for i in self.everywhere])

    def results(self, variants: Sequence[Variant], on: Sequence[int]) -> list[list[Result]]:
        """For each clip, a result for each variant."""
        clips = [self.clips[index] for index in on]
        doing = "Confirming" if len(on) == len(self.clips) else "Searching"
        self.work.run(clips, variants, self.listen, doing)
        found = []
        for clip in clips:
            if isinstance(results := self.work.results(clip, variants), InputError):
                raise results
            found.append(results)
        return found

    def errors(self, variants: Sequence[Variant], on: Sequence[int]) -> np.ndarray:
        """A row for each variant, and a column for each clip."""
        found = zip(on, self.results(variants, on), strict=True)
        counts = [[self._errors(index, result) for result in results] for index, results in found]
        return np.array(counts, float).reshape(len(on), len(variants)).T

    def _errors(self, index: int, result: Result) -> int:
        if "error" in result:  # a refusal is no cure: it loses the whole text
            self.refusals[result["error"]] = None
        if self.scored:
            return self.counts(index, result.get("text", "")).total
        return int(result.get("harmed", True))

    def counts(self, index: int, text: str) -> Errors:
        if (index, text) not in self._counts:
            clip = self.clips[index]
            self._counts[index, text] = error_counts(
                clip.text or "",
                text,
                clip.language or self.language,
                fold_chinese=self.fold_chinese,
            )
        return self._counts[index, text]

    def points(self, errors: np.ndarray) -> float:
        return 100 * float(errors.sum() / self.lengths.sum())

    def closed(self, before: np.ndarray, after: np.ndarray) -> tuple[float | None, float | None]:
        """The 95% interval of the fall from `before` to `after`, in points."""
        if self.scored:
            _, low, high = rate_change(before, after, self.lengths)
        else:
            _, low, high = share_change(before > 0, after > 0)
        return (None, None) if np.isnan(low) else (0 - 100 * high, 0 - 100 * low)


class GapInvestigation:
    def __init__(self, pair: Pair, trials: CorpusTrials) -> None:
        self.pair, self.trials, self.names = pair, trials, tuple(pair.differences)
        self.bad, self.good = trials.errors([pair.own, pair.donor], trials.everywhere)
        self.gap = float(self.bad.sum() - self.good.sum())
        self.least = least_that_counts(self.gap, self.good.sum(), trials.fewest)
        self.cause: Names = ()
        self.steps: list[Names] = []
        self.searched: list[int] = []
        self.caveats: list[str] = []

    @property
    def real(self) -> bool:
        """Whether the waterfall is measured on the bad side's engine."""
        return self._runs_for_real(self.cause)

    def _runs_for_real(self, names: Names) -> bool:
        """A built engine can refuse what its runtime has an option for, such as a higher cap."""
        if not self.pair.runs_for_real(names):
            return False
        tried = self.trials.results([self.pair.mix(names, real=True)], self.searched[:1])
        refusals = [result["error"] for (result,) in tried if "error" in result]
        for caveat in (f"The real engine refused the change: {reason}" for reason in refusals):
            if caveat not in self.caveats:
                self.caveats.append(caveat)
        return not refusals

    def run(self) -> None:
        """Each round takes the clips in which most of the gap is left."""
        left, dropped = self.bad - self.good, set[str]()
        for _ in range(_ROUNDS):
            if not (self.names and (sample := self._sample(left))):
                break
            self.searched += sample
            found = self._search(sample, self.names).cause(self.cause)
            self.cause = self._everywhere(found).pruned(found)
            dropped = (dropped | set(found)) - set(self.cause)
            if (left := self.left_to_other_settings()).sum() < self.least:
                break
        self.steps = self._everywhere(self.cause).steps(self.cause)
        if names := tuple(name for name in self.names if name in dropped):
            self.caveats.append(
                f"Not named: {change_in_words(self.pair.values(names))}. That helped on the clips "
                "that were searched, and too little on all of them."
            )

    def level(self, names: Names) -> np.ndarray:
        """Each clip's errors, once the bad side has taken these differences."""
        return self.trials.errors([self.pair.mix(names, self.real)], self.trials.everywhere)[0]

    def left_to_other_settings(self) -> np.ndarray:
        """For each clip, the errors that the remaining differences close."""
        left = np.zeros(len(self.bad))
        on = np.flatnonzero(self.level(self.cause) != self.good).tolist()
        if self.cause != self.names:
            ours, theirs = self.trials.errors(
                list(map(self.pair.mix, (self.cause, self.names))), on
            )
            left[on] = ours - theirs
        return left

    def _sample(self, left: np.ndarray) -> list[int]:
        order = np.argsort(-left, kind="stable").tolist()
        order = [index for index in order if left[index] > 0 and index not in self.searched]
        enough = int(np.searchsorted(left[order].cumsum(), 0.8 * left[order].sum())) + 1
        return order[: max(_FEWEST_CLIPS, min(enough, len(left) // 4, _MOST_CLIPS))]

    def _totals(self, sets: Sequence[Names], on: Sequence[int], real: bool) -> list[float]:
        mixes = [self.pair.mix(names, real) for names in sets]
        return list(self.trials.errors(mixes, on).sum(axis=1)) if mixes else []

    def _search(self, on: Sequence[int], names: Names) -> MixSearch:
        gap, floor = (self.bad - self.good)[on].sum(), self.good[on].sum()
        least = min(self.least, least_that_counts(gap, floor, self.trials.fewest))
        return MixSearch(names, lambda sets: self._totals(sets, on, False), least)

    def _everywhere(self, cause: Names) -> MixSearch:
        real, on = self._runs_for_real(cause), self.trials.everywhere
        return MixSearch(self.names, lambda sets: self._totals(sets, on, real), self.least)

    def fixes(self) -> list[CorpusFix]:
        """The cause undone; or, if the engine cannot do that, the best of what it can do."""
        pair, names = self.pair, self.cause
        if reason := pair.why_not(names):
            self.caveats.append(reason)
            usable = tuple(name for name in self.names if not pair.why_not((name,)))
            known = tuple(name for name in names if name in usable)
            names = self._search(self.searched, usable).cause(known)
            names = self._everywhere(names).pruned(names)
        if not names or pair.why_not(names):
            return []
        return [priced(names, pair, self.trials, self._runs_for_real(names))]

    def confirm_in_reverse(self) -> None:
        """Where only the good side's engine is here, the cause is planted in that."""
        back = Pair(self.pair.donor, self.pair.own, self.pair.languages)
        if not self.cause or self.real or back.own.setup.emulated:
            return
        title = back.own.setup.engine.title
        if reason := back.why_not(self.cause):
            self.caveats.append(f"The cause could not be planted in real {title}: {reason}")
            return
        on, runs = self.searched, [back.mix((), True), back.mix(self.cause, True)]
        before, after = self.trials.errors(runs, on).sum(axis=1)
        rise, expected = after - before, (self.level(()) - self.level(self.cause))[on].sum()
        what = "errors" if self.trials.scored else "clips with a finding"
        outcome = "Confirmed" if rise >= expected / 2 else "Not confirmed"
        self.caveats.append(
            f"{outcome} on real {title}: given the bad side's values, it goes from {before:.0f} to "
            f"{after:.0f} {what} on the {counted(len(on), 'searched clip')}. "
            f"In emulation the cause adds {expected:.0f}."
        )


def priced(names: Names, pair: Pair, trials: CorpusTrials, real: bool) -> CorpusFix:
    runs = [pair.mix((), real), pair.mix(names, real)]
    before, after = trials.errors(runs, trials.everywhere)
    results = trials.results(runs, trials.everywhere)
    costs = [(a["cost"], b["cost"]) for a, b in results if a.get("cost") and b.get("cost")]

    written = pair.mix(names, real=True)
    language = next((each for each in pair.languages if written.options(each)), None)
    adjustment = written.adjustment(language)
    options, how = adjustment.options, list(adjustment.how)
    if "language" in options and len(pair.languages) > 1:
        how.append("Give each clip its own language.")
    return CorpusFix(
        name=", ".join(f"{name}={spell(value)}" for name, value in options.items()),
        settings=options,
        closes=trials.points(before - after),
        rate=trials.points(after),
        worsened=int((after > before).sum()),
        cost=round(sum(b for _, b in costs) / sum(a for a, _ in costs), 2) if costs else None,
        route=str(adjustment.route),
        how=tuple(how),
        rebuild=adjustment.rebuild,
        snippet=adjustment.snippet,
        evidence="measured" if real else "emulated",
    )


def rounded_clips(found: GapInvestigation) -> list[RoundedClip]:
    """Where precision is the only difference: the clips that it changes, the most changed first."""
    pair, trials = found.pair, found.trials
    if not _may_differ_in_precision_alone(pair):
        return []
    results = trials.results([pair.own, pair.donor], trials.everywhere)
    changed = [index for index, (a, b) in enumerate(results) if a["text"] != b["text"]]
    changed.sort(key=lambda index: -abs(found.bad[index] - found.good[index]))
    rounded: list[RoundedClip] = []
    reader = ClipReader()
    for index in changed:
        clip = trials.clips[index]
        seen = RoundedClip(clip_name(clip), int(found.bad[index]), int(found.good[index]))
        if len(rounded) < _MOST_TIES:
            setups = [side.for_clip(clip.language) for side in (pair.own, pair.donor)]
            audio = reader.audio(clip)
            runs = [run_setup(setup, audio, replay=False, listen=False) for setup in setups]
            # A model file or a built engine tells its number format only when it runs.
            if len({run.settings and run.settings.compute_type for run in runs}) == 1:
                return []
            seen = _with_gap(seen, runs, audio, setups)
        rounded.append(seen)
    return rounded


def _may_differ_in_precision_alone(pair: Pair) -> bool:
    a, b = pair.own.setup, pair.donor.setup
    if {*pair.differences, *pair.unsearched} - {"compute_type"} or a.engine is not b.engine:
        return False
    if pair.own.predicted or pair.donor.predicted or a.arguments == b.arguments:
        return False
    return same_weights(a, b)


def _with_gap(
    clip: RoundedClip, runs: Sequence[Trace], audio: Audio, setups: Sequence[Setup]
) -> RoundedClip:
    """Each side that is not float32 is held against float32, on weights that are not quantised."""
    from workbench.experiments.fidelity import tie_of, widest_departure

    exact = min(setups, key=lambda setup: setup.checkpoint.is_quantised)
    reference = replaying_reference(exact.checkpoint, exact.device)
    for run, setup in zip(runs, setups, strict=True):
        if run.settings is None or run.settings.compute_type == "float32":
            continue
        parted = widest_departure(run, audio, reference)
        if parted and math.isfinite(parted.gap) and parted.gap >= (clip.gap or 0):
            near_tie = parted.gap <= tie_of(run.settings.compute_type, setup.engine)
            clip = replace(clip, gap=parted.gap, near_tie=near_tie)
    return clip
