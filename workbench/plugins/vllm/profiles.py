"""The ways in which vLLM runs Whisper. 0.32 was run on a CPU; the others were read."""

from workbench.backends.base import Profile, Route, SettingSupport, argument
from workbench.settings import Settings

_OFFLINE = Settings(
    padding="waveform",
    max_new_tokens=448,
    total_tokens=448,
    chunking="none",
    history_includes_prompt=True,
    beam_length_counts_eot=True,
    beam_runs_to_cap=True,
    prefix_is_output=False,
    keep_unclosed_text=True,
)
_SERVER = _OFFLINE.replace(
    chunking="silence",
    silence_search=1,
    resume_skipped_speech=False,
    keep_unclosed_text=False,
    always_task_tokens=True,
    forces_first_timestamp=True,
    max_initial_timestamp=0,  # what the forced <|0.00|> amounts to under timestamp rules
    closed_segments_only=True,
    context_opening="<|startofprev|> ",
)
UP_TO_0_32 = {
    # <|prev|> is no token, so it is spelled out; and vLLM then puts start-of-transcript before it.
    "context_opening": "<|startoftranscript|><|prev|>",
    "beam_length_counts_eot": False,
    "beam_length_counts_prompt": True,
}

# Request fields that a server answers with 200, and that do nothing.
IGNORED = {
    "hotwords": "put the words in initial_prompt",
    "logit_bias": "suppress_tokens forbids tokens, through the logits processor",
    "logprobs": "per-step numbers come from the replay",
    "max_tokens": "the cap is max_new_tokens",
    "to_language": "Whisper translates only into English, with task=translate",
}
# Beam search sends each step as a new request, with the beam as its prompt and none of these.
LOST_UNDER_BEAMS = (
    *("timestamp_rules", "suppress_tokens"),
    *("repetition_penalty", "presence_penalty", "frequency_penalty"),
)


def lost_under_beams(settings: Settings) -> list[str]:
    return [
        name
        for name in LOST_UNDER_BEAMS
        if settings.beam_size > 1
        and settings.applies(name)
        and getattr(settings, name) != getattr(Settings, name)
    ]


def _host(how: str, *names: str) -> dict[str, SettingSupport]:
    return dict.fromkeys(names, SettingSupport(Route.HOST, how))


_PROCESSOR = SettingSupport(
    Route.PROCESSOR, "register timestamp_rules.py at start-up; a server restarts"
)
_EVERYWHERE = {
    "repetition_penalty": argument("repetition_penalty", "counts prompt tokens"),
    **{name: argument(name) for name in ("presence_penalty", "frequency_penalty")},
    **{name: argument(name) for name in ("top_k", "seed")},
    "length_penalty": argument("length_penalty", "beams only"),
    "temperature": argument("temperature", "one request a rung: vLLM has no fallback of its own"),
    "timestamp_rules": _PROCESSOR,
    "suppress_tokens": _PROCESSOR,
    "padding": SettingSupport(Route.NONE, "it takes the waveform and pads that"),
    "compute_type": SettingSupport(Route.NONE, "`dtype` fixes it at start-up"),
    **_host("compute it on the returned text", "compression_ratio_threshold"),
    **_host(
        "cut the audio, and send one window a request",
        *("chunking", "chunk_length", "chunk_overlap", "silence_search", "resume_skipped_speech"),
        *("clip_timestamps", "vad_filter", "vad_parameters"),
    ),
    **_host(
        "send the text so far as each window's prompt",
        *("condition_on_previous_text", "prompt_reset_on_temperature"),
    ),
}
_SERVED = _EVERYWHERE | {
    "language": argument("language"),
    "task": SettingSupport(Route.ARGUMENT, "the endpoint `/v1/audio/translations`"),
    "without_timestamps": argument("response_format", "`verbose_json` asks for timestamps"),
    "initial_prompt": argument("prompt", "every chunk gets it"),
    "beam_size": argument("n", "with `use_beam_search`; at most 10; penalties are dropped"),
    "max_new_tokens": argument("max_completion_tokens"),
    "hotwords": SettingSupport(Route.NONE, "accepted, and ignored"),
    "decoder_prompt": SettingSupport(
        Route.NONE, "the server builds the prompt; see the profile offline"
    ),
    "max_initial_timestamp": SettingSupport(Route.NONE, "the server forces <|0.00|>"),
    **_host("leave `language` out of every request", "multilingual"),
    **_host("from the `avg_logprob` of `verbose_json`'s segments", "log_prob_threshold"),
}
_IN_PROMPT = ("language", "task", "without_timestamps", "initial_prompt", "hotwords", "prefix")
_IN_PROCESS = _EVERYWHERE | {
    **dict.fromkeys(_IN_PROMPT, SettingSupport(Route.ARGUMENT, "write it into `decoder_prompt`")),
    "decoder_prompt": argument("decoder_prompt"),
    "beam_size": argument("beam_width", "through `LLM.beam_search`"),
    "max_new_tokens": argument("max_tokens", "16 unless it is given"),
    "max_initial_timestamp": _PROCESSOR,
    **_host("from `cumulative_logprob`", "log_prob_threshold"),
}

# The fields of OpenAI's own API (openai-python, types/audio), and what the host can do with them.
_ANY_SERVER = {
    name: support
    for name, support in _SERVED.items()
    if support.route is Route.HOST or name in ("language", "task", "without_timestamps")
} | {
    "initial_prompt": argument("prompt"),
    "temperature": argument("temperature", "the server may add a fallback of its own"),
    **_host("from the replay", "log_prob_threshold"),
}
OTHER_SERVER = "openai-compatible"

_SOURCE = "entrypoints/speech_to_text/base/serving.py and model_executor/models/whisper.py"
PROFILES = {
    "0.35": Profile(
        "The server, /v1/audio/transcriptions",
        f"{_SOURCE} at 0.35.0",
        _SERVER,
        _SERVED,
        lowers_cap=True,
    ),
    "0.32": Profile(
        "The server, whose `prompt` field opens with a misspelt token",
        f"{_SOURCE} at 0.32.0",
        _SERVER.replace(**UP_TO_0_32),
        _SERVED,
        lowers_cap=True,
    ),
    "offline": Profile(
        "LLM.generate on one window, with a decoder prompt of your own",
        "model_executor/models/whisper.py and sampling_params.py at 0.35.0",
        _OFFLINE,
        _IN_PROCESS,
        lowers_cap=True,
    ),
    OTHER_SERVER: Profile(
        "Any other server with OpenAI's audio API. Its own rules are unknown, and none is assumed",
        "openai-python, types/audio/transcription_create_params.py",
        _SERVER.replace(
            always_task_tokens=False,
            forces_first_timestamp=False,
            max_initial_timestamp=1,
            closed_segments_only=False,
        ),
        _ANY_SERVER,
        rules_known=False,
        lowers_cap=True,
    ),
}
