"""`Setup`: how a run is made. Every command resolves its arguments here."""

from __future__ import annotations

import re
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from workbench.audio import AudioSource, read_audio
from workbench.backends import BACKENDS, backend_named
from workbench.backends.base import Backend, Job, SettingSupport, unavailable
from workbench.checkpoints import Checkpoint, config_values_of, layout_of, open_checkpoint
from workbench.checkpoints.configs import ConfigValue
from workbench.checkpoints.hub import is_at_hand
from workbench.errors import InputError
from workbench.settings import Settings, plain
from workbench.traces import ModelInfo, Trace
from workbench.vocabulary import MULTILINGUAL, Layout

RECORDING = ("replay", "audio_dependence", "listen")  # keywords of `trace` on what to keep of a run


@dataclass(frozen=True)
class Setup:
    """A backend with its profile, model, device and options. Making one loads no weights."""

    engine: Backend
    profile: str
    options: Mapping[str, Any]  # checked, but as the user asked for them
    settings: Settings  # what they come to
    model: str | None = None
    device: str = "auto"
    emulate: bool = False
    layout: Layout = field(default=MULTILINGUAL, repr=False)
    config_values: tuple[ConfigValue, ...] = ()  # those of the model's files that the engine reads

    @classmethod
    def of(
        cls,
        backend: str,
        model: str | Path | None = None,
        profile: str | None = None,
        emulate: bool = False,
        device: str = "auto",
        **options: Any,
    ) -> Setup:
        """From the keywords of `trace`, which are checked cheapest first."""
        engine = backend_named(backend)
        profile, options = engine.profile_name(profile), engine.checked(options)
        if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", str(device)):
            raise InputError(f"Unknown device {device!r}. Choose from: auto, cpu, cuda, cuda:N.")
        name = None if model is None else str(model)
        layout = MULTILINGUAL if name is None else layout_of(name)
        read = () if name is None else _read_by(engine, profile, name)
        bare = cls(engine, profile, {}, Settings(), name, device, bool(emulate), layout, read)
        return bare.with_options(options)

    @classmethod
    def of_trace(cls, run: Trace, model: str | Path | None = None, device: str = "auto") -> Setup:
        """As `run` was made. `model` says where its weights are, if not where they were.

        A file may come from anyone, so a saved trace names no server and no engine folder.
        """
        if run.backend is None or run.settings is None:
            raise InputError(f"{run.title} is a transcript: it does not say how it was run.")
        engine = backend_named(run.backend)
        locations = {name for backend in BACKENDS.values() for name in backend.locations}
        barred = locations if run.recording is None else ()
        options = {name: value for name, value in run.options.items() if name not in barred}
        name = str(model) if model else run.model.name if run.model else None
        layout = run.spelling.layout if run.spelling else MULTILINGUAL
        profile = engine.profile_name(run.profile)
        emulate = run.emulated and engine.can_run(options, profile)
        read = _read_by(engine, profile, name) if name and is_at_hand(name) else ()
        return cls(engine, profile, options, run.settings, name, device, emulate, layout, read)

    @property
    def title(self) -> str:
        return f"{self.engine.name} {self.profile}"

    @property
    def runtime(self) -> str:
        return self.engine.runtime(self.profile)

    @property
    def emulated(self) -> bool:
        """Whether the reference decoder stands in for the engine."""
        return self.emulate or not self.engine.can_run(self.options, self.profile)

    @property
    def checkpoint(self) -> Checkpoint:
        if self.model is None:
            raise InputError("No model is named. Give it with model= or --model.")
        return open_checkpoint(self.model)

    @property
    def arguments(self) -> dict[str, Any]:
        """The keywords of `trace` that make this set-up."""
        chosen = {name: getattr(self, name) for name in ("profile", "model", "emulate", "device")}
        return {"backend": self.engine.name, **chosen, **self.options}

    def with_options(self, options: Mapping[str, Any]) -> Setup:
        """With these options in place of its own."""
        options = self.engine.checked(options)
        from_files = self.engine.configured(self.config_values, options)
        defaults = {name: value.means for name, value in from_files.items()}
        settings = self.engine.resolve(defaults | options, self.profile, self.layout)
        return replace(self, options=options, settings=settings)

    @property
    def configured(self) -> dict[str, ConfigValue]:
        """The settings that have their values from the model's config files."""
        return self.engine.configured(self.config_values, self.options)

    @property
    def official_settings(self) -> Settings:
        """The engine's defaults: with no options, and with the official config files."""
        return self.engine.resolve({}, self.profile, self.layout)

    def options_for(self, settings: Settings) -> dict[str, Any]:
        """The options that give these settings, whatever the model's config files say."""
        overruled = {
            name: plain(getattr(settings, name))
            for name in self.engine.configured(self.config_values, {})
        }
        return overruled | self.engine.options_for(settings, self.profile, self.layout)

    def as_shown_by(self, transcript: Trace) -> Setup:
        """With the options that this engine's output gives away."""
        shown = self.engine.options_in(transcript, self.settings, self.profile)
        return self.with_options({**self.options, **shown}) if shown else self

    def emulating(self, settings: Settings) -> Setup:
        """The reference under any settings, whether or not the engine has options for them."""
        return replace(self, options={}, settings=settings, emulate=True, config_values=())

    def reach(self, name: str, value: Any) -> SettingSupport:
        """How this engine would get `value`."""
        support = self.engine.support(name, self.profile)
        settings = self.settings.replace(**{name: value})
        if name not in self.engine.lacks(settings, self.profile):
            return support
        return unavailable(self.engine.exceeded(settings, self.profile).get(name, support.how))

    def require_available(self) -> None:
        """Refuse a real run with a setting that the engine does not have."""
        if not self.emulated:
            official = {name: getattr(self.official_settings, name) for name in self.configured}
            self.engine.require_available(self.settings.replace(**official), self.profile)

    def in_nearest_precision(self) -> Setup:
        """In the nearest number format that this machine can run. It warns if that is another."""
        asked = self.options.get("compute_type")
        if asked in (None, "auto", "default") or not (self.emulated or self.engine.kernels):
            return self
        nearest = "float32"
        if not self.emulated or self.engine.emulates_precision:
            nearest = self.engine.nearest_precision(asked, self.device)
        if nearest in (asked, f"{asked}_float32"):
            return self
        warnings.warn(
            f"{asked} cannot be run here, so the nearest format, {nearest}, is used.", stacklevel=3
        )
        return self.with_options({**self.options, "compute_type": nearest})

    def require_weights_of(self, *runs: Trace) -> None:
        loaded = model_info(str(self.model), self.checkpoint)
        for traced in filter(None, (run.model for run in runs)):
            if traced.same_as(loaded) is False:
                raise InputError(
                    f"{self.model} has other weights than the traced model, {traced.name}."
                )

    def job(self, audio: AudioSource, replay: bool = True, audio_dependence: bool = False) -> Job:
        """Open the audio and the model."""
        for value in self.config_values:
            followed = (*self.engine.follows_configs, *self.options)
            # CTranslate2 itself applies the first step's bans, whatever they are.
            by_itself = value.is_first_step and self.engine.kernels and not self.emulated
            if not (value.setting in followed or by_itself or value.is_library_default):
                raise InputError(
                    f"In {self.model}, {value} {self.runtime} obeys that file, and the workbench "
                    "cannot follow this value. Restore the official one, and try again."
                )
        return Job(
            self.engine,
            read_audio(audio),
            str(self.model),
            self.checkpoint,
            self.profile,
            self.options,
            self.settings,
            self.device,
            replay,
            audio_dependence,
            self.config_values,
        )


def _read_by(engine: Backend, profile: str, model: str) -> tuple[ConfigValue, ...]:
    return tuple(value for value in config_values_of(model) if engine.reads(value, profile))


def model_info(name: str, checkpoint: Checkpoint) -> ModelInfo:
    size = checkpoint.config["vocab_size"]
    return ModelInfo(name, size, checkpoint.mel_bins, checkpoint.fingerprint, checkpoint.sketch)


def same_weights(a: Setup, b: Setup) -> bool:
    """This opens both models."""
    ours, theirs = (model_info(str(setup.model), setup.checkpoint) for setup in (a, b))
    return bool(ours.same_as(theirs))
