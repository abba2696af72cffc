"""One side with some of the other's settings: emulated, or in its engine's own options."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from workbench.backends.adjustment import Adjustment
from workbench.backends.base import Route
from workbench.backends.setup import Setup
from workbench.errors import InputError
from workbench.experiments.causes import Names, changed, given
from workbench.plugins.corpus.plan import Variant
from workbench.settings import DECLARATIONS, Settings, differences, plain

_TIMESTAMPS = ("without_timestamps", "timestamp_rules")  # to a user, one switch
_NEVER_EMULATED = ("word_timestamps", "hallucination_silence_threshold")


@dataclass(frozen=True, eq=False, kw_only=True)
class Mix(Variant):
    own: Variant
    donor: Variant
    taken: Names  # settings
    real: bool

    def for_clip(self, language: str | None) -> Setup:
        own, donor = self.own.for_clip(language), self.donor.for_clip(language)
        if self.real:
            return own.with_options({**own.options, **self.options(language)})
        ours, theirs = _emulable(own), _emulable(donor)
        mixed = given(ours, theirs, self.taken)
        # What decodes as one of the sides does is that side, so that it is decoded once.
        mixed = next((s for s in (ours, theirs) if _alike(s, mixed)), mixed)
        for side in (own, donor):
            if side.emulated and (side.settings, side.model) == (mixed, own.model):
                return side
        return own.emulating(mixed)

    def adjustment(self, language: str | None) -> Adjustment:
        own = self.own.for_clip(language)
        after = given(own.settings, self.donor.for_clip(language).settings, self.taken)
        return Adjustment(own, after)

    def options(self, language: str | None) -> dict[str, Any]:
        """What to add to the side's own options. Raises if its engine has no way to do it."""
        adjustment = self.adjustment(language)
        if adjustment.refusal:
            raise InputError(adjustment.refusal)
        return adjustment.options


@dataclass(frozen=True, eq=False)
class Pair:
    """Two sides, and their differences. A difference has the name of its first setting."""

    own: Variant
    donor: Variant
    languages: Sequence[str | None]  # of the clips, the commonest first
    _mixes: dict[tuple[Names, bool], Mix] = field(default_factory=dict)

    def _differing(self, inert: bool) -> Names:
        sides = ((self.own.for_clip(each), self.donor.for_clip(each)) for each in self.languages)
        found = {name for a, b in sides for name in changed(a.settings, b.settings, inert)}
        return tuple(name for name in DECLARATIONS if name in found)

    @cached_property
    def _not_emulated(self) -> Names:
        """The precision can be searched if the bad side's emulation can take the other's."""
        own, donor = self.own.setup, self.donor.setup
        exact = donor.settings.compute_type == "float32"
        if own.engine.emulates_precision and (exact or donor.engine is own.engine):
            return _NEVER_EMULATED
        return ("compute_type", *_NEVER_EMULATED)

    @cached_property
    def unsearched(self) -> Names:
        return tuple(name for name in self._differing(inert=False) if name in self._not_emulated)

    @cached_property
    def differences(self) -> dict[str, Names]:
        """Those that the engine makes easiest come first."""
        found = {n: (n,) for n in self._differing(inert=False) if n not in self._not_emulated}
        if found.keys() >= set(_TIMESTAMPS):
            del found[_TIMESTAMPS[1]]
            found[_TIMESTAMPS[0]] = _TIMESTAMPS  # type: ignore[assignment]
        setup = self.own.setup

        def effort(name: str) -> int:
            return list(Route).index(setup.engine.support(name, setup.profile).route)

        return {name: found[name] for name in sorted(found, key=effort)}

    def settings_of(self, names: Names) -> Names:
        found = {setting for name in names for setting in self.differences[name]}
        return tuple(name for name in DECLARATIONS if name in found)

    def values(self, names: Names) -> dict[str, Any]:
        """The donor's, for the commonest language in which they differ."""
        values: dict[str, Any] = {}
        for language in reversed(self.languages):
            ours, theirs = (side.for_clip(language).settings for side in (self.own, self.donor))
            values |= {d.name: plain(d.b) for d in differences(ours, theirs)}
        return {name: values[name] for name in self.settings_of(names)}

    def mix(self, names: Names, real: bool = False) -> Mix:
        taken = self.settings_of(names)
        if not real and 2 * len(names) > len(self.differences):
            # Nearer to the donor, it also takes the settings that have no effect on either side.
            kept = {*self.settings_of(tuple(self.differences)), *self._not_emulated} - set(taken)
            taken = tuple(name for name in self._every if name not in kept)
        if (taken, real) not in self._mixes:
            setup = self.own.setup if real else self.own.setup.emulating(self.own.setup.settings)
            self._mixes[taken, real] = Mix(
                "", {}, setup, own=self.own, donor=self.donor, taken=taken, real=real
            )
        return self._mixes[taken, real]

    @cached_property
    def _every(self) -> Names:
        return self._differing(inert=True)

    def why_not(self, names: Names) -> str | None:
        """Why the engine cannot take these differences, if it cannot."""
        try:
            for language in self.languages:
                self.mix(names, real=True).for_clip(language)
        except InputError as error:
            return str(error)
        return None

    def runs_for_real(self, names: Names) -> bool:
        """Whether the engine is here, and takes each of these differences and all of them."""
        sets = [names, *((name,) for name in names)]
        return not self.own.setup.emulated and not any(map(self.why_not, sets))


def _emulable(setup: Setup) -> Settings:
    settings = setup.settings.replace(word_timestamps=False, seed=setup.settings.seed or 0)
    if setup.engine.emulates_precision:
        return settings
    return settings.replace(compute_type="float32")


def _alike(a: Settings, b: Settings) -> bool:
    return all(difference.inert for difference in differences(a, b))
