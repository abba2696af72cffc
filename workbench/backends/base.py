"""What a backend declares. Nothing here, or in a subclass's module, imports an engine or torch."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from enum import Enum
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar, final

from workbench.analysis.findings import Finding
from workbench.audio import Audio
from workbench.backends import levelling
from workbench.checkpoints import Checkpoint
from workbench.checkpoints.configs import ConfigValue
from workbench.checkpoints.description import Description
from workbench.decoding.request import Decoded, Request
from workbench.errors import InputError, unknown
from workbench.files import PathLike
from workbench.settings import DECLARATIONS, Settings, differences, plain, spell
from workbench.settings.kinds import Kind
from workbench.traces import Segment, Trace, Window
from workbench.vocabulary import MULTILINGUAL, Layout, Spelling, Vocabulary

if TYPE_CHECKING:
    from workbench.decoding.model import Rounding
    from workbench.decoding.reference import ReferenceDecoder


class Route(str, Enum):
    """How a user gets a setting on an engine, easiest first."""

    ARGUMENT = "argument"
    BAD_WORDS = "bad words"
    PROCESSOR = "logits processor"
    HOST = "host code"
    NONE = "not available"

    def __str__(self) -> str:
        return self.value


@dataclass(frozen=True)
class SettingSupport:
    """How an engine gets one setting. Its texts are whole sentences, which can stand alone."""

    route: Route
    how: str  # or, with no route, why not
    option: str | None = None  # the engine's own name for it
    catch: str = ""  # the part of `how` that the code of an argument does not show


def argument(option: str, catch: str = "") -> SettingSupport:
    return SettingSupport(Route.ARGUMENT, f"Set `{option}`. {catch}".strip(), option, catch)


def in_host_code(how: str) -> SettingSupport:
    return SettingSupport(Route.HOST, how)


def unavailable(why: str) -> SettingSupport:
    return SettingSupport(Route.NONE, why)


@dataclass(frozen=True)
class Limit:
    """Values that an engine refuses or drops, although it has the setting."""

    setting: str
    why: str
    exceeded: Callable[[Settings], object]


IGNORES_IT = unavailable("It accepts this option, and ignores it.")
RULES_FOLLOW_TIMESTAMPS = Limit(
    "timestamp_rules",
    "The timestamp rules are on exactly when timestamps are.",
    lambda s: not s.without_timestamps and not s.timestamp_rules,
)


class NoSnippet(Exception):
    """A change that code to paste cannot express. The message tells the user why."""


@dataclass(frozen=True)
class Profile:
    """One way of running an engine, and the source that it was read from.

    `support` and `limits` are the whole statement of what the engine can take. The recorder,
    `check` and the fixes all read it through `Backend.lacks`.
    """

    summary: str
    source: str
    settings: Settings
    support: Mapping[str, SettingSupport]
    limits: tuple[Limit, ...] = ()
    longest_seconds: float | None = None  # beyond this the engine fails
    lowers_cap: bool = False  # a cap that does not fit after the prompt is lowered, not refused
    rules_known: bool = True  # if not, the engine may apply rules that the settings lack
    emulated_only: bool = False  # even where the backend's other profiles run for real
    title: str | None = None  # if it stands for another product than its backend


@dataclass(frozen=True, eq=False)
class Job:
    """One run, as a recorder is handed it."""

    backend: Backend
    audio: Audio
    model: str
    checkpoint: Checkpoint
    profile: str
    options: Mapping[str, Any]  # checked, but as the user asked for them
    settings: Settings
    device: str = "auto"
    replay: bool = True
    audio_dependence: bool = False
    config_values: tuple[ConfigValue, ...] = ()  # those of the model's files that the engine reads

    def require_known_ids(self) -> None:
        """An engine would crash on a token that its model lacks."""
        settings, layout = self.settings, self.checkpoint.layout
        if settings.language and layout.multilingual:
            layout.language(settings.language)
        for name in ("suppress_tokens", "initial_prompt"):
            ids = getattr(settings, name)
            if isinstance(ids, tuple) and ids and max(ids) >= layout.size:
                raise InputError(
                    f"{name} has the id {max(ids)}; the model's end at {layout.size - 1}."
                )


@dataclass(frozen=True, eq=False)
class EngineOutput:
    """What a recorder saw."""

    settings: Settings
    spelling: Spelling
    windows: list[Window]
    segments: list[Segment]
    packages: tuple[str, ...] = ()  # those whose versions matter
    notes: list[str] = field(default_factory=list)
    profile: str | None = None  # if the engine turned out to follow another than the job's


@dataclass(frozen=True)
class Change:
    """A fix, as a backend is asked to write it."""

    before: Settings
    after: Settings
    profile: str
    vocabulary: Vocabulary
    options: Mapping[str, Any] = field(default_factory=dict)  # of the run that is changed
    config_values: tuple[ConfigValue, ...] = ()  # likewise

    @property
    def names(self) -> list[str]:
        return [difference.name for difference in differences(self.before, self.after)]


def item(code: str, is_the_fix: bool) -> str:
    """One line of a snippet's arguments."""
    return f"    {code},  # the fix" if is_the_fix else f"    {code},"


class Backend:
    name: ClassVar[str]
    title: ClassVar[str]
    kernels: ClassVar[str] = ""  # the library that `decode_in_precision` runs
    profiles: ClassVar[Mapping[str, Profile]]  # the first is the default
    extras: ClassVar[Mapping[str, Kind]] = {}  # options that change no token
    locations: ClassVar[tuple[str, ...]] = ()  # the extras that name a server or an engine's folder
    packages: ClassVar[tuple[str, ...]] = ()  # those whose versions can change a real run's result
    shows_features: ClassVar[bool] = True  # if not, a real run's spectrogram is computed by us
    implied: ClassVar[tuple[str, ...]] = ()  # settings that `resolve` derives from others
    # The settings that it can be given by a config file that it `reads`. Other values are refused.
    follows_configs: ClassVar[tuple[str, ...]] = ()

    def profile_name(self, name: str | None) -> str:
        if name is not None and name not in self.profiles:
            raise unknown(f"{self.name} profile", name, self.profiles)
        return name or next(iter(self.profiles))

    def runtime(self, profile: str) -> str:
        """What the users of this profile call it."""
        return self.profiles[profile].title or self.title

    def support(self, setting: str, profile: str) -> SettingSupport:
        if setting == "level_audio":
            return in_host_code("Even out the loudness before the call, with a few lines of numpy.")
        if setting == "timestamp_rules" and setting in self.implied:
            return unavailable(RULES_FOLLOW_TIMESTAMPS.why)
        absent = unavailable(f"{self.runtime(profile)} has no such option.")
        return self.profiles[profile].support.get(setting, absent)

    def kind(self, option: str) -> Kind:
        """The type of an option, or an error that offers the nearest name."""
        if option in self.extras:
            return self.extras[option]
        if option in DECLARATIONS:
            return DECLARATIONS[option].kind
        for profile in self.profiles.values():
            for setting, support in profile.support.items():
                if support.option == option:
                    raise InputError(f"Unknown setting {option!r}. Did you mean {setting!r}?")
        raise unknown("setting", option, [*DECLARATIONS, *self.extras])

    def checked(self, options: Mapping[str, Any]) -> dict[str, Any]:
        return {name: self.kind(name).check(name, value) for name, value in options.items()}

    def reads(self, value: ConfigValue, profile: str) -> bool:
        """Whether this key of the model's config files has an effect on the engine."""
        return False

    def configured(
        self, values: Iterable[ConfigValue], options: Mapping[str, Any]
    ) -> dict[str, ConfigValue]:
        """The settings that the config files give, and that these options leave to them."""
        return {
            value.setting: value
            for value in values
            if value.setting
            and value.setting in self.follows_configs
            and value.setting not in options
        }

    def overruling(self, change: Change) -> list[str]:
        """Python that gives a loaded model what its config files say otherwise."""
        for value in change.config_values:
            if value.setting in change.names:
                raise NoSnippet(f"{self.title} takes {value.key} from the model's {value.file}.")
        return []

    def resolve(
        self, options: Mapping[str, Any], profile: str, layout: Layout = MULTILINGUAL
    ) -> Settings:
        """What would run, given these options."""
        changes = {k: v for k, v in self.checked(options).items() if k in DECLARATIONS}
        settings = self.profiles[profile].settings.replace(**changes)
        if "timestamp_rules" in self.implied and "timestamp_rules" not in options:
            return settings.replace(timestamp_rules=not settings.without_timestamps)
        return settings

    @final
    def exceeded(self, settings: Settings, profile: str) -> dict[str, str]:
        """The settings that this engine has, but not with these values; and why."""
        limits = list(self.profiles[profile].limits)
        if "timestamp_rules" in self.implied:
            limits.append(RULES_FOLLOW_TIMESTAMPS)
        return {limit.setting: limit.why for limit in limits if limit.exceeded(settings)}

    @final
    def lacks(self, settings: Settings, profile: str) -> list[str]:
        """The settings whose values this engine has no way to get."""
        defaults = self.profiles[profile].settings
        fixed = [
            name
            for name in DECLARATIONS
            if getattr(settings, name) != getattr(defaults, name)
            and self.support(name, profile).route is Route.NONE
            and name not in self.implied
            and settings.applies(name)
        ]
        return fixed + [name for name in self.exceeded(settings, profile) if name not in fixed]

    @final
    def why_not(self, name: str, settings: Settings, profile: str) -> str:
        value = spell(getattr(settings, name))
        reason = self.exceeded(settings, profile).get(name) or self.support(name, profile).how
        return f"{name}={value} is not available on {self.title} ({profile}). {reason}"

    @final
    def require_available(self, settings: Settings, profile: str) -> None:
        """Refuse a real run that the engine cannot make."""
        if lacking := self.lacks(settings, profile):
            reason = self.why_not(lacking[0], settings, profile)
            raise InputError(f"{reason} To see what it would do, emulate the backend.")

    def runs_for_real(self, options: Mapping[str, Any]) -> bool:
        """Whether these options name an engine to run. If not, the run is emulated."""
        return not self.locations or any(options.get(name) is not None for name in self.locations)

    def can_run(self, options: Mapping[str, Any], profile: str) -> bool:
        return self.runs_for_real(options) and not self.profiles[profile].emulated_only

    def options_in(self, transcript: Trace, settings: Settings, profile: str) -> dict[str, Any]:
        """The options that this engine's output gives away, and that no emulation could guess."""
        return {}

    def describe_engine(self, folder: PathLike) -> tuple[Description, list[Path]]:
        """What the engine in the option `engine_dir` was built for, and its missing files."""
        raise InputError(f"{self.title} has no engine directory.")

    def rounding(self, bits: int) -> Rounding | None:
        """How this engine quantises weights to so many bits, if the reference can follow that."""
        return None

    @final
    def reference(self, checkpoint: Checkpoint, device: str, compute_type: str) -> ReferenceDecoder:
        """The reference decoder that stands in for this engine in a number format."""
        from workbench.decoding.reference import reference_for

        weights, _, activations = compute_type.partition("_")
        if weights in ("int8", "int4") and (rounding := self.rounding(int(weights[3:]))):
            return reference_for(checkpoint, device, activations or "float16", rounding)
        return reference_for(checkpoint, device, compute_type)

    @property
    def emulates_precision(self) -> bool:
        """Whether an emulation can stand for this engine's own number formats."""
        return self.rounding(8) is not None

    def nearest_precision(self, compute_type: str, device: str) -> str:
        """The closest format in which this engine's arithmetic can be tried on this machine."""
        return "float32"

    def decode_in_precision(self, checkpoint: Checkpoint, device: str, request: Request) -> Decoded:
        """One window in a format that `nearest_precision` offers, by the engine's own kernels."""
        raise InputError(f"{self.title} cannot be run in {request.settings.compute_type} here.")

    def caveats(self, profile: str) -> list[str]:
        """What an emulation of this profile leaves out."""
        return []

    def pitfalls(
        self, settings: Settings, options: Mapping[str, Any], profile: str, layout: Layout
    ) -> Iterable[Finding]:
        """What `check` says of this engine's own defaults, and of options that it ignores."""
        return ()

    def options_for(self, settings: Settings, profile: str, layout: Layout) -> dict[str, Any]:
        """The options that `resolve` turns into `settings`: those that differ from the defaults."""
        changed = differences(self.profiles[profile].settings, settings)
        return {d.name: plain(d.b) for d in changed if d.name not in self.implied}

    def needs_rebuild(self, change: Change) -> str | None:
        """How the user's engine, or one built in the usual way, must be rebuilt for this change."""
        return None

    def call(self, change: Change) -> str:
        """Python that calls the engine with the change made. Raises `NoSnippet` if none can."""
        raise NoSnippet(f"No code is written for {self.title}.")

    @final
    def code(self, change: Change) -> str:
        """`call`, with the levelling of audio in front of it. Raises `NoSnippet` as that does."""
        change = replace(change, profile=self.interface_for(change))
        if reason := self.unwritable(change):
            raise NoSnippet(reason)
        before, after = (s.replace(level_audio=False) for s in (change.before, change.after))
        call = self.call(replace(change, before=before, after=after))
        if lines := self.overruling(change):
            call = "\n".join([*lines, "", call])
        if change.after.level_audio:
            return "\n".join([levelling.SOURCE, self.levelling(change), "", call]).rstrip()
        if change.before.level_audio:
            return f"# The fix: pass the audio as it was recorded, not levelled.\n{call}"
        return call

    @final
    def snippet(self, change: Change) -> str | None:
        """`code`, or None where there can be none."""
        try:
            return self.code(change)
        except NoSnippet:
            return None

    @final
    def unwritable(self, change: Change) -> str | None:
        """Why no code could get the engine the settings that it would promise."""
        for name in self.lacks(change.after, change.profile):
            # What the engine does by itself needs no code, as long as it is not to be changed.
            its_own = name == "seed" or DECLARATIONS[name].group in ("precision", "maths")
            if name in change.names or not its_own:
                return self.why_not(name, change.after, change.profile)
        return None

    def interface_for(self, change: Change) -> str:
        """The profile whose way of calling the engine the code is written for."""
        return change.profile

    def levelling(self, change: Change) -> str:
        """Python that passes the audio which `snippet` expects through a function `level`."""
        return "audio = level(audio)  # your samples, at 16 kHz"

    def guard(self, change: Change) -> str | None:
        """Python that puts the loop guard around the engine's call, if the guard fits it."""
        return None

    def confirmation(self, changes: Mapping[str, Change], model: str) -> str | None:
        """A script that runs each change, under its heading, on the user's own engine."""
        return None

    def record(self, job: Job) -> EngineOutput:
        """Run the real engine."""
        raise InputError(f"{self.title} can only be emulated.")


REGISTERED: dict[str, Backend] = {}  # read it through `backends.BACKENDS`, which fills it
_Declared = TypeVar("_Declared", bound=type[Backend])


def register(backend: _Declared) -> _Declared:
    """Make a backend known by its name."""
    REGISTERED[backend.name] = backend()
    return backend
