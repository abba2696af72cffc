"""What runs are called and how they are coloured, the same on screen and in every export."""

from __future__ import annotations

from collections.abc import Sequence

from workbench.settings import spell
from workbench.traces import Trace

_MOST_TRAITS = 3
_LONGEST_VALUE = 24


def _traits(trace: Trace) -> dict[str, str]:
    def short(text: str) -> str:
        return text if len(text) <= _LONGEST_VALUE else f"{text[: _LONGEST_VALUE - 1]}…"

    options = {name: f"{name}={short(spell(value))}" for name, value in trace.options.items()}
    return {
        "branch": " and ".join(each.description for each in trace.overrides),
        "model": trace.model.name if trace.model else "",
        "audio": f"on {trace.audio.name}" if trace.audio else "",
        **options,
        "emulated": "emulated" if trace.emulated else "",
    }


def titles(traces: Sequence[Trace]) -> list[str]:
    """Each run's title and, where runs share one, what tells them apart."""
    traits, found = [_traits(trace) for trace in traces], []
    for trace, own in zip(traces, traits, strict=True):
        alike = [t for t, other in zip(traits, traces, strict=True) if other.title == trace.title]
        keys = dict.fromkeys(key for each in alike for key in each)
        apart = [key for key in keys if len({each.get(key) for each in alike}) > 1]
        words = [word for key in apart if (word := own.get(key, _unset(trace, key)))]
        if len(words) > _MOST_TRAITS:
            words = [*words[:_MOST_TRAITS], "…"]
        found.append(", ".join([trace.title, *words]))
    return found


def _unset(trace: Trace, option: str) -> str:
    known = trace.settings.to_dict() if trace.settings else {}
    value = known.get(option)
    return f"{option}={spell(value)}" if isinstance(value, int | float) else f"default {option}"


def colours(names: Sequence[str]) -> list[str]:
    """The class of each run in style.css: A and B, C for a branch, and D for an earlier run."""

    def colour(place: int, name: str) -> str:
        if name in ("A", "B", ""):
            return name
        if name.startswith("branch"):
            return "C"
        return "D" if {"A", "B"} & set(name.replace(",", " ").split()) else "ABCD"[place % 4]

    return [colour(place, name) for place, name in enumerate(names)]
