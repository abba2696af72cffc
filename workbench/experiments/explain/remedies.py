"""The changes that are worth trying on a failing run, the likeliest cause first."""

from __future__ import annotations

from collections.abc import Iterable

from workbench.analysis.symptoms.base import Remedy
from workbench.backends.check import check
from workbench.errors import WorkbenchError
from workbench.experiments.causes import Names, changed, given
from workbench.experiments.explain.side import Side
from workbench.settings import Settings, differences

SUSPECT, OWN, STANDARD = range(3)  # tiers: the set-up's oddities, the symptom's remedies, the rest
# What an engine does when it retries, and a cap at which its gate can see a loop.
RETRY: Remedy = {
    "temperature": (0, 0.2, 0.4, 0.6, 0.8, 1),
    "compression_ratio_threshold": 2.4,
    "log_prob_threshold": -1.0,
}
_NO_TASK: Remedy = {"always_task_tokens": False}
_AGAINST_WARNINGS: tuple[Remedy, ...] = (
    {"vocabulary": None},
    _NO_TASK,
    {"decoder_prompt": None},
    {"padding": "waveform"},
    {"clip_timestamps": ()},
)
# A narrow search makes no failure, and a language is a remedy only where another one is heard.
_ABOVE_SUSPICION = ("language", "beam_size", "best_of", "seed", "compute_type")


def applied(settings: Settings, remedies: Iterable[Remedy]) -> list[Settings]:
    """Each remedy that changes anything. A user's own ladder of temperatures stays."""
    retries = len(settings.temperature) > 1
    found = (settings.replace(**r) for r in remedies if not (retries and "temperature" in r))
    return [each for each in found if changed(settings, each, inert=False)]


def own_choices(side: Side) -> tuple[Settings, Names]:
    """The profile's defaults, and the settings in which the user departed from them."""
    defaults, ours = side.setup.with_options({}).settings, side.settings
    spared = [*_ABOVE_SUSPICION, *["temperature"] * (ours.temperature[0] == 0)]
    names = tuple(name for name in changed(ours, defaults, inert=False) if name not in spared)
    return defaults, names


def suspects(side: Side) -> list[Settings]:
    """The run with each of the user's own choices undone, and `mended`."""
    defaults, names = own_choices(side)
    return [*(given(side.settings, defaults, [name]) for name in names), *mended(side)]


def mended(side: Side) -> list[Settings]:
    """The run without each fault that `check` sees in it."""
    ours = side.settings
    if not (warned := warnings_of(side, ours)):
        return []
    # An engine that has no switch for the task tokens is given the whole prompt.
    bare = "<|startoftranscript|>" + "<|notimestamps|>" * ours.without_timestamps
    spelled = "english-only-prompt" in warned and not side.supports(ours.replace(**_NO_TASK))
    tries = applied(ours, [*_AGAINST_WARNINGS, *[{"decoder_prompt": bare}] * spelled])
    return [each for each in tries if warnings_of(side, each) < warned]


def warnings_of(side: Side, settings: Settings) -> set[str]:
    """The kinds of harmful fault that `check` finds in these settings."""
    options = {each.name: each.b for each in differences(Settings(), settings)}
    options.pop("max_new_tokens", None)  # a cap that ran did fit
    try:
        return {
            finding.kind for finding in check(side.setup.model, **options) if finding.harms_text
        }
    except WorkbenchError:
        return set()
