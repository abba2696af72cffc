"""The two set-ups of a bisection, from what the user gave."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from workbench.backends.setup import Setup, model_info
from workbench.errors import InputError
from workbench.plugins.corpus.manifest import Clip, read_manifest
from workbench.plugins.corpus.plan import Variant
from workbench.plugins.corpus.rows import clip_name
from workbench.plugins.corpus.sweep import model_name

Given = str | Mapping[str, Any]


def side(label: str, given: Given, common: Mapping[str, Any]) -> tuple[Variant, Any]:
    """The side, and where its predictions are if it has them."""
    own = {"backend": given} if isinstance(given, str) else given
    if not isinstance(own, Mapping) or not (own.get("backend") or common.get("backend")):
        raise InputError(
            f'The {label} side is a backend\'s name, or a mapping such as {{"backend": "trtllm"}}.'
        )
    arguments: dict[str, Any] = {**common, **own}
    source = arguments.pop("predictions", None)
    predicted = source is not None and source is not False
    if not arguments.get("model"):
        raise InputError(f"No model is named for the {label} side.")
    arguments["model"] = model_name(arguments["model"])
    setup = Setup.of(**arguments)
    if not predicted:
        setup.require_available()
    # A side's own language is one of its settings, and so overrides the manifest's.
    changes = {"language": own["language"]} if "language" in own else {}
    return Variant(label, changes, setup, predicted), source


def with_predictions(clips: Sequence[Clip], source: Any, encoding: str | None) -> list[Clip]:
    """`source` is True for the manifest's own, or else another manifest with the same paths."""
    if source is not True:
        if not isinstance(source, str | os.PathLike | pd.DataFrame):
            raise InputError("predictions is True, a file or a DataFrame.")
        made = read_manifest(source, "prediction", encoding=encoding).clips
        texts = {clip_name(clip): clip.prediction or "" for clip in made}
        clips = [replace(clip, prediction=texts.get(clip_name(clip))) for clip in clips]
    if all(clip.prediction is None for clip in clips):
        raise InputError(
            "The manifest has no column of predictions, such as pred_text."
            if source is True
            else f"No prediction has the path of a clip, such as {clip_name(clips[0])}."
        )
    lacking = "It has no prediction."
    return [c if c.prediction is not None else replace(c, fault=c.fault or lacking) for c in clips]


def names_of(bad: Variant, good: Variant) -> tuple[str, str]:
    """By their engines, where those tell them apart."""
    a, b = bad.setup.runtime, good.setup.runtime
    return (a, b) if a != b else ("the bad set-up", "the good set-up")


def suspects(bad: Variant, good: Variant, unsearched: Sequence[str]) -> list[str]:
    """What differs between the sides, or may, and is no setting that can be searched."""
    a, b = bad.setup, good.setup
    ours, theirs = (model_info(str(setup.model), setup.checkpoint) for setup in (a, b))
    found = []
    if a.model != b.model and not ours.same_as(theirs):
        found.append(f"the weights differ ({a.model} against {b.model})")
    for name in unsearched:
        what = "the precision" if name == "compute_type" else name
        values = (str(getattr(setup.settings, name)).lower() for setup in (a, b))
        found.append(f"{what} differs ({' against '.join(values)})")
    if bad.predicted or good.predicted:
        found.append(
            "the predictions may come from other settings, weights or precision than stated"
        )
    elif any(not s.emulated and any(map(s.options.get, s.engine.locations)) for s in (a, b)):
        found.append("the engine's own weights and precision are out of reach")
    if not found and any(max(s.settings.temperature) > 0 and not s.emulated for s in (a, b)):
        found.append("a real engine draws other samples than its emulation does")
    return found
