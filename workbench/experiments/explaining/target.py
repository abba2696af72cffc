"""One side's engine: what it supports, how a change is written for it, and real runs on it."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from workbench.backends import backend_named
from workbench.backends.declaration import Backend, Change, Route
from workbench.backends.tracing import trace
from workbench.errors import WorkbenchError
from workbench.experiments.explaining.lab import Lab, given
from workbench.settings import Settings, differences, plain
from workbench.traces import Trace


@dataclass(frozen=True)
class Target:
    run: Trace
    settings: Settings  # as the lab runs them, which can be at another precision
    model: str
    lab: Lab

    @property
    def backend(self) -> Backend:
        return backend_named(self.run.backend or "")

    @property
    def profile(self) -> str:
        return self.backend.profile_name(self.run.profile)

    def changed(self, variant: Settings) -> list[str]:
        return [
            d.name for d in differences(self.settings, variant) if d.name != "context_cap_budget"
        ]

    def change(self, variant: Settings) -> Change:
        """The same change, made to the settings that really ran."""
        assert self.run.settings is not None
        after = given(self.run.settings, variant, self.changed(variant))
        vocabulary = self.lab.reference.checkpoint.vocabulary_named(after.vocabulary)
        return Change(self.run.settings, after, self.profile, vocabulary)

    def supports(self, variant: Settings) -> bool:
        change = self.change(variant)
        lacking = set(self.backend.lacks(change.after, self.profile))
        return lacking <= set(self.backend.lacks(change.before, self.profile)) - set(change.names)

    def options(self, variant: Settings) -> dict[str, Any]:
        """What to add to the run's options to get `variant`."""
        change = self.change(variant)
        asked = self.backend.options_for(change.after, self.profile, change.vocabulary.layout)
        return {
            name: asked.get(name, plain(getattr(variant, name))) for name in self.changed(variant)
        }

    def with_options(self, options: Mapping[str, Any]) -> Settings:
        """The reverse of `options`."""
        change = self.change(self.settings)
        asked = self.backend.options_for(change.before, self.profile, change.vocabulary.layout)
        resolved = self.backend.resolve(
            asked | dict(options), self.profile, change.vocabulary.layout
        )
        return given(self.settings, resolved, options)

    def route(self, variant: Settings) -> Route:
        """The hardest of the routes that the change needs."""
        routes = [self.backend.support(name, self.profile).route for name in self.changed(variant)]
        usable = [route for route in routes if route is not Route.NONE] or [Route.ARGUMENT]
        return max(usable, key=list(Route).index)

    @property
    def present(self) -> bool:
        """Whether the real engine may be run. A saved trace never sends us to a server."""
        options = self.run.options if self.run.recording else {}
        return self.backend.runs_for_real(options)

    def fails_for_real(self, variant: Settings) -> bool | str:
        """Whether the real engine shows the symptom under `variant`, or why that cannot be seen."""
        if not self.present:
            return f"{self.backend.title} is not here"
        if not self.supports(variant):
            return f"{self.backend.title} has no way to set it"
        change = self.change(variant)
        settings = self.lab.excerpt.localised(change.after)
        if settings.compute_type != "float32" and "compute_type" in self.run.options:
            from workbench.backends.faster_whisper.answering import nearest_precision

            settings = settings.replace(
                compute_type=nearest_precision(settings.compute_type, self.lab.device)
            )
        options = {k: v for k, v in self.run.options.items() if k in self.backend.extras}
        options |= self.backend.options_for(settings, self.profile, change.vocabulary.layout)
        try:
            with warnings.catch_warnings(action="ignore"):  # the run itself has raised them
                run = trace(
                    self.lab.clip,
                    backend=self.backend.name,
                    model=self.model,
                    profile=self.profile,
                    device=self.lab.device,
                    replay=self.lab.symptom.predicate is not None,
                    **options,
                )
        except WorkbenchError as error:
            return str(error).rstrip(".")
        return self.lab.symptom.shows(run)
