"""The ways in which TensorRT-LLM runs Whisper, read from its source. None was run here."""

from dataclasses import dataclass, replace

from workbench.backends.base import (
    Limit,
    Profile,
    Route,
    SettingSupport,
    argument,
    in_host_code,
    unavailable,
)
from workbench.checkpoints.description import PromptRoom
from workbench.settings import Settings
from workbench.settings.values import beams

_EXAMPLE = Settings(
    language="en",  # text_prefix names it; nothing detects it
    max_new_tokens=96,
    length_penalty=0,
    chunking="none",
    always_task_tokens=True,
    prefix_is_output=False,
    history_includes_prompt=True,
    rule_order="processors-first",
    beam_rules_on_log_probs=True,
    beam_length_counts_eot=True,
    beam_waits_for_leader=False,
    keep_unclosed_text=True,
)


def _in_the_prompt(what: str) -> SettingSupport:
    return SettingSupport(Route.ARGUMENT, f"Write {what} into the decoder's prompt.")


def _by_processor(task: str) -> SettingSupport:
    how = f"A logits post-processor must {task}. That needs TensorRT-LLM 0.19 or later."
    return SettingSupport(Route.PROCESSOR, how)


_CONTEXT = in_host_code(
    "Put the text's tokens after `<|startofprev|>`. The penalties count them, and so do the "
    "engine's `max_seq_len` and `max_input_len`."
)
_CUT = in_host_code("Cut the audio before you compute its features.")
_FILTER = in_host_code("Remove the silence before you compute the features.")
_DETECT = in_host_code("Detect the language first, with a request for one token.")
_COUNTS_PROMPT = "TensorRT-LLM also penalises the tokens of the prompt."
_EVERYWHERE = {
    "patience": unavailable("It always stops when `num_beams` hypotheses have finished."),
    "word_timestamps": unavailable("Its engines return no cross-attention weights."),
    "hallucination_silence_threshold": unavailable("That needs word timestamps, which it lacks."),
    "compute_type": unavailable(
        "The precision is fixed when the engine is built, by --dtype and --use_weight_only of "
        "convert_checkpoint.py."
    ),
    **dict.fromkeys(("chunking", "chunk_length", "clip_timestamps"), _CUT),
    **dict.fromkeys(("vad_filter", "vad_parameters"), _FILTER),
}
_RUNNER = _EVERYWHERE | {
    "padding": SettingSupport(
        Route.HOST, "Your own code pads the audio, before it calls `generate`.", "padding_strategy"
    ),
    "pad_waveform_to": in_host_code("Pad the waveform before you compute its features."),
    "vocabulary": in_host_code("Build the tokenizer with the model's own number of languages."),
    "language": _in_the_prompt("the language's token"),
    "task": _in_the_prompt("the task's token"),
    "without_timestamps": SettingSupport(
        Route.ARGUMENT,
        "End the decoder's prompt with `<|notimestamps|>`, or leave that out. Without the "
        "timestamp rules, the model can still write that token itself.",
    ),
    "always_task_tokens": SettingSupport(
        Route.ARGUMENT, "Keep the language and task tokens in the prompt, or leave both out."
    ),
    "decoder_prompt": argument("text_prefix"),
    "initial_prompt": _CONTEXT,
    "hotwords": _CONTEXT,
    "prefix": in_host_code("Append the prefix's tokens to the decoder's prompt."),
    "multilingual": _DETECT,
    "language_detection_threshold": _DETECT,
    "language_detection_segments": _DETECT,
    "suppress_tokens": SettingSupport(
        Route.BAD_WORDS,
        "Give each request a `bad_words_list`, with every id as a word of its own.",
        "bad_words_list",
    ),
    "suppress_blank": _by_processor("forbid a space and end-of-text as the first token"),
    "repetition_penalty": argument("repetition_penalty", _COUNTS_PROMPT),
    "presence_penalty": argument("presence_penalty", _COUNTS_PROMPT),
    "frequency_penalty": argument("frequency_penalty", _COUNTS_PROMPT),
    "no_repeat_ngram_size": argument(
        "no_repeat_ngram_size", "To turn the n-gram ban off, leave it out: the engine rejects 0."
    ),
    "timestamp_rules": _by_processor("apply the timestamp rules"),
    "max_initial_timestamp": _by_processor("apply the timestamp rules"),
    "beam_size": argument(
        "num_beams", "The engine's `max_beam_width` bounds the beams. NVIDIA's recipe builds for 4."
    ),
    "length_penalty": argument("length_penalty", "The length penalty acts only on beams."),
    "best_of": SettingSupport(
        Route.HOST, "Draw several samples, and keep the likeliest.", "num_return_sequences"
    ),
    "top_k": argument("top_k", "To sample from the whole vocabulary, pass `top_p=1.0`."),
    "seed": argument("random_seed", "An option that is named `seed` is dropped in silence."),
    "max_new_tokens": argument(
        "max_new_tokens",
        "The prompt and the new tokens must fit in the engine's `max_seq_len`. NVIDIA's recipe "
        "builds for 114.",
    ),
    "temperature": in_host_code(
        "Call the engine once for each temperature. It samples only if `top_p` or `top_k` is set."
    ),
    "compression_ratio_threshold": in_host_code("Compute the compression ratio of the text."),
    "log_prob_threshold": in_host_code(
        "Read the score from `cum_log_probs`. Without beams, `log_probs` is all 0."
    ),
    "no_speech_threshold": in_host_code(
        "Read the no-speech probability in an extra request, whose prompt ends at "
        "`<|startoftranscript|>`."
    ),
    "condition_on_previous_text": in_host_code(
        "Loop over the windows, and prompt each with the text so far."
    ),
    "prompt_reset_on_temperature": in_host_code(
        "In your loop over the windows, forget the text so far after a hot retry."
    ),
}
_RUNNER_LIMITS = (
    Limit(
        "timestamp_rules",
        "The timestamp rules work only with `num_beams=1`. With beams, the engine hands a logits "
        "post-processor a wrong history of tokens.",
        lambda s: s.timestamp_rules and s.applies("timestamp_rules") and beams(s),
    ),
    # As in kernels/samplingTopKKernels.cu at 0396172.
    Limit("top_k", "It takes up to 1024, or 0 for the whole vocabulary.", lambda s: s.top_k > 1024),
)
# The no-speech probability is read from a row of logits, which only a processor is handed.
_NEED_A_PROCESSOR = (
    *("suppress_blank", "timestamp_rules", "max_initial_timestamp", "no_speech_threshold"),
)
_RUNNER_TO_0_18 = _RUNNER | dict.fromkeys(
    _NEED_A_PROCESSOR,
    unavailable("That takes a logits post-processor, which releases before 0.19 never install."),
)
_IN_TEXT_PREFIX = SettingSupport(Route.ARGUMENT, "Change the `TEXT_PREFIX` that the client sends.")
_IN_MODEL_PY = in_host_code(
    "Triton's model forwards no option, so edit whisper_bls/1/model.py and restart the server."
)
_ZERO_PAD = SettingSupport(
    Route.HOST,
    "The model's `zero_pad` chooses between padding the mel and no padding. Padding the waveform "
    "takes an edit to its model.py.",
    "zero_pad",
)
_TRITON = {
    **dict.fromkeys(_RUNNER, _IN_MODEL_PY),
    **_EVERYWHERE,
    **dict.fromkeys(
        ("language", "task", "without_timestamps", "always_task_tokens", "decoder_prompt"),
        _IN_TEXT_PREFIX,
    ),
    **{name: _RUNNER[name] for name in ("initial_prompt", "hotwords", "prefix")},
    **dict.fromkeys(
        _NEED_A_PROCESSOR,
        unavailable("That takes a logits post-processor, and Triton's model has none."),
    ),
    "padding": _ZERO_PAD,
}
# The PyTorch backend's sampler gained these after it gained Whisper, in these pull requests.
LATE_IN_PYTORCH = {
    **dict.fromkeys(
        ("repetition_penalty", "presence_penalty", "frequency_penalty"),
        (
            "The PyTorch backend ignores the penalties unless it has NVIDIA/TensorRT-LLM#16485, "
            "and refuses them with beams unless it has #17189."
        ),
    ),
    "no_repeat_ngram_size": (
        "The PyTorch backend has the n-gram ban only if it has NVIDIA/TensorRT-LLM#16594."
    ),
    "length_penalty": (
        "The PyTorch backend has the length penalty only if it has NVIDIA/TensorRT-LLM#16620."
    ),
}
_PYTORCH = _EVERYWHERE | {
    **{name: _RUNNER[name] for name in ("language", "task", "without_timestamps", "prefix")},
    "decoder_prompt": argument("prompt"),
    "padding": unavailable("It always pads the waveform."),
    **dict.fromkeys(
        ("initial_prompt", "hotwords", "condition_on_previous_text"),
        unavailable("Nothing may come before `<|startoftranscript|>` in its prompt."),
    ),
    **dict.fromkeys(
        ("suppress_tokens", "suppress_blank"),
        unavailable("Its suppression is built in, with no known way to change it."),
    ),
    **{name: argument(name, catch) for name, catch in LATE_IN_PYTORCH.items()},
    **{name: argument(name) for name in ("top_k", "seed")},
    "beam_size": argument(
        "best_of", "Beams need `use_beam_search=True`, and an `LLM` made with `max_beam_width`."
    ),
    "max_new_tokens": argument("max_tokens"),
    "temperature": in_host_code("Call the engine once for each temperature."),
    "compression_ratio_threshold": _RUNNER["compression_ratio_threshold"],
}
_PYTORCH_LIMITS = (
    Limit(
        "language",
        "The PyTorch backend detects no language. Give one.",
        lambda s: s.applies("language_detection_segments"),
    ),
    Limit(
        "temperature",
        "Every request has the beam width that the `LLM` was made with, so none can sample. Set "
        "beam_size=1 or temperature=0.",
        lambda s: s.beam_size > 1 and any(s.temperature),
    ),
    Limit(
        "decoder_prompt",
        "The prompt must begin with `<|startoftranscript|>`.",
        lambda s: s.decoder_prompt and not s.decoder_prompt.startswith("<|startoftranscript|>"),
    ),
)

_RUN_PY = "examples/models/core/whisper/run.py at 1.3.0rc5"
_FILE = Profile(
    "NVIDIA's example with --input_file: the mel is padded, and cut at 30 s",
    _RUN_PY,
    _EXAMPLE,
    _RUNNER,
    _RUNNER_LIMITS,
)
_DATASET = Profile(
    "NVIDIA's example on a dataset: the waveform is padded",
    _RUN_PY,
    _EXAMPLE.replace(padding="waveform"),
    _RUNNER,
    _RUNNER_LIMITS,
    longest_seconds=30,
)
_BLS = Profile(
    "Triton's whisper_bls: 50 tokens, and a tokenizer with 100 languages for every model",
    "triton_backend/all_models/whisper/whisper_bls/1/model.py at commit 7d5c445",
    _EXAMPLE.replace(max_new_tokens=50, vocabulary="large-v3"),
    _TRITON,
    _RUNNER_LIMITS,
    longest_seconds=30,
)
# What a profile becomes on a runner that turns out to install no logits post-processor.
WITHOUT_PROCESSORS = {name: f"{name}-0.18" for name in ("example-file", "example-dataset")}


def _up_to_0_18(profile: Profile) -> Profile:
    return replace(
        profile,
        summary="The same on releases up to 0.18, which install no logits post-processor",
        source="tensorrt_llm/runtime/model_runner_cpp.py at 0.17.0",
        support=_RUNNER_TO_0_18,
    )


PROFILES = {
    "example-file": _FILE,
    "example-file-0.18": _up_to_0_18(_FILE),
    "example-dataset": _DATASET,
    "example-dataset-0.18": _up_to_0_18(_DATASET),
    "whisperlive": Profile(
        "WhisperLive, on 0.18.2: the waveform is padded or cut to 30 s, and the cap is 96 "
        "whatever its max_new_tokens says",
        "collabora/WhisperLive, transcriber_tensorrt.py at commit bde730b",
        _DATASET.settings,
        _RUNNER_TO_0_18,
        _RUNNER_LIMITS,
    ),
    "sherpa": Profile(
        "sherpa's Triton model: the mel is padded, and the prompt is Korean unless one is sent",
        "k2-fsa/sherpa, triton/whisper at commit 9815f6b",
        _EXAMPLE.replace(language="ko"),
        _RUNNER_TO_0_18 | {"padding": _ZERO_PAD},
        _RUNNER_LIMITS,
        longest_seconds=30,
    ),
    "triton": _BLS,
    "triton-client": replace(
        _BLS,
        summary="The same behind NVIDIA's client, which pads the waveform to the next 10 s",
        source="tensorrtllm_backend, tools/whisper/client.py at v0.18.1",
        settings=_BLS.settings.replace(pad_waveform_to=10),
        longest_seconds=30 - 1 / 16_000,  # it pads a full 30 s to 40
    ),
    "pytorch": Profile(
        "The PyTorch backend: the waveform is padded, and suppression is built in",
        "tensorrt_llm/_torch/models/modeling_whisper.py at commit 01ac4b4",
        _EXAMPLE.replace(
            padding="waveform",
            suppress_tokens=[-1],
            suppress_blank=True,
            max_new_tokens=444,
            always_task_tokens=False,
        ),
        _PYTORCH,
        _PYTORCH_LIMITS,
        longest_seconds=30,
        lowers_cap=True,
    ),
}


@dataclass(frozen=True)
class Recipe:
    """How a deployment's own instructions build the decoder, and the most clips that it batches."""

    room: PromptRoom | None
    batch: int
    sequence: int = 114
    beams: int = 4
    int8: bool = False


RECIPES = {
    **{name: Recipe(PromptRoom(14, 8), 8, int8=True) for name in PROFILES if "example" in name},
    **dict.fromkeys(("sherpa", "triton", "triton-client"), Recipe(PromptRoom(14, 64), 64)),
    "whisperlive": Recipe(PromptRoom(32, 4), 1, sequence=225),
}
