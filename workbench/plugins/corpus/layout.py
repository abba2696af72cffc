"""sweep.json: what a folder's tables do not say, namely the set-ups and where the clips are."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from workbench.backends import BACKENDS, backend_named
from workbench.backends.setup import Setup
from workbench.errors import InputError
from workbench.files import replacing
from workbench.plugins.corpus.manifest import Clip
from workbench.plugins.corpus.plan import Variant
from workbench.plugins.corpus.rows import clip_name
from workbench.settings import Settings, differences, plain

NAME = "sweep.json"
_FORMAT = 1


@dataclass(frozen=True)
class Layout:
    clips: Sequence[Clip]
    variants: Sequence[Variant]
    fold_chinese: bool
    notes: tuple[str, ...]


@dataclass(frozen=True, eq=False, kw_only=True)
class _Saved(Variant):
    """Its set-up for each language is kept as it ran, whatever the defaults have become."""

    setups: Mapping[str, Setup]

    def for_clip(self, language: str | None) -> Setup:
        return self.setups.get(language or "", self.setup)


def write(layout: Layout, folder: Path) -> None:
    languages = sorted({"", *(clip.language or "" for clip in layout.clips)})
    variants = [
        {
            "label": variant.label,
            "changes": _nowhere(variant.changes),
            "predicted": variant.predicted,
            "setups": _setups(variant, languages),
        }
        for variant in layout.variants
    ]
    saved = {"format": _FORMAT, "fold_chinese": layout.fold_chinese, "notes": layout.notes}
    saved |= {"variants": variants, "clips": list(map(asdict, layout.clips))}
    text = json.dumps(saved, default=lambda v: v.tolist() if hasattr(v, "tolist") else str(v))
    with replacing(folder / NAME) as stream:
        stream.write(text.encode())


def read(folder: Path, rows: pd.DataFrame) -> Layout | None:
    """None if there is no such file, or if it is of another sweep than `rows`."""
    if not (folder / NAME).is_file():
        return None
    saved = json.loads((folder / NAME).read_bytes())
    if saved["format"] != _FORMAT:
        raise InputError(f"{folder / NAME} was written by a newer version of the workbench.")
    clips = [Clip(**c | {"file": c["file"] and Path(c["file"])}) for c in saved["clips"]]
    variants = []
    for each in saved["variants"]:
        setups = {language: _setup(facts) for language, facts in each["setups"].items()}
        variants.append(
            _Saved(each["label"], each["changes"], setups[""], each["predicted"], setups=setups)
        )
    labels = set(rows["setting"].dropna()) == {variant.label for variant in variants}
    if not labels or list(rows.drop_duplicates("item")["clip"]) != list(map(clip_name, clips)):
        return None
    return Layout(clips, variants, saved["fold_chinese"], tuple(saved["notes"]))


def _nowhere(options: Mapping[str, Any]) -> dict[str, Any]:
    """A folder may go to, or come from, anyone. So it names no server and no engine folder."""
    locations = {name for backend in BACKENDS.values() for name in backend.locations}
    return {name: plain(value) for name, value in options.items() if name not in locations}


def _setups(variant: Variant, languages: Sequence[str]) -> dict[str, Any]:
    found = {}
    for language in languages:
        try:
            setup = variant.for_clip(language or None)
        except InputError:  # its rows say so
            continue
        found[language] = {
            "backend": setup.engine.name,
            **{name: getattr(setup, name) for name in ("profile", "model", "device", "emulate")},
            "options": _nowhere(setup.options),
            "settings": {d.name: plain(d.b) for d in differences(Settings(), setup.settings)},
        }
    return found


def _setup(facts: Mapping[str, Any]) -> Setup:
    engine = backend_named(facts["backend"])
    options = engine.checked(_nowhere(facts["options"]))
    how = facts["model"], facts["device"], facts["emulate"]
    profile = engine.profile_name(facts["profile"])
    return Setup(engine, profile, options, Settings(**facts["settings"]), *how)
