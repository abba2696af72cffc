"""faster-whisper, on CTranslate2."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Mapping
from typing import Any, ClassVar

from workbench.analysis.symptoms import Finding
from workbench.backends.base import Backend, Change, EngineOutput, Job, NoSnippet, register
from workbench.backends.faster_whisper import snippets, whisperx
from workbench.backends.faster_whisper.dialect import halved_cap
from workbench.backends.faster_whisper.profiles import IGNORED, IMPLIED, PROFILES
from workbench.checkpoints import Checkpoint
from workbench.checkpoints.configs import ConfigValue
from workbench.decoding.prompts import POSITIONS, bare_prompt
from workbench.decoding.request import Decoded, Request
from workbench.errors import InputError
from workbench.settings import Settings
from workbench.settings.kinds import Choice, Flag, Kind, Number, Optional, Text
from workbench.settings.values import returns_to_zero
from workbench.traces import Trace
from workbench.vocabulary import MULTILINGUAL, Layout


@register
class FasterWhisper(Backend):
    name = "faster-whisper"
    title = "faster-whisper"
    kernels = "CTranslate2"
    profiles = PROFILES
    packages = ("faster-whisper", "ctranslate2")
    implied = IMPLIED
    follows_configs = ("n_fft", "chunk_length", "suppress_blank")
    extras: ClassVar[Mapping[str, Kind]] = {
        "batch_size": Number(1, whole=True),
        "cpu_threads": Number(0, whole=True),
        "log_progress": Flag(),
        "prepend_punctuations": Text(),
        "append_punctuations": Text(),
    }

    def kind(self, option: str) -> Kind:
        kind = super().kind(option)
        if isinstance(kind, Choice) and option == "compute_type":
            own = (choice for choice in kind.choices if not choice.startswith("int4"))
            return Choice(option, *own, "default", "auto")
        nullable = option in ("max_new_tokens", "chunk_length", "language_detection_threshold")
        return Optional(kind) if nullable else kind

    def checked(self, options: Mapping[str, Any]) -> dict[str, Any]:
        """Also takes the forms that only faster-whisper has: `VadOptions` and lists of clips."""
        options = dict(options)
        vad, clips = options.get("vad_parameters"), options.get("clip_timestamps")
        if dataclasses.is_dataclass(vad):
            options["vad_parameters"] = vars(vad)
        if isinstance(clips, list) and all(isinstance(clip, Mapping) for clip in clips):
            options["clip_timestamps"] = [c.get(edge) for c in clips for edge in ("start", "end")]
        elif clips in ("0", 0):  # its way to say "no clips"
            options["clip_timestamps"] = ()
        return super().checked(options)

    def reads(self, value: ConfigValue, profile: str) -> bool:
        """Its feature extractor takes five keys. The converter copies the first step's bans."""
        if value.key in ("begin_suppress_tokens", "suppress_ids_begin", "feature_size"):
            return True
        extractor = ("sampling_rate", "hop_length", "chunk_length", "n_fft")
        return value.key in extractor and profile != "whisperx"  # which has features of its own

    def overruling(self, change: Change) -> list[str]:
        stated = {value.setting for value in change.config_values}
        if "suppress_blank" in stated & {*change.names}:
            raise NoSnippet("The tokens that suppress_blank forbids are fixed by the conversion.")
        if "n_fft" not in change.names and "chunk_length" not in stated & {*change.names}:
            return []
        return [
            "from faster_whisper.feature_extractor import FeatureExtractor",
            "",
            "# The fix: other features than those of the model's preprocessor_config.json.",
            "model.feature_extractor = FeatureExtractor(",
            f"    feature_size=model.model.n_mels, n_fft={change.after.n_fft}",
            ")",
        ]

    def resolve(
        self, options: Mapping[str, Any], profile: str, layout: Layout = MULTILINGUAL
    ) -> Settings:
        asked = {k: v for k, v in self.checked(options).items() if k not in IGNORED[profile]}
        budget = asked.pop("max_new_tokens", None)
        for name in ("chunk_length", "language_detection_threshold"):
            if asked.get(name, 0) is None:
                del asked[name]
        if asked.get("compute_type") in ("default", "auto"):
            del asked["compute_type"]  # the engine decides, and the recorder reads it back
        if profile == "batched":
            asked = _as_batched(asked)
        elif "batch_size" in asked and profile == "sequential":
            raise InputError("batch_size belongs to faster-whisper's profile 'batched'.")
        if not layout.multilingual:
            asked |= {"language": "en", "multilingual": False}
        if (listed := asked.get("suppress_tokens")) and -1 not in listed:
            asked["suppress_tokens"] = (*listed, *layout.control_tokens)
        settings = super().resolve(asked, profile, layout)
        if profile == "sequential" and "stale_features_at_zero" not in asked:
            # transcribe.py at 1.2.1 encodes a window only "if seek > 0", or if it is the first.
            settings = settings.replace(stale_features_at_zero=returns_to_zero(settings))
        # CTranslate2 rounds this to the number of hypotheses that it waits for.
        if settings.applies("patience") and settings.beam_size * settings.patience < 0.5:
            raise InputError(
                f"faster-whisper refuses patience={settings.patience:g} with beam_size="
                f"{settings.beam_size}: their product must be at least 0.5."
            )
        if budget is None:
            return settings
        prompt = bare_prompt(settings, layout)
        if prompt + budget > POSITIONS:
            raise InputError(
                f"faster-whisper takes max_new_tokens up to {POSITIONS - prompt} here."
            )
        context = settings.initial_prompt or settings.prefix or settings.hotwords
        return settings.replace(
            max_new_tokens=halved_cap(prompt, 0, budget),
            context_cap_budget=budget if context or settings.condition_on_previous_text else None,
        )

    def options_for(self, settings: Settings, profile: str, layout: Layout) -> dict[str, Any]:
        return snippets.options_for(settings, profile, layout)

    def call(self, change: Change) -> str:
        return (whisperx if change.profile == "whisperx" else snippets).snippet(change)

    def caveats(self, profile: str) -> list[str]:
        return [whisperx.CAVEAT] if profile == "whisperx" else []

    def options_in(self, transcript: Trace, settings: Settings, profile: str) -> dict[str, Any]:
        if profile != "whisperx" or settings.clip_timestamps or transcript.backend:
            return {}
        cuts = whisperx.cuts(transcript, settings.chunk_length)
        return {"clip_timestamps": cuts} if cuts else {}

    def pitfalls(
        self, settings: Settings, options: Mapping[str, Any], profile: str, layout: Layout
    ) -> Iterator[Finding]:
        plain = PROFILES[profile].settings
        unmet = [
            n for n in IGNORED[profile] if options.get(n, getattr(plain, n)) != getattr(plain, n)
        ]
        if unmet:
            owner = "WhisperX" if profile == "whisperx" else "The batched pipeline"
            yield Finding(
                "option-ignored",
                f"{owner} ignores {', '.join(unmet)}. It decodes each chunk once and by itself, "
                "with no retry and no test for silence.",
                harms_text=False,
            )

    def levelling(self, change: Change) -> str:
        return (
            "from faster_whisper import decode_audio\n\n"
            "audio = level(audio if isinstance(audio, np.ndarray) else decode_audio(audio))"
        )

    def nearest_precision(self, compute_type: str, device: str) -> str:
        from workbench.backends.faster_whisper.loading import nearest_precision

        return nearest_precision(compute_type, device)

    def decode_in_precision(self, checkpoint: Checkpoint, device: str, request: Request) -> Decoded:
        from workbench.backends.faster_whisper.running import answer

        return answer(checkpoint, device, request)

    def record(self, job: Job) -> EngineOutput:
        from workbench.backends.faster_whisper.running import record

        if PROFILES[job.profile].emulated_only:
            raise InputError(f"The profile {job.profile} can only be emulated.")
        return record(job)


def _as_batched(asked: dict[str, Any]) -> dict[str, Any]:
    # Any vad_parameters at all replace the pipeline's 160 ms of silence with Silero's default.
    vad = dict(asked.get("vad_parameters") or PROFILES["batched"].settings.vad_parameters)
    vad["max_speech_duration_s"] = asked.get("chunk_length", 30)
    return asked | {"vad_parameters": vad}
