"""Faults between a model and what is fed to it, which show without decoding anything."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from workbench.analysis.symptoms.base import Finding
from workbench.analysis.symptoms.tokenizer import mismatch, reading
from workbench.checkpoints.configs import FEATURES, ConfigValue
from workbench.checkpoints.description import Description
from workbench.languages import CODES
from workbench.mel import FRAMES_PER_SECOND, WINDOW_FRAMES
from workbench.settings import Settings
from workbench.vocabulary import SECONDS_PER_TIMESTAMP, Layout

_TOKENS_PER_SECOND = 224 / 30  # what OpenAI's own cap allows
_NEAR_ENOUGH = 220  # tokens; that cap, less a prompt
_SPECIAL = r"<\|[^|<>]*\|>"


@dataclass(frozen=True)
class ConfigReader:
    """An engine, and the values of the model's config files that have an effect on it."""

    name: str
    obeyed: tuple[ConfigValue, ...]


@dataclass(frozen=True)
class ModelInput:
    """What a set-up hands the model. What is not known is None, and is not checked."""

    model: Description
    settings: Settings
    written: Layout  # of the tokenizer in use
    tokenizer: str  # that tokenizer, in words
    prompt: str | tuple[int, ...]
    spoken: str | None = None  # the language
    unless_told: str | None = None  # the backend, if the prompt's language is only its default
    language_option: str | None = None  # the backend's own name for it
    count: Callable[[str], int] = lambda text: len(text.split())  # its tokens, or at least as many
    batch_size: int | None = None
    rules_known: bool = True
    capped: bool = False  # whether settings.max_new_tokens is really in use
    cap_gives_way: bool = False  # whether the engine lowers it to what fits after the prompt
    end_id: int | None = None
    pad_id: int | None = None
    mel_bins: int | None = None
    sample_rate: int | None = None
    audio_shape: tuple[int, ...] | None = None
    peak: float | None = None
    features_shape: tuple[int, ...] | None = None
    features_end_in_zeros: bool = False
    frames_first: bool | None = None
    config_reader: ConfigReader | None = None

    @property
    def names(self) -> list[str]:
        """The special tokens that the prompt was meant to have."""
        if isinstance(self.prompt, str):
            return re.findall(_SPECIAL, self.prompt)
        return [self.written.name(token) for token in self.prompt if token >= self.written.eot]

    @property
    def ids(self) -> list[int]:
        return [self.written.specials[name] for name in self.names if name in self.written.specials]

    @property
    def language(self) -> str | None:
        """The one that the prompt names."""
        return next((n[2:-2] for n in reversed(self.names) if n[2:-2] in CODES), None)

    @property
    def prompt_length(self) -> int:
        if not isinstance(self.prompt, str):
            return len(self.prompt)
        return len(self.names) + sum(map(self.count, filter(None, re.split(_SPECIAL, self.prompt))))

    @property
    def seconds(self) -> float | None:
        shape = self.audio_shape
        return max(shape) / (self.sample_rate or self.model.sample_rate) if shape else None


def _remark(kind: str, message: str) -> Finding:
    return Finding(kind, message, harms_text=False)


def _vocabulary(fed: ModelInput) -> Iterator[Finding]:
    model = fed.model
    if found := mismatch(fed.ids, fed.written, model.layout, fed.tokenizer, model.name):
        yield found
    for name, token in (("end_id", fed.end_id), ("pad_id", fed.pad_id)):
        if token is not None and token != model.layout.eot:
            effect = "Decoding runs on past the end of the text"
            if name == "pad_id":
                effect = "The model reads the padding as that token"
            yield Finding(
                f"{name.replace('_', '-')}-mismatch",
                f"{name} is {token}, which {model.name} takes for {reading(token, model.layout)}. "
                f"{effect}. Set it to {model.layout.eot}, the id of <|endoftext|>.",
            )


def _prompt(fed: ModelInput) -> Iterator[Finding]:
    layout, names, name = fed.model.layout, fed.names, fed.model.name
    if strays := [n for n in names if n not in fed.written.specials]:
        effect = "so it is sent as plain text or fails"
        if strays[0] in (fed.settings.context_opening or ""):
            effect = "but this release of the engine writes it before your prompt"
        yield Finding("prompt-malformed", f"{strays[0]} is no token of {fed.tokenizer}, {effect}.")
    if "<|startoftranscript|>" not in names:
        yield Finding("prompt-malformed", "The prompt has no <|startoftranscript|>.")
        return
    if not layout.multilingual and (fed.language or {"<|transcribe|>", "<|translate|>"} & {*names}):
        yield Finding(
            "english-only-prompt",
            f"{name} is English-only, and was trained with no language or task token. Its prompt "
            "is <|startoftranscript|><|notimestamps|>.",
        )
    enforced = fed.settings.timestamp_rules or fed.settings.forces_first_timestamp
    if "<|notimestamps|>" not in names and fed.rules_known and not enforced:
        yield _remark(
            "timestamps-unenforced",
            "Leaving <|notimestamps|> out of the prompt does not guarantee timestamps. Without "
            "timestamp_rules, the model can write that token itself, and then writes none.",
        )


def _language(fed: ModelInput) -> Iterator[Finding]:
    model, spoken, sent = fed.model, fed.spoken, fed.language
    if model.writes_only_english and spoken not in (None, "en"):
        message = f"The speech is {spoken}; {model.name} is English-only."
    elif not model.layout.multilingual or sent is None:
        return
    elif model.writes_only_english and sent != "en":
        message = f"The prompt says <|{sent}|>, but {model.name} writes only English."
    elif spoken in (None, sent):
        return
    elif fed.unless_told and fed.language_option:
        message = (
            f"The speech is {spoken}, and {fed.unless_told} takes it for {sent} unless it is "
            f"told. Set {fed.language_option} to {spoken}."
        )
    elif fed.unless_told:
        message = (
            f"The speech is {spoken}, and {fed.unless_told} detects no language: it sends "
            f"<|{sent}|> unless its prompt is changed. Put <|{spoken}|> there."
        )
    else:
        message = (
            f"The speech is {spoken}, but the prompt says <|{sent}|>. The model will translate it, "
            "or garble it."
        )
    yield Finding("language-mismatch", message)


def cannot_translate(model: Description, spoken: str | None) -> Finding | None:
    """For a run that asks for a translation. English needs none."""
    if not model.is_turbo or spoken == "en":
        return None
    return Finding(
        "cannot-translate",
        "large-v3-turbo was not trained to translate. With task=translate it still writes the "
        "language that is spoken. To get English, use large-v3 or medium.",
    )


def _translation(fed: ModelInput) -> Iterator[Finding]:
    if "<|translate|>" in fed.names and (found := cannot_translate(fed.model, fed.spoken)):
        yield found


def _config_files(fed: ModelInput) -> Iterator[Finding]:
    reader = fed.config_reader
    for value in fed.model.config_values:
        details = {"file": value.file, "key": value.key, "value": value.value}
        harm = _harm_of(value, fed.spoken)
        if reader and value not in reader.obeyed:
            harm, effect = None, f"It has no effect on {reader.name} in this set-up."
        else:
            effect = f"{reader.name} obeys it." if reader else "Some engines obey it."
        message = " ".join(filter(None, (str(value), effect, harm)))
        yield Finding("config-mismatch", message, harms_text=bool(harm), details=details)


def _harm_of(value: ConfigValue, spoken: str | None) -> str | None:
    """None for what a fine-tune may well have on purpose."""
    if value.setting == "chunk_length":
        return None if value.means >= 30 else "Only so many seconds of a window are heard."
    if value.file == FEATURES:
        return "The model then gets other features than Whisper was trained on."
    if value.key.endswith("_token_id"):
        return "The model takes that id for another token."
    if value.setting == "max_new_tokens" and value.means < _NEAR_ENOUGH:
        return f"A window's text is cut off after {value.means} tokens, with no error."
    if value.setting == "language" and spoken not in (None, value.means):
        return (
            f"The speech is {spoken}, and is written as {value.means} unless a language is passed."
        )
    return None


def _audio(fed: ModelInput) -> Iterator[Finding]:
    rate, shape = fed.model.sample_rate, fed.audio_shape
    if fed.sample_rate not in (None, rate):
        yield Finding(
            "sample-rate-mismatch",
            f"The samples are at {fed.sample_rate} Hz, and the model expects {rate}. Engines do "
            "not resample an array.",
        )
    if shape and len(shape) != 1:
        yield Finding(
            "audio-shape",
            f"The audio has the shape {list(shape)}. Engines take one axis: average the channels.",
        )
    if fed.peak and fed.peak > 16:
        yield Finding(
            "audio-scale",
            f"The samples reach {fed.peak:.0f}, and the model expects -1 to 1. Divide 16-bit "
            "values by 32768.",
        )
    whole = fed.settings.chunking == "none" and not fed.settings.clip_timestamps
    if whole and (fed.seconds or 0) > 30.02:
        yield _remark("audio-too-long", f"Only 30 s of these {fed.seconds:.1f} s are decoded.")


def _features(fed: ModelInput) -> Iterator[Finding]:
    model, frames = fed.model, None
    bins, source = fed.mel_bins or model.extractor_bins, "The feature extractor makes"
    if shape := fed.features_shape:
        transposed = shape[-1] in (80, 128) and shape[-2] not in (80, 128)
        bins, frames = shape[:-3:-1] if transposed else shape[-2:]
        source = "The features have"
        if fed.frames_first not in (None, transposed):
            wanted = "[frames, bins]" if fed.frames_first else "[bins, frames]"
            yield Finding("features-shape", f"{source} the shape {list(shape)}, not {wanted}.")
    if bins not in (None, model.mel_bins):
        yield Finding(
            "mel-mismatch", f"{source} {bins} mel bins, and {model.name} takes {model.mel_bins}."
        )
    if fed.settings.padding == "none" or (frames and frames < WINDOW_FRAMES):
        yield Finding(
            "features-unpadded",
            "The features are not padded to 30 s, the only length that the model was trained on. "
            "That often ends in a loop.",
        )
    elif frames and frames > WINDOW_FRAMES and fed.settings.chunking == "none":
        seconds = frames / FRAMES_PER_SECOND
        yield Finding("features-shape", f"The features last {seconds:g} s; the encoder takes 30.")
    elif fed.features_end_in_zeros:
        yield _remark(
            "features-zero-padded",
            "The features are padded with 0.0, which is not what silence looks like. Padding the "
            "waveform gives other features, and can give other text.",
        )


def _audio_context(fed: ModelInput) -> Iterator[Finding]:
    heard = fed.settings.audio_ctx * SECONDS_PER_TIMESTAMP
    seconds = min(fed.seconds or 30, fed.settings.chunk_length)
    if 0 < heard < seconds:
        yield Finding(
            "audio-ctx-short",
            f"With audio_ctx={fed.settings.audio_ctx} the encoder hears only the first "
            f"{heard:g} s of each window, and the decoder takes that for all {seconds:.3g} s. "
            "Speech after it is lost, or made up. Allow 50 for each second, or set 0.",
            harms_text=fed.seconds is not None,
        )


def _search(fed: ModelInput) -> Iterator[Finding]:
    if fed.settings.beam_draws and fed.settings.applies("beam_draws"):
        yield _remark(
            "beams-random",
            "These beams draw their tokens at random, even at temperature 0, so a loaded model can "
            "give another text at each call. With beam_size 1, only retries are random.",
        )


def _limits(fed: ModelInput) -> Iterator[Finding]:
    model, settings, cap = fed.model, fed.settings, fed.settings.max_new_tokens
    if fed.capped and not fed.cap_gives_way and fed.prompt_length + cap > model.longest_sequence:
        yield Finding(
            "token-cap",
            f"The prompt and max_new_tokens={cap} need {fed.prompt_length + cap} positions or "
            f"more, and {model.name} has {model.longest_sequence}.",
        )
    seconds = min(fed.seconds or 0, 30)
    if fed.capped and cap < min(_NEAR_ENOUGH, int(seconds * _TOKENS_PER_SECOND)):
        yield _remark(
            "token-cap",
            f"max_new_tokens={cap} can cut the text of {seconds:.0f} s short, with no error. "
            "OpenAI allows 224 for 30 s.",
        )
    if model.widest_beam and settings.beam_size > model.widest_beam:
        yield Finding(
            "beam-width",
            f"beam_size is {settings.beam_size}, and {model.name} was built with max_beam_width "
            f"{model.widest_beam}.",
        )


def _prompt_room(fed: ModelInput) -> Iterator[Finding]:
    if (room := fed.model.prompt_room) is None:
        return
    length = fed.prompt_length
    if (fitting := room.fitting(length)) >= (fed.batch_size or room.pooled or 1):
        return
    facts = f"The prompt has {length} tokens, and {fed.model.name} was built for {room}."
    advice = f"Rebuild the decoder with --max_input_len {length}"
    advice += f", or keep the batch size to {fitting:g}." if fitting else ", or shorten the prompt."
    certain = not fitting or fed.batch_size is not None
    yield Finding("prompt-too-long", f"{facts} {advice}", harms_text=certain)


def _clips(fed: ModelInput) -> Iterator[Finding]:
    settings, seconds = fed.settings, fed.seconds
    if seconds and (late := [t for t in settings.clip_timestamps[::2] if t > seconds - 0.01]):
        yield Finding(
            "clip-past-end",
            f"clip_timestamps has a clip that starts at {late[0]:g} s, and the recording lasts "
            f"{seconds:.1f} s. That clip gives no text.",
        )
    if settings.stale_features_at_zero and settings.applies("stale_features_at_zero"):
        yield Finding(
            "clip-order",
            "A later clip in clip_timestamps starts at 0 s. The engine does not encode that one, "
            "and hears the window before it again. Put it first.",
        )


def _gates(fed: ModelInput) -> Iterator[Finding]:
    settings = fed.settings
    gated = settings.no_speech_threshold is not None and not settings.vad_filter
    if gated and settings.no_speech_misread:
        when = "never drops a window"
        if fed.prompt_length == 1:
            when = "drops a window only while there is no previous text"
        elif settings.language is None:
            when = "can drop only the first window"
        yield _remark(
            "no-speech-gate-off",
            "The engine reads the no-speech probability from the wrong row of logits, so "
            f"no_speech_threshold {when}. Use vad_filter to keep silence from it.",
        )
    elif gated and fed.model.is_turbo:
        yield _remark(
            "no-speech-gate-off",
            f"{fed.model.name} gives <|nospeech|> a probability near 0 even on silence, so "
            "no_speech_threshold never drops a window. Use vad_filter to keep silence from it.",
        )
    gates = {settings.compression_ratio_threshold, settings.entropy_threshold}
    if len(settings.temperature) == 1 and gates | {settings.log_prob_threshold} != {None}:
        yield _remark(
            "fallback-off",
            "A single temperature switches the fallback off. The thresholds are set, but no window "
            "is ever retried. Pass a list, such as [0, 0.2, 0.4, 0.6, 0.8, 1].",
        )


_CHECKS: tuple[Callable[[ModelInput], Iterator[Finding]], ...]
_CHECKS = (
    _vocabulary,
    _prompt,
    _language,
    _translation,
    _config_files,
    _audio,
    _features,
    _audio_context,
    _search,
    _limits,
    _prompt_room,
    _clips,
    _gates,
)


def faults(fed: ModelInput) -> list[Finding]:
    """Those that harm the text come first."""
    found = [finding for check in _CHECKS for finding in check(fed)]
    return sorted(found, key=lambda finding: not finding.harms_text)
