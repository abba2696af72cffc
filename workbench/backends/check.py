"""`check`: a set-up held against its model, with no weights and no torch."""

from __future__ import annotations

import os
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from workbench.analysis.setup_faults import ConfigReader, ModelInput, faults
from workbench.analysis.symptoms import Finding
from workbench.backends import BACKENDS
from workbench.backends.base import Backend, Job
from workbench.backends.setup import Setup
from workbench.checkpoints import describe, standard_tokenizer
from workbench.checkpoints.description import Description
from workbench.display import Displayable
from workbench.errors import InputError, WorkbenchError
from workbench.files import PathLike, readable
from workbench.settings import Settings
from workbench.settings.kinds import Language, Number, Optional, TextOrIds
from workbench.vocabulary import Layout, Vocabulary

_COUNT = Optional(Number(0, whole=True))
# A user picks these with the files that an engine loads, whether or not it has an option.
_CHOSEN_ON_LOADING = ("compute_type", "vocabulary")
_LANGUAGE = Optional(Language())


class Check(list[Finding], Displayable):
    """The findings of `check`: a list that shows its tables in a notebook."""


def check(
    model: str | Path | None = None,
    *,
    engine_dir: PathLike | None = None,
    backend: str | None = None,
    profile: str | None = None,
    prompt: str | Sequence[int] | None = None,
    end_id: int | None = None,
    pad_id: int | None = None,
    mel_bins: int | None = None,
    sample_rate: int | None = None,
    audio: Any = None,
    features: Any = None,
    batch_size: int | None = None,
    prompt_language: str | None = None,
    **options: Any,
) -> Check:
    """Find what cannot work between a model and what it is fed. Only what is given is checked.

    `model` is an official name, a hub repository or a folder, and `engine_dir` a TensorRT-LLM
    engine. `prompt` is the decoder's whole prompt, as text or ids. `audio` and `features` are
    the arrays that the engine gets, or their shapes; `audio` may be a file whose samples are
    passed on unconverted. `options` are settings, such as `vocabulary`, `beam_size` and
    `max_new_tokens`; `language` is the one that is spoken. A `backend` adds its defaults, which
    can include a language: `prompt_language` says that it is told another. `batch_size` is the
    most clips in one call.

    >>> [finding.kind for finding in check("large-v2", vocabulary="large-v3")]
    ['vocabulary-mismatch']
    """
    description, found = _described(model, engine_dir)
    if profile and not backend and not engine_dir:
        raise InputError("A profile belongs to a backend. Name that too.")
    known: dict[str, Any] = {"spoken": _LANGUAGE.check("language", options.get("language"))}
    remarks: list[Finding] = []
    values, reader = description.config_values, None
    if prompt_language is not None:
        options["language"] = prompt_language
    if backend or profile:
        told = {*options} - ({"language"} if prompt_language is None else set())
        setup = Setup.of(backend or _built_ahead().name, profile=profile)
        if setup.settings.language and prompt_language is None:
            options["language"] = setup.settings.language
            if prompt is None and "decoder_prompt" not in options:
                known["unless_told"] = setup.title
        setup = replace(setup, layout=description.layout).with_options(options)
        settings, asked = setup.settings, {k: v for k, v in setup.options.items() if k in told}
        found += _unavailable(setup)
        read = [value for value in values if setup.engine.reads(value, setup.profile)]
        overruled = {value for value in read if value.setting in told}
        reader = ConfigReader(setup.runtime, tuple(v for v in read if v not in overruled))
        remarks = [*setup.engine.pitfalls(settings, asked, setup.profile, description.layout)]
        if (support := setup.engine.support("language", setup.profile)).option:
            known["language_option"] = support.option
        declared = setup.engine.profiles[setup.profile]
        # An engine's own default cap always makes room for the prompt, unless it was built ahead.
        gives_way = declared.lowers_cap or "max_new_tokens" not in options
        known |= {
            "cap_gives_way": gives_way and not engine_dir,
            "rules_known": declared.rules_known,
        }
    else:
        settings = Settings().replace(**options)
        if len(settings.temperature) == 1 and "temperature" in options:
            settings = settings.replace(compression_ratio_threshold=2.4)  # as most engines have
    numbers = {"end_id": end_id, "pad_id": pad_id, "mel_bins": mel_bins, "sample_rate": sample_rate}
    given = {name: _COUNT.check(name, value) for name, value in numbers.items()}
    given["batch_size"] = Optional(Number(1, whole=True)).check("batch_size", batch_size)
    given |= {k: v for k, v in _audio_facts(audio).items() if given.get(k) is None}
    if prompt is not None:
        given["prompt"] = TextOrIds().check("prompt", prompt)
    fed = replace(
        _model_input(description, settings),
        capped=bool(backend or profile or "max_new_tokens" in options),
        frames_first=True if engine_dir else None,
        config_reader=reader,
        **known | _feature_facts(features) | {k: v for k, v in given.items() if v is not None},
    )
    if description.prompt_room:
        fed = replace(fed, count=partial(_count, fed.written))
    if known["spoken"]:  # then the default is either right, or a fault
        remarks = [remark for remark in remarks if remark.kind != "language-default"]
    findings = [*found, *faults(fed), *remarks]
    return Check(sorted(findings, key=lambda finding: not finding.harms_text))


def warn_before(job: Job) -> None:
    """A broken set-up must still run, so that the workbench can show what it does."""
    obeyed = tuple(job.backend.configured(job.config_values, job.options).values())
    model = replace(job.checkpoint.description, name=job.model, config_values=obeyed)
    reader = ConfigReader(job.backend.runtime(job.profile), obeyed)
    fed = replace(_model_input(model, job.settings), config_reader=reader)
    for finding in faults(replace(fed, audio_shape=job.audio.samples.shape)):
        if finding.harms_text:
            warnings.warn(f"{finding.kind}: {finding.message}", stacklevel=4)


def _unavailable(setup: Setup) -> list[Finding]:
    """What a real run would refuse."""
    engine, settings, profile = setup.engine, setup.settings, setup.profile
    exceeded = engine.exceeded(settings, profile)
    return [
        # A setting with no option may only describe what the user's own code does.
        Finding(
            "setting-unavailable",
            engine.why_not(name, settings, profile),
            harms_text=name in exceeded,
        )
        for name in engine.lacks(settings, profile)
        if name in exceeded or name not in _CHOSEN_ON_LOADING
    ]


def _count(layout: Layout, text: str) -> int:
    """The tokens of `text`, or with no tokenizer to be had its words, which are no more."""
    try:
        return len(Vocabulary(layout, standard_tokenizer(layout)).encode(text))
    except WorkbenchError:
        return len(text.split())


def _built_ahead() -> Backend:
    """The backend that runs from an engine directory."""
    return next(backend for backend in BACKENDS.values() if "engine_dir" in backend.locations)


def _described(
    model: str | Path | None, engine_dir: PathLike | None
) -> tuple[Description, list[Finding]]:
    if engine_dir is None:
        if model is None:
            raise InputError("Give a model or an engine directory to check.")
        return describe(model), []
    (built, missing), found = _built_ahead().describe_engine(engine_dir), []
    if len(missing) == 1:  # with both gone, it is a copy of configs
        found.append(Finding("engine-incomplete", f"{missing[0]} is missing or empty."))
    if model is not None and (unlike := built.unlike(describe(model))):
        found.append(Finding("model-mismatch", f"The engine is of another model: {unlike}."))
    return built, found


def _model_input(model: Description, settings: Settings) -> ModelInput:
    written, tokenizer = model.layout, f"the vocabulary of {model.name}"
    if settings.vocabulary:
        written = describe(settings.vocabulary).layout
        tokenizer = f"{settings.vocabulary}'s vocabulary"
    elif model.tokenizer:
        written, tokenizer = model.tokenizer, "the tokenizer that is loaded with this folder"
    prompt = settings.decoder_prompt
    if prompt is None:
        names = ["startoftranscript"]
        if written.multilingual or settings.always_task_tokens:
            names += [settings.language or "en", settings.task]
        if settings.without_timestamps:
            names.append("notimestamps")
        prompt = _context(settings) + _spelled(names) + _words(settings.prefix)
    return ModelInput(model, settings, written, tokenizer, prompt)


def _context(settings: Settings) -> str:
    """What stands before start-of-transcript. Each of a list of ids is spelled as one token."""
    earlier = settings.initial_prompt
    text = "" if settings.prefix else _words(settings.hotwords)
    text += " a" * len(earlier) if isinstance(earlier, tuple) else _words(earlier)
    carries = settings.condition_on_previous_text and settings.applies("condition_on_previous_text")
    if not (text or (carries and settings.context_opening)):
        return ""
    return (settings.context_opening or "<|startofprev|>").rstrip() + text


def _words(text: str | None) -> str:
    return f" {text.strip()}" if text else ""


def _spelled(names: Iterable[str]) -> str:
    return "".join(f"<|{name}|>" for name in names)


def _shape(value: Any, what: str, axes: int) -> tuple[int, ...]:
    shape = getattr(value, "shape", value)
    if not isinstance(shape, tuple | list) or not axes <= len(shape) <= 3:
        raise InputError(f"{what} must be an array, or a shape, of {axes} to 3 axes.")
    return tuple(Number(1, whole=True).check(f"An axis of {what}", n) for n in shape)


def _audio_facts(audio: Any) -> dict[str, Any]:
    if audio is None:
        return {}
    if isinstance(audio, str | os.PathLike):
        return _file_facts(readable(audio, "audio file"))
    if isinstance(audio, tuple) and len(audio) == 2 and hasattr(audio[0], "shape"):
        return _audio_facts(audio[0]) | {"sample_rate": _COUNT.check("The rate", audio[1])}
    shape, peak = _shape(audio, "audio", 1), None
    if hasattr(audio, "shape"):
        peak = max(float(audio.max()), -float(audio.min()))
    return {"audio_shape": shape, "peak": peak}


def _file_facts(file: Path) -> dict[str, Any]:
    import av

    try:
        with (
            file.open("rb") as data,
            av.open(data, "r", options={"protocol_whitelist": "none"}) as c,
        ):
            stream, seconds = c.streams.audio[0], (c.duration or 0) / av.time_base
            rate, channels = stream.rate, len(stream.layout.channels)
    except (av.FFmpegError, EOFError, IndexError):
        raise InputError(f"{file} is not audio that FFmpeg can read.") from None
    samples = round(seconds * rate)
    return {"sample_rate": rate, "audio_shape": (samples, channels) if channels > 1 else (samples,)}


def _feature_facts(features: Any) -> dict[str, Any]:
    if features is None:
        return {}
    shape, zeros = _shape(features, "features", 2), False
    if hasattr(features, "shape"):
        last = features[..., -1, :] if shape[-1] in (80, 128) else features[..., -1]
        zeros = not np.any(last.tolist())
    batch = shape[0] if len(shape) == 3 else None
    return {"features_shape": shape, "features_end_in_zeros": zeros, "batch_size": batch}
