"""The variants of a sweep, and what each comes to on a clip."""

from __future__ import annotations

import contextlib
import hashlib
import itertools
import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from importlib import metadata
from pathlib import Path
from typing import Any

from workbench.backends.setup import Setup
from workbench.errors import InputError
from workbench.settings import DECLARATIONS, spell

Vary = Mapping[str, Iterable[Any]] | Sequence[Mapping[str, Any]]
_ALWAYS_HASHED = ("ctranslate2", "tensorrt_llm")  # for any real engine, since release d9bfec7
_PACKAGE = "whisper-workbench"
# Versions whose results still serve. Releases d9bfec7 and 067981b both call themselves 0.1.0, and
# a checkout that was never installed has no version.
_EARLIER_VERSIONS = ("0.1.0", None)
_MOST_VARIANTS = 1000


@dataclass(frozen=True, eq=False)
class Variant:
    """One of the set-ups that a sweep compares."""

    label: str
    changes: Mapping[str, Any]  # the options that were varied
    setup: Setup
    predicted: bool = False  # its texts are the clips' own predictions, and nothing is decoded

    def for_clip(self, language: str | None) -> Setup:
        """A clip's own language holds, unless the language is what is varied."""
        if not language or "language" in self.changes:
            return self.setup
        return self.setup.with_options({**self.setup.options, "language": language})

    def digests(self, language: str | None) -> list[str]:
        """A hash of all but the audio that can change a result; then earlier releases' hashes."""
        if language not in self._digests:
            self._digests[language] = _digests_of(self.for_clip(language))
        return self._digests[language]

    @cached_property
    def _digests(self) -> dict[str | None, list[str]]:
        return {}


@dataclass(frozen=True, eq=False)
class Plan:
    variants: Sequence[Variant]
    baseline: str  # the label of the variant that changes nothing, or else of the first


def _digests_of(setup: Setup) -> list[str]:
    """Stored results are found by this, so its form is part of the folder's format."""
    extras = {k: v for k, v in setup.options.items() if k not in DECLARATIONS}
    folders = [setup.checkpoint.folder, *filter(None, [extras.get("engine_dir")])]
    facts = [
        (setup.engine.name, setup.profile, setup.emulated, setup.device, extras),
        repr(setup.settings),
        [_stamps(Path(folder)) for folder in folders],
    ]
    engines = _versions(() if setup.emulated else (*_ALWAYS_HASHED, *setup.engine.packages))
    digests = []
    for version in dict.fromkeys([_versions((_PACKAGE,)).get(_PACKAGE), *_EARLIER_VERSIONS]):
        versions = engines | {_PACKAGE: version} if version else engines
        text = json.dumps([*facts, versions], sort_keys=True, default=str)
        digests.append(hashlib.sha256(text.encode()).hexdigest())
    return digests


def make_plan(vary: Vary | None, common: Mapping[str, Any]) -> Plan:
    """`common` holds keywords of `trace`. Every variant is checked before any is decoded."""
    variants = [_variant(changes, common) for changes in _changes(vary)]
    variants = list({variant.label: variant for variant in variants}.values())

    def identity(variant: Variant) -> object:
        return variant.setup.title, variant.setup.settings

    unchanged = identity(_variant({}, common))
    baseline = next((v for v in variants if identity(v) == unchanged), variants[0])
    return Plan(variants, baseline.label)


def scoring_language(variants: Iterable[Variant]) -> str | None:
    """For a clip that names none. It is the same for every variant, or they could not be paired."""
    fixed = (v.setup.options for v in variants if "language" not in v.changes)
    return next(fixed, {}).get("language")


def _changes(vary: Vary | None) -> list[Mapping[str, Any]]:
    if isinstance(vary, Mapping):
        axes = []
        for name, values in vary.items():
            if isinstance(values, str | Mapping) or not isinstance(values, Iterable):
                raise InputError(f"vary takes a list of values for {name}, not {values!r}.")
            axes.append([(name, value) for value in values])
            if not axes[-1]:
                raise InputError(f"vary has no values for {name}.")
        listed = list(map(dict, itertools.islice(itertools.product(*axes), _MOST_VARIANTS + 1)))
    else:
        listed = list(vary or [{}])  # type: ignore[arg-type]
    if not all(isinstance(changes, Mapping) for changes in listed):
        raise InputError('vary is a grid, {"beam_size": [1, 2]}, or a list, [{"beam_size": 2}].')
    if len(listed) > _MOST_VARIANTS:
        raise InputError(f"That is more than {_MOST_VARIANTS:,} variants. Vary fewer values.")
    return list(listed)


def _variant(changes: Mapping[str, Any], common: Mapping[str, Any]) -> Variant:
    if "model" in changes:
        raise InputError("The model cannot be varied. Run one sweep for each model.")
    setup = Setup.of(**{**common, **changes})
    setup.require_available()
    label = " ".join(f"{name}={_spelled(value)}" for name, value in changes.items()) or "as is"
    return Variant(label, changes, setup)


def _spelled(value: Any) -> str:
    value = value.tolist() if hasattr(value, "tolist") else value  # from numpy
    if isinstance(value, str) and (value.split() != [value] or value == "null"):
        return json.dumps(value, ensure_ascii=False)
    return spell(value)


def _stamps(folder: Path) -> list[tuple[str, int, int]]:
    """A model can also be a single file."""
    files = [folder] if folder.is_file() else filter(_is_part, sorted(folder.rglob("*")))
    stats = ((file, file.stat()) for file in files)
    return [(str(file.resolve()), stat.st_size, stat.st_mtime_ns) for file, stat in stats]


def _is_part(file: Path) -> bool:
    """Of a model or an engine; the sweep's own output may lie in the same folder."""
    return file.suffix in (".json", ".safetensors", ".bin", ".engine") and file.is_file()


@cache
def _versions(packages: tuple[str, ...]) -> dict[str, str]:
    versions = {}
    for package in packages:
        with contextlib.suppress(metadata.PackageNotFoundError):
            versions[package] = metadata.version(package)
    return versions
