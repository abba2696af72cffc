"""One side of the bench, and the rows of controls that the declarations give for two of them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from workbench.backends import BACKENDS, backend_named
from workbench.backends.declaration import Backend, Route
from workbench.errors import InputError
from workbench.settings import DECLARATIONS, Settings, plain, spell
from workbench.settings.kinds import Choice, Flag, Kind, Optional
from workbench.traces import Trace
from workbench.vocabulary import MULTILINGUAL, OFFICIAL, Layout

_HOW = ("device", "replay", "audio_dependence")  # what `trace` takes besides the options


@dataclass(frozen=True)
class Setup:
    """What one side runs. While `saved` is set, that trace stands in for running it."""

    backend: str
    profile: str
    model: str
    emulate: bool = False
    options: Mapping[str, Any] = field(default_factory=dict)
    how: Mapping[str, Any] = field(default_factory=dict)
    saved: Trace | None = None

    @classmethod
    def given(cls, arguments: Mapping[str, Any]) -> Setup:
        """From the keywords of `trace`."""
        options = dict(arguments)
        engine = backend_named(options.pop("backend"))
        profile = engine.profile_name(options.pop("profile", None))
        model, emulate = str(options.pop("model")), bool(options.pop("emulate", False))
        how = {name: options.pop(name) for name in _HOW if name in options}
        return cls(engine.name, profile, model, emulate, how=how).with_options(options)

    @property
    def engine(self) -> Backend:
        return backend_named(self.backend)

    @property
    def layout(self) -> Layout:
        return OFFICIAL.get(self.model, MULTILINGUAL)

    @property
    def settings(self) -> Settings:
        ran = self.saved.settings if self.saved else None
        return ran or self.engine.resolve(self.options, self.profile, self.layout)

    @property
    def arguments(self) -> dict[str, Any]:
        chosen = {name: getattr(self, name) for name in ("backend", "profile", "model", "emulate")}
        return {**chosen, **self.how, **self.options}

    def with_options(self, options: Mapping[str, Any]) -> Setup:
        checked = self.engine.checked(options)
        self.engine.resolve(checked, self.profile, self.layout)  # refuses a bad mix now
        return replace(self, options=checked, saved=None)

    def with_text(self, name: str, text: str) -> Setup:
        """With one option read as `--set` reads it. No text means the backend's default."""
        options = {key: value for key, value in self.options.items() if key != name}
        return self.with_options(
            options | ({name: self.engine.kind(name).parse(text)} if text else {})
        )

    def with_value_of(self, other: Setup, name: str) -> Setup:
        """With the value that runs on the other side, in this engine's own terms."""
        if name not in DECLARATIONS:
            return self.with_text(name, spell(other.options[name]) if name in other.options else "")
        value = getattr(other.settings, name)
        wanted = self.settings.replace(**{name: value})
        option = self.engine.options_for(wanted, self.profile, self.layout).get(name, plain(value))
        return self.with_options({**self.options, name: option})

    def with_part(self, part: str, value: Any) -> Setup:
        """With another backend, profile, model or emulate. A new backend keeps the language."""
        if part == "backend":
            kept = {name: v for name, v in self.options.items() if name == "language"}
            return Setup.given({"backend": value, "model": self.model, **self.how, **kept})
        if part == "model" and not value.strip():
            raise InputError("Name a model: tiny, large-v2, …, a hub repository or a folder.")
        return Setup.given(self.arguments | {part: value})

    def showing(self, trace: Trace) -> Setup:
        """A saved trace, with the controls as they were when it ran."""
        if trace.backend not in BACKENDS or trace.model is None:
            return replace(self, saved=trace)
        engine = backend_named(trace.backend)
        profile = engine.profile_name(trace.profile if trace.profile in engine.profiles else None)
        # A file may come from anyone, so it does not get to name an engine or a server to run.
        options = {name: value for name, value in trace.options.items() if name in DECLARATIONS}
        emulate = trace.emulated and engine.runs_for_real(options)
        return Setup(engine.name, profile, trace.model.name, emulate, options, self.how, trace)

    def describe(self) -> dict[str, Any]:
        profiles = self.engine.profiles
        return {
            "backend": self.backend,
            "profile": self.profile,
            "profiles": list(profiles),
            "summary": profiles[self.profile].summary,
            "model": self.model,
            "emulate": self.emulate,
            "real": self.engine.runs_for_real(self.options),
            "saved": self.saved and f"{self.saved.title} ({self.saved.evidence})",
        }


def _choices(kind: Kind) -> list[str] | None:
    if isinstance(kind, Optional):
        inner = _choices(kind.kind)
        return inner and ["null", *inner]
    if isinstance(kind, Flag):
        return ["false", "true"]
    return list(kind.choices) if isinstance(kind, Choice) else None


def _setting(side: Setup, settings: Settings, lacking: list[str], name: str) -> dict[str, Any]:
    kind, support = side.engine.kind(name), side.engine.support(name, side.profile)
    runs = spell(getattr(settings, name))
    asked = spell(side.options[name]) if name in side.options else None
    remarks = [f"runs as {runs}"] if asked not in (None, runs) else []
    if support.route is Route.NONE or name in lacking:
        remarks.append(f"{Route.NONE}: {support.how}")
    elif support.route is not Route.ARGUMENT:
        remarks.append(f"takes {support.route}")
    if not settings.applies(name):
        remarks.append("no effect here")
    return {
        "asked": asked,
        "runs": runs,
        "choices": _choices(kind),
        "hint": f"{kind.expects}. On {side.engine.title}: {support.how}",
        "remark": "; ".join(remarks),
        "lacking": name in lacking,
        "inert": not settings.applies(name),
    }


def _extra(side: Setup, name: str) -> dict[str, Any] | None:
    if (kind := side.engine.extras.get(name)) is None:
        return None
    asked, choices = spell(side.options[name]) if name in side.options else None, _choices(kind)
    return {"asked": asked, "runs": "", "choices": choices and ["", *choices], "hint": kind.expects}


def control_rows(a: Setup, b: Setup) -> list[dict[str, Any]]:
    sides = [(s, settings := s.settings, s.engine.lacks(settings, s.profile)) for s in (a, b)]
    rows: list[dict[str, Any]] = []
    for name, declared in DECLARATIONS.items():
        cells = [_setting(*side, name) for side in sides]
        row = {"name": name, "group": declared.group, "help": declared.help, "cells": cells}
        rows.append(row | {"differs": cells[0]["runs"] != cells[1]["runs"]})
    for name in {**a.engine.extras, **b.engine.extras}:
        extras = [_extra(side, name) for side in (a, b)]
        differs = a.options.get(name) != b.options.get(name)
        row = {"name": name, "group": "engine", "help": "An option of this engine alone."}
        rows.append(row | {"cells": extras, "differs": differs})
    return rows


def changes(before: Setup, after: Setup) -> list[str]:
    """What was changed on one side, for the history."""
    if after.saved is not None:
        return [] if after.saved is before.saved else [f"opened {after.saved.title}"]
    if before.backend != after.backend:
        return [after.backend]
    old, new = before.arguments, after.arguments
    names = [
        name
        for name in {**old, **new}
        if (name in old, old.get(name)) != (name in new, new.get(name))
    ]
    return [f"{name}={spell(new[name]) if name in new else 'default'}" for name in names]
