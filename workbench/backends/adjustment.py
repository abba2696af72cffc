"""What must change on an engine to get other settings. Fixes and the bench all ask here."""

from __future__ import annotations

import contextlib
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from workbench.backends.base import Change, NoSnippet, Route, SettingSupport
from workbench.backends.setup import Setup
from workbench.errors import InputError
from workbench.settings import Settings, differences, plain, spell


@dataclass(frozen=True)
class Adjustment:
    """The way from a set-up to the settings `after`, in the engine's own terms."""

    setup: Setup
    after: Settings

    @cached_property
    def names(self) -> list[str]:
        """The settings that change, less the one that only describes the cap."""
        changed = differences(self.setup.settings, self.after)
        return [each.name for each in changed if each.name != "context_cap_budget"]

    @cached_property
    def change(self) -> Change:
        """As a backend is asked to write it. This opens the model's tokenizer."""
        setup = self.setup
        vocabulary = setup.checkpoint.vocabulary_named(self.after.vocabulary)
        return Change(
            setup.settings,
            self.after,
            setup.profile,
            vocabulary,
            setup.options,
            setup.config_values,
        )

    @cached_property
    def refusal(self) -> str | None:
        """Why the engine cannot make this change. What it lacked before is not held against it."""
        engine, profile = self.setup.engine, self.setup.profile
        old = set(engine.lacks(self.setup.settings, profile)) - set(self.names)
        for name in engine.lacks(self.after, profile):
            if name not in old:
                return engine.why_not(name, self.after, profile)
        try:
            reached = self._resolved(self.options)
        except InputError as error:
            return str(error)
        for name in self.names:
            if name not in self.options and getattr(reached, name) != getattr(self.after, name):
                return engine.why_not(name, self.after, profile)
        return None

    @cached_property
    def options(self) -> dict[str, Any]:
        """The least that must be added to the set-up's own options."""
        before, after = self._options_for(self.setup.settings), self._options_for(self.after)
        added = {
            name: value
            for name, value in after.items()
            # One option can change what another means, as timestamps do faster-whisper's cap.
            if name in self.names or (value != before.get(name) and self.after.applies(name))
        }
        for name in self.names:
            if name not in after:
                added |= self._back_to_default(name, added, after)
        return added

    def _back_to_default(
        self, name: str, added: dict[str, Any], needed: dict[str, Any]
    ) -> dict[str, Any]:
        """With the other options, by its value, by null, or by clearing the one that implied it."""
        value = getattr(self.after, name)
        ways: list[dict[str, Any]] = [{}, {name: plain(value)}, {name: None}]
        ways += [{given: None} for given in self.setup.options if given not in needed]
        for way in ways:
            with contextlib.suppress(InputError):
                if getattr(self._resolved(added | way), name) == value:
                    return way
        return {}

    def _options_for(self, settings: Settings) -> dict[str, Any]:
        return self.setup.engine.options_for(settings, self.setup.profile, self.setup.layout)

    def _resolved(self, added: dict[str, Any]) -> Settings:
        return self.setup.with_options({**self.setup.options, **added}).settings

    @cached_property
    def values(self) -> dict[str, Any]:
        """`options`, and also the settings that follow from them."""
        return {name: plain(getattr(self.after, name)) for name in self.names} | self.options

    @property
    def name(self) -> str:
        return ", ".join(f"{name}={spell(value)}" for name, value in self.values.items())

    @cached_property
    def _supports(self) -> list[SettingSupport]:
        """Of the settings that the user must set. The others follow by themselves."""
        found = (self.setup.engine.support(name, self.setup.profile) for name in self.values)
        return [support for support in found if support.route is not Route.NONE]

    @property
    def route(self) -> Route:
        """The hardest of the routes that the change needs."""
        routes = [support.route for support in self._supports]
        return max(routes, key=list(Route).index, default=Route.ARGUMENT)

    @property
    def rebuild(self) -> str | None:
        return self.setup.engine.needs_rebuild(self.change)

    @cached_property
    def _code(self) -> str | NoSnippet:
        try:
            return self.setup.engine.code(self.change)
        except NoSnippet as reason:
            return reason

    @property
    def snippet(self) -> str | None:
        return self._code if isinstance(self._code, str) else None

    @property
    def how(self) -> tuple[str, ...]:
        """What the user must know that the snippet does not show; or, with none, what to do."""
        if self.snippet is None:
            sentences = [support.how for support in self._supports]
            sentences.append(f"There is no code to paste. {self._code}")
        else:
            sentences = [
                support.catch if support.route is Route.ARGUMENT else support.how
                for support in self._supports
            ]
        for name, value in self.setup.configured.items():
            if name in self.names:
                sentences.append(f"To fix it for good, edit the model's files: {value}")
        return tuple(dict.fromkeys(filter(None, sentences)))
