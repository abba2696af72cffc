"""Fixes, written for TensorRT-LLM's runner and for its PyTorch backend.

A snippet for the runner replaces the `generate` call of NVIDIA's example. It expects the
`ModelRunnerCpp` as `runner`, the prompts as `batch_input_ids`, and `features` (one float16
[frames, bins] tensor an item). It leaves `outputs`.
"""

from __future__ import annotations

import contextlib
import itertools
import textwrap
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from workbench.backends.base import Change, NoSnippet, item
from workbench.backends.levelling import SOURCE
from workbench.backends.trtllm.directory import EngineDirectory
from workbench.backends.trtllm.profiles import RECIPES, Recipe
from workbench.decoding.prompts import POSITIONS, build_prompt, opening_context
from workbench.errors import InputError
from workbench.settings import DECLARATIONS, Settings
from workbench.vocabulary import Vocabulary

_LONGEST_PROMPT = 228  # <|startofprev|>, 223 tokens of previous text, and the usual four
PENALTIES = ("repetition_penalty", "presence_penalty", "frequency_penalty", "no_repeat_ngram_size")
_PADDING = {
    "waveform": "log_mel(np.pad(w, (0, max(0, 480000 - len(w))))[:480000])",
    "mel": "torch.nn.functional.pad(log_mel(w), (0, 0, 0, 3000))[:3000]",
    "none": "log_mel(w)[: min(3000, len(w) // 320 * 2)]",
}
_RENAMED = {"num_beams": "beam_size", "bad_words_list": "suppress_tokens"}


def _build(change: Change) -> Recipe | None:
    """What the user's engine was built for, or else what its deployment's recipe builds."""
    recipe = RECIPES.get(change.profile)
    if recipe is None or not (folder := change.options.get("engine_dir")):
        return recipe
    try:
        built = EngineDirectory(folder).description
    except InputError:  # as when the run was made on another machine
        return recipe
    batch = built.prompt_room.pooled if built.prompt_room else None
    return Recipe(built.prompt_room, batch or 1, built.longest_sequence, built.widest_beam or 1)


def needs_rebuild(change: Change) -> str | None:
    if (build := _build(change)) is None:
        return None
    settings, flags = change.after, []
    carries = settings.condition_on_previous_text and settings.chunking != "none"
    prompt = _LONGEST_PROMPT if carries else len(prompt_ids(change))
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


# ---- What all deployments share


def prompt_ids(change: Change) -> list[int]:
    """English stands in for a language that is to be detected."""
    settings, vocabulary = change.after, change.vocabulary
    context = opening_context(settings, vocabulary)
    return list(build_prompt(settings, vocabulary, settings.language or "en", context, True)[0])


def prompt_text(ids: Sequence[int], vocabulary: Vocabulary) -> str:
    """Text is decoded in runs, because a character can span tokens."""
    layout, parts = vocabulary.layout, []
    for special, group in itertools.groupby(ids, lambda token: token >= layout.eot):
        run = list(group)
        parts.append("".join(map(layout.name, run)) if special else vocabulary.decode(run))
    return "".join(parts)


def changes_prompt(names: Sequence[str]) -> bool:
    return "always_task_tokens" in names or any(DECLARATIONS[n].group == "prompt" for n in names)


def detects(change: Change) -> bool:
    settings = change.after
    open_to_it = settings.decoder_prompt is None and change.vocabulary.layout.multilingual
    return open_to_it and (settings.language is None or settings.multilingual)


def require_one_window(change: Change) -> None:
    """A snippet decodes one window. What cuts the audio into windows is the user's own program."""
    settings = change.after
    carries = settings.condition_on_previous_text and settings.chunking == "sequential"
    cuts = any(DECLARATIONS[name].group == "windows" for name in change.names)
    if cuts or (carries and changes_prompt(change.names)):
        raise NoSnippet(
            "The engine decodes one window, and this changes the code that makes the windows. "
            "`wb.trace` with `engine_dir` can run it on your engine."
        )


def _penalties(settings: Settings) -> dict[str, Any]:
    """A value that means "off" is left out: no_repeat_ngram_size=0 would be rejected."""
    on = (name for name in PENALTIES if getattr(settings, name) != getattr(Settings, name))
    return {name: getattr(settings, name) for name in on}


def _written(options: Mapping[str, Any], change: Change) -> list[str]:
    lines = [item(f"{k}={v}", _RENAMED.get(k, k) in change.names) for k, v in options.items()]
    dropped = [name for name in PENALTIES if name in change.names and name not in options]
    comment = [f"# The fix: leave {', '.join(dropped)} out."] if dropped else []
    return [*comment, "options = dict(", *lines, ")"]


def _indented(lines: Sequence[str]) -> list[str]:
    return [f"    {line}" for line in lines]


def _ladder(settings: Settings, attempt: list[str], keeps: str) -> list[str]:
    """The fallback around `attempt`, lines that leave `keeps`, `ids` and perhaps a `score`."""
    scored = settings.log_prob_threshold is not None
    limit = settings.compression_ratio_threshold
    varied = "True" if limit is None else f"len(data) / len(zlib.compress(data)) <= {limit}"
    passes = f"varied and score >= {settings.log_prob_threshold}" if scored else "varied"
    return [
        "attempts = []",
        f"for temperature in {list(settings.temperature)}:",
        *_indented(attempt),
        "    data = tokenizer.decode(ids).strip().encode()",
        f"    varied = {varied}",
        f"    if {passes}:",
        "        break",
        f"    attempts.append((varied, score, {keeps}))",
        "else:  # none passed: keep the likeliest of those that repeat least",
        f"    _, score, {keeps} = max(attempts, key=lambda attempt: attempt[:2])",
    ]


def _require_one_draw(settings: Settings) -> None:
    if settings.best_of > 1 and settings.applies("best_of"):
        raise NoSnippet("The engine does not rank samples, so best_of takes code of your own.")


# ---- The runner


def for_runner(change: Change) -> str:
    require_one_window(change)
    settings, lines = change.after, []
    if "padding" in change.names or "pad_waveform_to" in change.names:
        lines += _features(settings)
    if "vocabulary" in change.names:
        languages = change.vocabulary.layout.languages
        lines.append(f"# Build the tokenizer that reads the output with num_languages={languages}.")
    if processors := _processors(change):
        lines += processors
    elif settings.beam_size > change.before.beam_size:
        lines.append(f"# Make the runner with max_beam_width={settings.beam_size}.")
    if changes_prompt(change.names):
        lines += _prompts(change)
    return "\n".join([*lines, *_call(change)])


def levelling(change: Change) -> str:
    if change.profile == "pytorch":
        return "wave = level(wave)"
    return "\n".join(["waveforms = [level(w) for w in waveforms]", *_features(change.after)])


def guard(change: Change) -> str:
    call = "outputs = guarded(runner.generate)(batch_input_ids, **options)"
    origin = "from loop_guard import guarded  # copy workbench/standalone/loop_guard.py"
    return "\n".join([origin, "", *_processors(change), *_options(change), call])


def _features(settings: Settings) -> list[str]:
    lines = ["# log_mel(w) is your float16 mel of one 16 kHz waveform, [frames, bins], unpadded."]
    source = "waveforms"
    if (step := 16_000 * settings.pad_waveform_to) and settings.padding != "waveform":
        source = "padded"
        lines.append(f"padded = [np.pad(w, (0, {step} - len(w) % {step})) for w in waveforms]")
    return [*lines, f"features = [{_PADDING[settings.padding]} for w in {source}]"]


def _one_token(change: Change, prompt: Sequence[int], option: str) -> list[str]:
    """The arguments of a request for the token that follows `prompt`."""
    eot = change.vocabulary.layout.eot
    return [
        f"    [torch.tensor({list(prompt)}, dtype=torch.int32)] * len(features),",
        "    encoder_input_features=features,",
        "    encoder_output_lengths=[len(mel) // 2 for mel in features],",
        f"    end_id={eot}, pad_id={eot}, max_new_tokens=1,",
        f"    {option} * len(features),",
        ")",
    ]


def _prompts(change: Change) -> list[str]:
    ids, layout = prompt_ids(change), change.vocabulary.layout
    if not detects(change):
        specials = "".join(layout.name(token) for token in ids if token >= layout.eot)
        return [
            f"prompt = torch.tensor({ids}, dtype=torch.int32)  # {specials}",
            "batch_input_ids = [prompt] * len(features)",
        ]
    others = [[token] for token in (layout.eot, *layout.control_tokens, layout.no_timestamps)]
    spelled = list(map(str, ids))
    spelled[ids.index(layout.sot) + 1] = "language"
    return [
        "# The token that follows <|startoftranscript|> is the language that the model hears.",
        "detected = runner.generate(",
        *_one_token(change, [layout.sot], f"bad_words_list=[{others}]"),
        "batch_input_ids = [",
        f"    torch.tensor([{', '.join(spelled)}], dtype=torch.int32)",
        "    for language in detected[:, 0, 1].tolist()",
        "]",
    ]


def _stamps(change: Change) -> bool:
    timed = change.vocabulary.layout.no_timestamps not in prompt_ids(change)
    return change.after.timestamp_rules and timed


def _tests_silence(change: Change) -> bool:
    opens = change.vocabulary.layout.sot in prompt_ids(change)
    return change.after.no_speech_threshold is not None and opens


def _rules(change: Change) -> list[str]:
    layout, start = change.vocabulary.layout, len(prompt_ids(change))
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
    return body


def _processors(change: Change) -> list[str]:
    """The logits post-processors that the settings need, and a runner that is built with them."""
    layout, lines, bodies = change.vocabulary.layout, [], {}
    if _stamps(change):
        origin = "# copy workbench/standalone/timestamp_rules.py"
        lines.append(f"from timestamp_rules import apply_timestamp_rules, history  {origin}")
    if body := _rules(change):
        bodies["rules"] = body
    if _tests_silence(change):
        lines.append("no_speech = []")
        bodies["listen"] = [
            f"probabilities = logits[0, 0, :{layout.size}].float().softmax(0)",
            f"no_speech.append(float(probabilities[{layout.no_speech}]))",
        ]
    if not bodies:
        return []
    for name, body in bodies.items():
        lines += [
            f"def {name}(request_id, logits, token_ids, stream, client_id):",
            "    with torch.cuda.stream(torch.cuda.ExternalStream(stream)):",
            *_indented(_indented(body)),
        ]
    table = ", ".join(f"{name!r}: {name}" for name in bodies)
    return [
        *lines,
        "# make_runner is your ModelRunnerCpp.from_dir call: it takes the processor.",
        "# This needs TensorRT-LLM 0.19 or later. Earlier ones accept it, and never install it.",
        f"runner = make_runner(max_beam_width={change.after.beam_size}, "
        f"logits_processor_map={{{table}}})",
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
        **_penalties(settings),
    }
    if settings.beam_size > 1 and settings.length_penalty:
        options["length_penalty"] = settings.length_penalty
    if settings.temperature != (0,) or _tests_silence(change):
        options |= {"output_log_probs": True, "output_cum_log_probs": True}  # one needs the other
    lines = []
    if ids := vocabulary.suppressed(settings.suppress_tokens):
        lines += textwrap.wrap(f"banned = {ids}", 96, subsequent_indent="    ")
        options["bad_words_list"] = "[[[token] for token in banned]] * len(features)"
    if _rules(change):
        options["logits_processor_names"] = "['rules'] * len(features)"
    return [*lines, *_written(options, change)]


def _call(change: Change) -> list[str]:
    settings, layout = change.after, change.vocabulary.layout
    plain = "outputs = runner.generate(batch_input_ids, **options)"
    if settings.temperature == (0,) and not _tests_silence(change):
        return [*_options(change), plain]
    _require_one_draw(settings)
    scoring = [
        "start, end = len(batch_input_ids[0]), int(outputs['sequence_lengths'][0][0])",
        "score = float(outputs['cum_log_probs'][0][0]) / (end - start + 1)",
    ]
    lines = [*_options(change), "assert len(features) == 1, 'This decodes one clip at a time.'"]
    if settings.temperature == (0,):
        lines += [plain, *scoring]
    else:
        top = f"top_k={settings.top_k}" if settings.top_k else "top_p=1.0"
        attempt = [
            f"sampling = dict(temperature=temperature, {top}, num_beams=1, "
            f"random_seed={settings.seed or 0})",
            "sampling = sampling if temperature else {}",
            "outputs = runner.generate(batch_input_ids, **options | sampling)",
            *scoring,
            "ids = outputs['output_ids'][0][0][start:end].tolist()",
            f"ids = [token for token in ids if token < {layout.eot}]",
        ]
        lines = ["import zlib", "", *lines, *_ladder(settings, attempt, "outputs")]
    return [*lines, *_silence_gate(change)] if _tests_silence(change) else lines


def _silence_gate(change: Change) -> list[str]:
    settings, layout, prompt = change.after, change.vocabulary.layout, prompt_ids(change)
    silent = f"no_speech[-1] > {settings.no_speech_threshold}"
    if settings.log_prob_threshold is not None:
        silent += f" and score <= {settings.log_prob_threshold}"
    opening = prompt[: prompt.index(layout.sot) + 1]
    return [
        "# The probability of no speech is in the logits that follow <|startoftranscript|>.",
        "runner.generate(",
        *_one_token(change, opening, "logits_processor_names=['listen']"),
        f"if {silent}:  # silence: keep no text",
        f"    outputs['output_ids'] = torch.full_like(outputs['output_ids'], {layout.eot})",
        "    outputs['sequence_lengths'] = torch.zeros_like(outputs['sequence_lengths'])",
    ]


# ---- The PyTorch backend


def for_llm(change: Change) -> str:
    """Expects `llm`, and the samples as `wave`. It leaves `output`."""
    require_one_window(change)
    settings, vocabulary = change.after, change.vocabulary
    options = {"max_tokens": settings.max_new_tokens, "temperature": 0.0, **_penalties(settings)}
    lines = ["from tensorrt_llm.llmapi import SamplingParams", ""]
    if settings.beam_size > 1:
        options |= {"use_beam_search": True, "best_of": settings.beam_size}
        options["length_penalty"] = settings.length_penalty
    if "beam_size" in change.names:
        lines.append(f"# Make the LLM with max_beam_width={settings.beam_size}.")
    lines += [
        f"prompt = {prompt_text(prompt_ids(change), vocabulary)!r}",
        "request = {'prompt': prompt, 'multi_modal_data': {'audio': [(wave, 16000)]}}",
        *_written(options, change),
    ]
    if settings.temperature == (0,):
        return "\n".join([*lines, "output = llm.generate(request, SamplingParams(**options))"])
    top = f"top_k={settings.top_k}" if settings.top_k else "top_p=1.0"
    attempt = [
        f"sampling = dict(temperature=temperature, {top}, seed={settings.seed})",
        "sampling = sampling if temperature else {}",
        "output = llm.generate(request, SamplingParams(**options | sampling))",
        "score = 0  # this backend has no confirmed way to score Whisper's text",
        f"ids = [t for t in output.outputs[0].token_ids if t < {vocabulary.layout.eot}]",
    ]
    return "\n".join(["import zlib", *lines, *_ladder(settings, attempt, "output")])


# ---- The confirming script

_SCRIPT = '''\
"""Repeats the deciding runs on a real engine:  python confirm.py ENGINE_DIR CLIP.wav

The clip must be 16 kHz mono. Compare each text with what its heading expects.
"""
import inspect
import json
import os
import sys
from pathlib import Path

os.environ.setdefault("TLLM_LOG_LEVEL", "ERROR")  # else it can warn at every step

import numpy as np
import soundfile
import torch
from huggingface_hub import hf_hub_download
from tensorrt_llm.runtime import ModelRunnerCpp
from tokenizers import Tokenizer
from transformers import WhisperFeatureExtractor

tokenizer = Tokenizer.from_file({tokenizer})
encoder = json.loads(Path(sys.argv[1], "encoder", "config.json").read_bytes())
extract = WhisperFeatureExtractor(feature_size=encoder["pretrained_config"]["n_mels"])
wave, rate = soundfile.read(sys.argv[2], dtype="float32")
assert rate == 16000 and wave.ndim == 1, "The clip must be 16 kHz mono."
waveforms = [wave]
device = "cuda" if torch.cuda.is_available() else "cpu"


def log_mel(w):
    mel = extract(w, sampling_rate=16000, padding="longest", truncation=False)
    return torch.tensor(mel.input_features[0]).T.half().to(device)


def make_runner(**options):
    if "cross_kv_cache_fraction" in inspect.signature(ModelRunnerCpp.from_dir).parameters:
        options["cross_kv_cache_fraction"] = 0.5  # required where it exists
    return ModelRunnerCpp.from_dir(
        sys.argv[1], is_enc_dec=True, max_batch_size=1, max_input_len=3000,
        kv_cache_free_gpu_memory_fraction=0.9, **options,
    )
'''


def _tokenizer_file(model: str, multilingual: bool) -> str:
    """Code for the file's path. A CTranslate2 folder may have none, and a ggml file has none."""
    if (own := Path(model, "tokenizer.json")).is_file():
        return repr(str(own))
    if not model.startswith("openai/"):  # all models of a family have the same text tokens
        model = "openai/whisper-tiny" if multilingual else "openai/whisper-tiny.en"
    return f"hf_hub_download({model!r}, 'tokenizer.json')"


def _confirming_run(heading: str, change: Change, levels: bool) -> str:
    require_one_window(change)
    settings, eot = change.after, change.vocabulary.layout.eot
    lines = [f"print({heading!r})"]
    if levels:
        lines.append(f"waveforms = [{'level(wave)' if settings.level_audio else 'wave'}]")
    if rebuild := needs_rebuild(change):
        lines.append(f"# For this run, {rebuild}.")
    lines += _features(settings)[1:]
    lines += _processors(change) or [f"runner = make_runner(max_beam_width={settings.beam_size})"]
    lines += [
        *_prompts(change),
        *_call(change),
        "written = outputs['output_ids'][0][0][len(batch_input_ids[0]) :].tolist()",
        f"print(tokenizer.decode([token for token in written if token < {eot}]))",
        "del runner\n",
    ]
    return "\n".join(lines)


def confirmation(changes: Mapping[str, Change], model: str) -> str | None:
    """A whole program that runs each change, under its heading, on the user's engine."""
    levels, runs = any(change.after.level_audio for change in changes.values()), []
    for heading, change in changes.items():
        with contextlib.suppress(NoSnippet):
            runs.append(_confirming_run(heading, change, levels))
    if not runs:
        return None
    opening = _SCRIPT.format(
        tokenizer=_tokenizer_file(model, change.vocabulary.layout.multilingual)
    )
    return "\n\n".join([opening, SOURCE, *runs] if levels else [opening, *runs])
