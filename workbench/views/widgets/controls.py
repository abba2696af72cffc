"""One side of the bench, and the rows of controls that the declarations give for two of them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from workbench.audio import Audio
from workbench.backends.adjustment import Adjustment
from workbench.backends.base import Route
from workbench.backends.setup import RECORDING, Setup
from workbench.errors import InputError
from workbench.settings import DECLARATIONS, Settings, spell
from workbench.settings.kinds import Choice, Flag, Kind, Optional
from workbench.traces import AudioInfo, Trace


@dataclass(frozen=True)
class BenchSide:
    """What one side runs. While `saved` is set, that trace stands in for running it."""

    setup: Setup
    recording: Mapping[str, bool] = field(default_factory=dict)  # what to keep of a run
    saved: Trace | None = None

    @classmethod
    def given(cls, arguments: Mapping[str, Any]) -> BenchSide:
        """From the keywords of `trace`."""
        setup = Setup.of(**{k: v for k, v in arguments.items() if k not in RECORDING})
        return cls(setup, {k: v for k, v in arguments.items() if k in RECORDING})

    def with_options(self, options: Mapping[str, Any]) -> BenchSide:
        return BenchSide(self.setup.with_options(options), self.recording)

    def with_text(self, name: str, text: str) -> BenchSide:
        """With one option read as `--set` reads it. No text means the backend's default."""
        options = {key: value for key, value in self.setup.options.items() if key != name}
        parsed = {name: self.setup.engine.kind(name).parse(text)} if text else {}
        return self.with_options(options | parsed)

    def with_value_of(self, other: BenchSide, name: str) -> BenchSide:
        """With the value that runs on the other side, in this engine's own terms."""
        ours, theirs = self.setup, other.setup
        if name not in DECLARATIONS:
            text = spell(theirs.options[name]) if name in theirs.options else ""
            return self.with_text(name, text)
        wanted = ours.settings.replace(**{name: getattr(theirs.settings, name)})
        return self.with_options({**ours.options, **Adjustment(ours, wanted).values})

    def with_part(self, part: str, value: Any) -> BenchSide:
        """With another backend, profile, model or emulate. A new backend keeps the language."""
        arguments = self.setup.arguments
        if part == "backend":
            arguments = {k: v for k, v in arguments.items() if k in ("model", "device", "language")}
        if part == "model" and not value.strip():
            raise InputError("Name a model: tiny, large-v2, …, a hub repository or a folder.")
        return BenchSide(Setup.of(**arguments | {part: value}), self.recording)

    def showing(self, trace: Trace) -> BenchSide:
        """A saved trace, with the controls as they were when it ran."""
        try:
            setup = Setup.of_trace(trace, device=self.setup.device)
        except InputError:  # a transcript, or a backend that this release does not have
            setup = self.setup
        return BenchSide(setup, self.recording, trace)

    def live(self) -> BenchSide:
        return replace(self, saved=None)

    def is_of(self, clip: Audio) -> bool | None:
        """Whether what is saved is of this clip. None if it does not say."""
        audio = self.saved and self.saved.audio
        return audio.same_as(AudioInfo.of(clip)) if audio else None

    def _saved_words(self, clip: Audio | None) -> str | None:
        if self.saved is None:
            return None
        words = f"{self.saved.title} ({self.saved.evidence})"
        if clip is None or (same := self.is_of(clip)):
            return words
        if same is None or self.saved.audio is None:
            return f"{words}. It does not name its audio, so it is held against {clip.name}."
        return f"{words}. It is of {self.saved.audio.name}, and not of this clip."

    def describe(self, clip: Audio | None) -> dict[str, Any]:
        setup, profiles = self.setup, self.setup.engine.profiles
        return {
            "backend": setup.engine.name,
            "profile": setup.profile,
            "profiles": list(profiles),
            "summary": profiles[setup.profile].summary,
            "model": setup.model,
            "emulate": setup.emulate,
            "real": setup.engine.can_run(setup.options, setup.profile),
            "saved": self._saved_words(clip),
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
    runs_for_real = not side.emulate and side.engine.can_run(side.options, side.profile)
    remarks = [f"runs as {runs}"] if asked not in (None, runs) else []
    if support.route is Route.NONE or name in lacking:
        why = side.engine.exceeded(settings, side.profile).get(name, support.how)
        remarks.append(f"{Route.NONE}: {why.rstrip('.')}")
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
        "unavailable": support.route is Route.NONE,
        "fixed": support.route is Route.NONE and asked is None and runs_for_real,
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


def changes(before: BenchSide, after: BenchSide) -> list[str]:
    """What was changed on one side, for the history."""
    if after.saved is not None:
        return [] if after.saved is before.saved else [f"opened {after.saved.title}"]
    old, new = before.setup.arguments, after.setup.arguments
    if old["backend"] != new["backend"]:
        return [new["backend"]]
    names = [
        name
        for name in {**old, **new}
        if (name in old, old.get(name)) != (name in new, new.get(name))
    ]
    return [f"{name}={spell(new[name]) if name in new else 'default'}" for name in names]
