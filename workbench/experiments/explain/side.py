"""One of the two runs: what its engine supports, how a change is written for it, and real runs."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from workbench.backends.base import Change, Route
from workbench.backends.setup import Setup
from workbench.backends.trace import run_setup
from workbench.experiments.causes import changed, given
from workbench.experiments.explain.trials import Trials
from workbench.settings import Settings, plain
from workbench.traces import Trace


@dataclass(frozen=True)
class Side:
    name: str  # "A" is the bad run and "B" the good one
    run: Trace
    setup: Setup
    settings: Settings  # that stand for it in experiments, which can be at another precision

    def change(self, variant: Settings) -> Change:
        """The same change, made to the settings that really ran."""
        after = given(self.setup.settings, variant, changed(self.settings, variant))
        vocabulary = self.setup.checkpoint.vocabulary_named(after.vocabulary)
        return Change(self.setup.settings, after, self.setup.profile, vocabulary)

    def supports(self, variant: Settings) -> bool:
        change = self.change(variant)
        lacking = set(self.setup.engine.lacks(change.after, self.setup.profile))
        return lacking <= set(self.setup.engine.lacks(change.before, self.setup.profile)) - set(
            change.names
        )

    def options(self, variant: Settings) -> dict[str, Any]:
        """What to add to the run's options to get `variant`."""
        change = self.change(variant)
        asked = self.setup.engine.options_for(
            change.after, self.setup.profile, change.vocabulary.layout
        )
        return {
            name: asked.get(name, plain(getattr(variant, name)))
            for name in changed(self.settings, variant)
        }

    def with_options(self, options: Mapping[str, Any]) -> Settings:
        """The reverse of `options`."""
        change = self.change(self.settings)
        asked = self.setup.engine.options_for(
            change.before, self.setup.profile, change.vocabulary.layout
        )
        resolved = self.setup.engine.resolve(
            asked | dict(options), self.setup.profile, change.vocabulary.layout
        )
        return given(self.settings, resolved, options)

    def route(self, variant: Settings) -> Route:
        """The hardest of the routes that the change needs."""
        routes = [
            self.setup.engine.support(name, self.setup.profile).route
            for name in changed(self.settings, variant)
        ]
        usable = [route for route in routes if route is not Route.NONE] or [Route.ARGUMENT]
        return max(usable, key=list(Route).index)

    @property
    def present(self) -> bool:
        """Whether the real engine may be run."""
        return self.setup.engine.runs_for_real(self.setup.options)

    def for_real(self, variant: Settings, trials: Trials) -> Trace:
        engine, change = self.setup.engine, self.change(variant)
        settings = trials.excerpt.localised(change.after)
        if "compute_type" in self.setup.options and engine.kernels:
            nearest = engine.nearest_precision(settings.compute_type, self.setup.device)
            settings = settings.replace(compute_type=nearest)
        options = {k: v for k, v in self.setup.options.items() if k in engine.extras}
        options |= engine.options_for(settings, self.setup.profile, change.vocabulary.layout)
        setup = Setup.of(
            engine.name, self.setup.model, self.setup.profile, device=self.setup.device, **options
        )
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # the run itself has raised them
            return run_setup(setup, trials.clip, replay=trials.symptom.reads_steps, listen=False)
