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

from workbench.backends import backend_named
from workbench.checkpoints import Checkpoint
from workbench.errors import InputError
from workbench.settings import DECLARATIONS, Settings, spell

Vary = Mapping[str, Iterable[Any]] | Sequence[Mapping[str, Any]]
RUNTIME = ("backend", "profile")  # these can be varied too
_MOST_VARIANTS = 1000


@dataclass(frozen=True, eq=False)
class Variant:
    """One way to decode a clip: the arguments of `trace`, but for the audio."""

    label: str
    changes: Mapping[str, Any]  # the options that were varied
    backend: str
    profile: str
    model: str
    emulated: bool
    device: str
    options: Mapping[str, Any]

    def options_for(self, language: str | None) -> dict[str, Any]:
        """A clip's own language holds, unless the language is what is varied."""
        own = language and "language" not in self.changes
        return {**self.options, **({"language": language} if own else {})}

    def arguments(self, language: str | None) -> dict[str, Any]:
        how = {name: getattr(self, name) for name in (*RUNTIME, "model", "device")}
        return how | {"emulate": self.emulated} | self.options_for(language)

    def settings(self, language: str | None, checkpoint: Checkpoint) -> Settings:
        engine = backend_named(self.backend)
        return engine.resolve(self.options_for(language), self.profile, checkpoint.layout)


@dataclass(frozen=True, eq=False)
class Plan:
    variants: Sequence[Variant]
    checkpoint: Checkpoint
    baseline: str  # the label of the variant that changes nothing, or else of the first

    @cached_property
    def _digests(self) -> dict[str | None, list[str]]:
        return {}

    def digests(self, language: str | None) -> list[str]:
        """For each variant, a hash of all but the audio that can change its result."""
        if language not in self._digests:
            self._digests[language] = [self._digest(v, language) for v in self.variants]
        return self._digests[language]

    def _digest(self, variant: Variant, language: str | None) -> str:
        extras = {k: v for k, v in variant.options.items() if k not in DECLARATIONS}
        folders = [self.checkpoint.folder, *filter(None, [extras.get("engine_dir")])]
        facts = [
            (variant.backend, variant.profile, variant.emulated, variant.device, extras),
            repr(variant.settings(language, self.checkpoint)),
            [_stamps(Path(folder)) for folder in folders],
            _versions(None if variant.emulated else variant.backend),
        ]
        return hashlib.sha256(json.dumps(facts, sort_keys=True, default=str).encode()).hexdigest()


def make_plan(
    vary: Vary | None, common: Mapping[str, Any], checkpoint: Checkpoint, **how: Any
) -> Plan:
    """Every variant is checked here, so that a slip costs no decoding."""
    variants = [_variant(changes, common, checkpoint, **how) for changes in _changes(vary)]
    variants = list({variant.label: variant for variant in variants}.values())

    def identity(variant: Variant) -> object:
        return variant.backend, variant.profile, variant.settings(None, checkpoint)

    unchanged = identity(_variant({}, common, checkpoint, **how))
    baseline = next((v for v in variants if identity(v) == unchanged), variants[0])
    return Plan(variants, checkpoint, baseline.label)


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


def _variant(
    changes: Mapping[str, Any],
    common: Mapping[str, Any],
    checkpoint: Checkpoint,
    *,
    model: str,
    emulate: bool,
    device: str,
) -> Variant:
    if "model" in changes:
        raise InputError("The model cannot be varied. Run one sweep for each model.")
    options = {**common, **changes}
    engine = backend_named(options.pop("backend"))
    profile = engine.profile_name(options.pop("profile"))
    options = engine.checked(options)
    emulated = emulate or not engine.runs_for_real(options)
    label = " ".join(f"{name}={_spelled(value)}" for name, value in changes.items()) or "as is"
    variant = Variant(label, changes, engine.name, profile, model, emulated, device, options)
    settings = variant.settings(None, checkpoint)
    if not emulated and (lacking := engine.lacks(settings, profile)):
        reason = engine.why_not(lacking[0], settings, profile)
        raise InputError(f"{reason} To see what it would do, emulate the backend.")
    return variant


def _spelled(value: Any) -> str:
    value = value.tolist() if hasattr(value, "tolist") else value  # from numpy
    if isinstance(value, str) and (value.split() != [value] or value == "null"):
        return json.dumps(value, ensure_ascii=False)
    return spell(value)


def _stamps(folder: Path) -> list[tuple[str, int, int]]:
    stats = ((file, file.stat()) for file in sorted(folder.rglob("*")) if _is_part(file))
    return [(str(file.resolve()), stat.st_size, stat.st_mtime_ns) for file, stat in stats]


def _is_part(file: Path) -> bool:
    """Of a model or an engine; the sweep's own output may lie in the same folder."""
    return file.suffix in (".json", ".safetensors", ".bin", ".engine") and file.is_file()


@cache
def _versions(backend: str | None) -> dict[str, str]:
    engines = [backend, "ctranslate2", "tensorrt_llm"] if backend else []
    versions = {}
    for package in ("whisper-workbench", *engines):
        with contextlib.suppress(metadata.PackageNotFoundError):
            versions[package] = metadata.version(package)
    return versions
