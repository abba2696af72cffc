"""The change that closes the gap, in the bad side's own options, with its price."""

from __future__ import annotations

from workbench.backends.base import Change, Route
from workbench.experiments.causes import Names
from workbench.plugins.corpus.bisect.mixes import Pair
from workbench.plugins.corpus.bisect.result import CorpusFix
from workbench.plugins.corpus.bisect.trials import Trials
from workbench.settings import spell


def priced(names: Names, pair: Pair, trials: Trials, real: bool) -> CorpusFix:
    runs = [pair.mix((), real), pair.mix(names, real)]
    before, after = trials.errors(runs, trials.everywhere)
    results = trials.results(runs, trials.everywhere)
    costs = [(a["cost"], b["cost"]) for a, b in results if a.get("cost") and b.get("cost")]

    written = pair.mix(names, real=True)
    language = next((each for each in pair.languages if written.options(each)), None)
    own, options = pair.own.for_clip(language), written.options(language)
    fixed = written.for_clip(language).settings
    vocabulary = own.checkpoint.vocabulary_named(fixed.vocabulary)
    change = Change(own.settings, fixed, own.profile, vocabulary)
    support = {name: own.engine.support(name, own.profile) for name in options}
    routes = [each.route for each in support.values() if each.route is not Route.NONE]
    how = [f"{name}: {each.how}" for name, each in support.items()]
    if "language" in options and len(pair.languages) > 1:
        how.append("Give each clip its own language.")
    return CorpusFix(
        name=", ".join(f"{name}={spell(value)}" for name, value in options.items()),
        settings=options,
        closes=trials.points(before - after),
        rate=trials.points(after),
        worsened=int((after > before).sum()),
        cost=round(sum(b for _, b in costs) / sum(a for a, _ in costs), 2) if costs else None,
        route=str(max(routes, key=list(Route).index, default=Route.ARGUMENT)),
        how=tuple(how),
        rebuild=own.engine.needs_rebuild(change),
        snippet=own.engine.snippet(change),
        evidence="measured" if real else "emulated",
    )
