"""The ways in which TensorRT-LLM runs Whisper, read from its source. None was run here."""

from dataclasses import dataclass, replace

from workbench.backends.base import Profile, Route, SettingSupport, argument
from workbench.checkpoints.description import PromptRoom
from workbench.settings import Settings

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


def _host(how: str) -> SettingSupport:
    return SettingSupport(Route.HOST, how)


def _none(why: str) -> SettingSupport:
    return SettingSupport(Route.NONE, why)


_PROMPT = "write it into the prompt"
_CONTEXT = (
    "put its tokens after `<|startofprev|>`; they count toward penalties, `max_seq_len` and "
    "`max_input_len`, 14 in NVIDIA's recipe"
)
_CUT = _host("cut the audio before feature extraction")
_DETECT = _host("an extra one-token request that picks among the language ids")
_EVERYWHERE = {
    "patience": _none("the pool of finished beams always holds `num_beams`"),
    "word_timestamps": _none("stock engines return no cross-attention weights"),
    "hallucination_silence_threshold": _none("it needs word timestamps"),
    "compute_type": _none("precision is fixed when the engine is built"),
    **dict.fromkeys(("chunking", "chunk_length", "clip_timestamps"), _CUT),
    **dict.fromkeys(("vad_filter", "vad_parameters"), _host("filter before feature extraction")),
}
_RUNNER = _EVERYWHERE | {
    "padding": SettingSupport(
        Route.HOST, "pad the waveform, the mel or neither before `generate`", "padding_strategy"
    ),
    "pad_waveform_to": _host("pad the waveform before feature extraction"),
    "vocabulary": _host("build the tokenizer with the model's own number of languages"),
    **dict.fromkeys(("language", "task"), SettingSupport(Route.ARGUMENT, _PROMPT)),
    "without_timestamps": SettingSupport(
        Route.ARGUMENT, f"{_PROMPT}; leaving it out enforces nothing"
    ),
    "always_task_tokens": SettingSupport(
        Route.ARGUMENT, "the prompt has the two tokens or leaves them out"
    ),
    "decoder_prompt": argument("text_prefix"),
    "initial_prompt": _host(_CONTEXT),
    "hotwords": _host(_CONTEXT),
    "prefix": _host("append its tokens to the prompt"),
    "multilingual": _DETECT,
    "language_detection_threshold": _DETECT,
    "language_detection_segments": _DETECT,
    "suppress_tokens": SettingSupport(
        Route.BAD_WORDS, "`bad_words_list`, one word an id, for every request", "bad_words_list"
    ),
    "suppress_blank": SettingSupport(
        Route.PROCESSOR, "mask space and end-of-text at the first step; from release 0.19"
    ),
    "repetition_penalty": argument("repetition_penalty", "counts prompt tokens"),
    "presence_penalty": argument("presence_penalty", "counts prompt tokens"),
    "frequency_penalty": argument("frequency_penalty", "counts prompt tokens"),
    "no_repeat_ngram_size": argument("no_repeat_ngram_size", "omit it for off: 0 is rejected"),
    "timestamp_rules": SettingSupport(
        Route.PROCESSOR, "greedy only: beams hand it a wrong history; from release 0.19"
    ),
    "max_initial_timestamp": SettingSupport(Route.PROCESSOR, "part of the timestamp rules"),
    "beam_size": argument("num_beams", "at most the engine's `max_beam_width`, 4 in the recipe"),
    "length_penalty": argument("length_penalty", "beams only, and 0 by default"),
    "best_of": SettingSupport(
        Route.HOST, "`num_return_sequences`, then rank on the host", "num_return_sequences"
    ),
    "top_k": argument("top_k", "at most 1024; for the whole vocabulary pass `top_p=1.0`"),
    "seed": argument("random_seed", "`seed` is dropped silently"),
    "max_new_tokens": argument(
        "max_new_tokens", "with the prompt, at most the engine's `max_seq_len`, 114 in the recipe"
    ),
    "temperature": _host("one call a rung, with `top_p=1.0`; temperature alone never samples"),
    "compression_ratio_threshold": _host("compute it on the decoded text"),
    "log_prob_threshold": _host("from `cum_log_probs`; `log_probs` is all 0 under greedy"),
    "no_speech_threshold": _host("an extra request whose prompt ends at start-of-transcript"),
    "condition_on_previous_text": _host("a window loop, on an engine built for long prompts"),
    "prompt_reset_on_temperature": _host("part of the window loop"),
}
# The no-speech probability is read from a row of logits, which only a processor is handed.
_NEED_A_PROCESSOR = (
    *("suppress_blank", "timestamp_rules", "max_initial_timestamp", "no_speech_threshold"),
)
_RUNNER_TO_0_18 = _RUNNER | dict.fromkeys(
    _NEED_A_PROCESSOR,
    _none("it takes a logits post-processor, and releases before 0.19 install none for Whisper"),
)
_IN_TEXT_PREFIX = ("language", "task", "without_timestamps", "always_task_tokens", "decoder_prompt")
_TRITON = (
    {
        name: support
        if name in (*_IN_TEXT_PREFIX, *_EVERYWHERE)
        else _host(f"edit `model.py`, which forwards no option; on the runner: {support.how}")
        for name, support in _RUNNER.items()
    }
    | dict.fromkeys(
        _NEED_A_PROCESSOR, _none("it takes a logits post-processor, and Triton's model has none")
    )
    | {"padding": argument("zero_pad", "false pads the mel and true pads nothing")}
    | {"pad_waveform_to": _host("the client pads the waveform before it sends it")}
)
_GENERIC = "a generic `SamplingParams` option, not confirmed for Whisper"
_PYTORCH = _EVERYWHERE | {
    **{name: _RUNNER[name] for name in ("language", "task", "without_timestamps", "prefix")},
    "decoder_prompt": argument("prompt", "must begin with `<|startoftranscript|>`"),
    "padding": _none("it takes the waveform and pads that"),
    **dict.fromkeys(
        ("initial_prompt", "hotwords", "condition_on_previous_text"),
        _none("the prompt must begin with `<|startoftranscript|>`"),
    ),
    **dict.fromkeys(
        ("suppress_tokens", "suppress_blank"), _none("built in, with no known way to turn it off")
    ),
    **{
        name: argument(name, _GENERIC)
        for name in ("repetition_penalty", "presence_penalty", "frequency_penalty", "top_k", "seed")
    },
    "beam_size": argument("best_of", "with `use_beam_search=True` and `max_beam_width`"),
    "length_penalty": argument("length_penalty", _GENERIC),
    "max_new_tokens": argument("max_tokens", "capped at 448 minus the prompt"),
    "temperature": _host("one call a rung"),
    "compression_ratio_threshold": _RUNNER["compression_ratio_threshold"],
}

_RUN_PY = "examples/models/core/whisper/run.py at 1.3.0rc5"
_FILE = Profile(
    "NVIDIA's example with --input_file: the mel is padded, and cut at 30 s",
    _RUN_PY,
    _EXAMPLE,
    _RUNNER,
)
_DATASET = Profile(
    "NVIDIA's example on a dataset: the waveform is padded",
    _RUN_PY,
    _EXAMPLE.replace(padding="waveform"),
    _RUNNER,
    longest_seconds=30,
)
_BLS = Profile(
    "Triton's whisper_bls: 50 tokens, and a tokenizer with 100 languages for every model",
    "triton_backend/all_models/whisper/whisper_bls/1/model.py at commit 7d5c445",
    _EXAMPLE.replace(max_new_tokens=50, vocabulary="large-v3"),
    _TRITON,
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
    ),
    "sherpa": Profile(
        "sherpa's Triton model: the mel is padded, and the prompt is Korean unless one is sent",
        "k2-fsa/sherpa, triton/whisper at commit 9815f6b",
        _EXAMPLE.replace(language="ko"),
        _RUNNER_TO_0_18 | {"padding": _TRITON["padding"]},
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
        longest_seconds=30,
        lowers_cap=True,
    ),
}


@dataclass(frozen=True)
class Recipe:
    """How a deployment's own instructions build the decoder, and the most clips that it batches."""

    room: PromptRoom
    batch: int
    sequence: int = 114
    beams: int = 4
    int8: bool = False


RECIPES = {
    **{name: Recipe(PromptRoom(14, 8), 8, int8=True) for name in PROFILES if "example" in name},
    **dict.fromkeys(("sherpa", "triton", "triton-client"), Recipe(PromptRoom(14, 64), 64)),
    "whisperlive": Recipe(PromptRoom(32, 4), 1, sequence=225),
}
