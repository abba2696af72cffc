"""Fixes, written in TensorRT-LLM's own options.

A snippet replaces the `generate` call of NVIDIA's example. It expects the `ModelRunnerCpp` as
`runner`, the prompts as `batch_input_ids`, and `features` (one float16 [frames, bins] tensor an
item). It leaves `outputs`.
"""

from __future__ import annotations

import textwrap
from collections.abc import Mapping
from typing import Any

from workbench.backends.base import Change, NoSnippet
from workbench.backends.levelling import SOURCE
from workbench.backends.trtllm.directory import EngineDirectory
from workbench.backends.trtllm.profiles import RECIPES, Recipe
from workbench.decoding.prompts import POSITIONS, build_prompt, opening_context
from workbench.settings import DECLARATIONS, Settings

_LONGEST_PROMPT = 228  # <|startofprev|>, 223 tokens of previous text, and the usual four
_PENALTIES = ("repetition_penalty", "presence_penalty", "frequency_penalty", "no_repeat_ngram_size")
_PADDING = {
    "waveform": "log_mel(np.pad(w, (0, max(0, 480000 - len(w))))[:480000])",
    "mel": "torch.nn.functional.pad(log_mel(w), (0, 0, 0, 3000))[:3000]",
    "none": "log_mel(w)[: min(3000, len(w) // 320 * 2)]",
}


def _build(change: Change) -> Recipe | None:
    """What the user's engine was built for, or else what its deployment's recipe builds."""
    recipe = RECIPES.get(change.profile)
    if recipe is None or not (folder := change.options.get("engine_dir")):
        return recipe
    built = EngineDirectory(folder).description
    batch = built.prompt_room.pooled if built.prompt_room else None
    return Recipe(built.prompt_room, batch or 1, built.longest_sequence, built.widest_beam or 1)


def needs_rebuild(change: Change) -> str | None:
    if (build := _build(change)) is None:
        return None
    settings, flags = change.after, []
    carries = settings.condition_on_previous_text and settings.chunking != "none"
    prompt = _LONGEST_PROMPT if carries else len(_prompt(change))
    fitting = build.room.fitting(prompt) if build.room else build.batch
    if settings.beam_size > build.beams:
        flags.append(f"--max_beam_width {settings.beam_size}")
    if crowded := fitting < build.batch:
        flags.append(f"--max_input_len {prompt}")
    if prompt + settings.max_new_tokens > build.sequence:
        flags.append(f"--max_seq_len {min(POSITIONS, prompt + settings.max_new_tokens)}")
    if not flags:
        return None
    smaller = crowded and fitting and len(flags) == 1
    otherwise = f", or keep the batch size to {fitting:g}" if smaller else ""
    return f"rebuild the decoder with {' '.join(flags)}{otherwise}"


def _prompt(change: Change) -> list[int]:
    settings, vocabulary = change.after, change.vocabulary
    context = opening_context(settings, vocabulary)
    return list(build_prompt(settings, vocabulary, settings.language or "en", context, True)[0])


def snippet(change: Change) -> str:
    if any(DECLARATIONS[name].group == "windows" for name in change.names):
        raise NoSnippet("This takes a loop over windows, which is a program and not a few lines.")
    if change.profile == "pytorch":
        return _pytorch(change)
    lines = _inputs(change, change.names)
    if change.after.beam_size > change.before.beam_size:
        lines.append(f"# Make the runner with max_beam_width={change.after.beam_size}.")
    return "\n".join([*lines, *_processor(change), *_call(change)])


def levelling(change: Change) -> str:
    if change.profile == "pytorch":
        return "wave = level(wave)"
    return "\n".join(["waveforms = [level(w) for w in waveforms]", *_inputs(change, ["padding"])])


def guard(change: Change) -> str | None:
    if change.profile == "pytorch":
        return None
    call = "outputs = guarded(runner.generate)(batch_input_ids, **options)"
    origin = "from loop_guard import guarded  # copy workbench/standalone/loop_guard.py"
    return "\n".join([origin, "", *_options(change), call])


def _inputs(change: Change, names: list[str]) -> list[str]:
    lines = []
    if "padding" in names or "pad_waveform_to" in names:
        lines.append(
            "# log_mel(w) is your float16 mel of one 16 kHz waveform, [frames, bins], unpadded."
        )
        source = "waveforms"
        if (step := 16_000 * change.after.pad_waveform_to) and change.after.padding != "waveform":
            source = "padded"
            lines.append(f"padded = [np.pad(w, (0, {step} - len(w) % {step})) for w in waveforms]")
        lines.append(f"features = [{_PADDING[change.after.padding]} for w in {source}]")
    if "always_task_tokens" in names or any(DECLARATIONS[n].group == "prompt" for n in names):
        lines.append(f"prompt = torch.tensor({_prompt(change)}, dtype=torch.int32)")
        lines.append("batch_input_ids = [prompt] * len(features)")
    return lines


def _stamps(change: Change) -> bool:
    return change.after.timestamp_rules and change.vocabulary.layout.no_timestamps not in _prompt(
        change
    )


def _processor(change: Change) -> list[str]:
    layout, start = change.vocabulary.layout, len(_prompt(change))
    body = []
    if change.after.suppress_blank:
        body += [
            f"if len(token_ids[0]) == {start}:",
            f"    logits[..., [220, {layout.eot}]] = -torch.inf",
        ]
    if _stamps(change):
        latest = round(change.after.max_initial_timestamp * 50)
        ids = f"{layout.eot}, {layout.first_timestamp}"
        body += [
            f"generated = history(token_ids[0][:{start}], token_ids[0][{start}:], {ids})",
            f"apply_timestamp_rules(logits[0, 0, :{layout.size}], generated, {ids}, {latest})",
        ]
    if not body:
        return []
    origin = (
        "from timestamp_rules import apply_timestamp_rules, history  # in workbench/standalone/"
    )
    return [
        *([origin] if _stamps(change) else []),
        "def rules(request_id, logits, token_ids, stream, client_id):",
        "    with torch.cuda.stream(torch.cuda.ExternalStream(stream)):",
        *(f"        {line}" for line in body),
        "# make_runner is your ModelRunnerCpp.from_dir call: it takes the processor.",
        "# This needs TensorRT-LLM 0.19 or later. Earlier ones accept it, and never install it.",
        f"runner = make_runner(max_beam_width={change.after.beam_size}, "
        f"logits_processor_map={{'rules': rules}})",
    ]


def _options(change: Change) -> list[str]:
    settings, vocabulary = change.after, change.vocabulary
    options: dict[str, Any] = {
        "encoder_input_features": "features",
        "encoder_output_lengths": "[len(mel) // 2 for mel in features]",
        "end_id": vocabulary.layout.eot,
        "pad_id": vocabulary.layout.eot,
        "max_new_tokens": settings.max_new_tokens,
        "num_beams": settings.beam_size,
        "output_sequence_lengths": True,
        "return_dict": True,
    }
    # A value that means "off" is left out: no_repeat_ngram_size=0 would be rejected.
    options |= {
        n: getattr(settings, n) for n in _PENALTIES if getattr(settings, n) != getattr(Settings, n)
    }
    if settings.beam_size > 1 and settings.length_penalty:
        options["length_penalty"] = settings.length_penalty
    lines = []
    if ids := vocabulary.suppressed(settings.suppress_tokens):
        lines += textwrap.wrap(f"banned = {ids}", 96, subsequent_indent="    ")
        options["bad_words_list"] = "[[[token] for token in banned]] * len(features)"
    if settings.suppress_blank or _stamps(change):
        options["logits_processor_names"] = "['rules'] * len(features)"
    return [
        *lines,
        "options = dict(",
        *(f"    {name}={value}," for name, value in options.items()),
        ")",
    ]


def _call(change: Change) -> list[str]:
    settings = change.after
    if settings.temperature == (0,):
        return [*_options(change), "outputs = runner.generate(batch_input_ids, **options)"]
    start, checks = len(_prompt(change)), []
    if (limit := settings.compression_ratio_threshold) is not None:
        checks.append(f"len(text) / len(zlib.compress(text)) <= {limit}")
    if (limit := settings.log_prob_threshold) is not None:
        checks.append(f"outputs['cum_log_probs'][0][0] / (len(ids) + 1) >= {limit}")
    scores = "" if limit is None else ", output_log_probs=True, output_cum_log_probs=True"
    top = f"top_k={settings.top_k}" if settings.top_k else "top_p=1.0"
    return [
        "import zlib",
        "",
        *_options(change),
        "# For a batch of one. Temperature alone never samples, and `seed` is dropped silently.",
        f"for temperature in {list(settings.temperature)}:",
        f"    sampling = dict(temperature=temperature, {top}, num_beams=1, "
        f"random_seed={settings.seed or 0})",
        "    outputs = runner.generate(batch_input_ids, **options | (sampling if temperature "
        f"else {{}}){scores})",
        f"    ids = outputs['output_ids'][0][0][{start} : "
        "outputs['sequence_lengths'][0][0]].tolist()",
        "    text = tokenizer.decode(ids).strip().encode()",
        f"    if {' and '.join(checks) or 'True'}:",
        "        break",
    ]


def _pytorch(change: Change) -> str:
    settings = change.after
    if settings.temperature != (0,):
        raise NoSnippet("No code is written for sampling on the PyTorch backend.")
    prompt = "".join(
        change.vocabulary.decode([token]) or change.vocabulary.label(token)
        for token in _prompt(change)
    )
    options: dict[str, Any] = {"max_tokens": settings.max_new_tokens, "temperature": 0.0}
    options |= {
        n: getattr(settings, n) for n in _PENALTIES if getattr(settings, n) != getattr(Settings, n)
    }
    lines = []
    if settings.beam_size > 1:
        options |= {"use_beam_search": True, "best_of": settings.beam_size}
        lines.append(f"# Make the LLM with max_beam_width={settings.beam_size}.")
    arguments = ", ".join(f"{name}={value!r}" for name, value in options.items())
    lines.append(
        f"request = {{'prompt': {prompt!r}, 'multi_modal_data': {{'audio': [(wave, 16000)]}}}}"
    )
    return "\n".join([*lines, f"output = llm.generate(request, SamplingParams({arguments}))"])


_SCRIPT = '''\
"""Repeats the deciding runs on a real engine:  python confirm.py ENGINE_DIR CLIP.wav

The clip must be 16 kHz mono. Compare each text with what its heading expects.
"""
import sys

import numpy as np
import soundfile
import torch
from tensorrt_llm.runtime import ModelRunnerCpp
from transformers import WhisperProcessor

processor = WhisperProcessor.from_pretrained({model!r})
tokenizer = processor.tokenizer
wave, rate = soundfile.read(sys.argv[2], dtype="float32")
assert rate == 16000 and wave.ndim == 1, "The clip must be 16 kHz mono."
waveforms = [wave]
device = "cuda" if torch.cuda.is_available() else "cpu"


def log_mel(w):
    mel = processor.feature_extractor(w, sampling_rate=16000, padding="longest", truncation=False)
    return torch.tensor(mel.input_features[0]).T.half().to(device)


def make_runner(**options):
    return ModelRunnerCpp.from_dir(
        sys.argv[1], is_enc_dec=True, max_batch_size=1, max_input_len=3000,
        kv_cache_free_gpu_memory_fraction=0.9, cross_kv_cache_fraction=0.5, **options,
    )
'''


def confirmation(changes: Mapping[str, Change], model: str) -> str | None:
    """A whole program that runs each change, under its heading, on the user's engine."""
    parts = [_SCRIPT.format(model=model)]
    levels = any(change.after.level_audio for change in changes.values())
    if levels:
        parts[0] += f"\n\n{SOURCE}"
    for heading, change in changes.items():
        if change.profile == "pytorch":
            continue
        lines = [f"print({heading!r})"]
        if levels:
            lines.append(f"waveforms = [{'level(wave)' if change.after.level_audio else 'wave'}]")
        if rebuild := needs_rebuild(change):
            lines.append(f"# For this run, {rebuild}.")
        lines += [line for line in _inputs(change, ["padding", "language"]) if line[0] != "#"]
        lines += _processor(change) or [
            f"runner = make_runner(max_beam_width={change.after.beam_size})"
        ]
        lines += _call(change)
        lines.append(
            "print(tokenizer.decode(outputs['output_ids'][0][0].tolist(), "
            "skip_special_tokens=True))"
        )
        parts.append("\n".join([*lines, "del runner\n"]))
    return "\n\n".join(parts) if len(parts) > 1 else None
