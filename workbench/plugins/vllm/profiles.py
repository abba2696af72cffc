"""The ways in which vLLM runs Whisper. 0.32 was run on a CPU; the others were read."""

from workbench.backends.base import (
    IGNORES_IT,
    Limit,
    Profile,
    Route,
    SettingSupport,
    argument,
    in_host_code,
    unavailable,
)
from workbench.settings import Settings

PENALTIES = ("repetition_penalty", "presence_penalty", "frequency_penalty")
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
    "hotwords": "Put the words in initial_prompt.",
    "logit_bias": "To forbid tokens, use suppress_tokens with the logits processor.",
    "logprobs": "The numbers for each step come from the replay.",
    "max_tokens": "The cap is max_new_tokens.",
    "to_language": "Whisper translates only into English, with task=translate.",
}


def _lost_under_beams(name: str) -> Limit:
    """Beam search sends each step as a new request, with the beam as its prompt and no options."""
    return Limit(
        name,
        "It needs beam_size=1, because vLLM's beam search leaves it out.",
        lambda s: (
            s.beam_size > 1 and s.applies(name) and getattr(s, name) != getattr(Settings, name)
        ),
    )


_LIMITS = tuple(map(_lost_under_beams, ("timestamp_rules", "suppress_tokens", *PENALTIES)))


def _host(how: str, *names: str) -> dict[str, SettingSupport]:
    return dict.fromkeys(names, in_host_code(how))


_PROCESSOR = SettingSupport(
    Route.PROCESSOR, "Start vLLM with the logits processor in `timestamp_rules.py`."
)
_EVERYWHERE = {
    "repetition_penalty": argument(
        "repetition_penalty", "vLLM also penalises the tokens of the prompt."
    ),
    **{name: argument(name) for name in ("presence_penalty", "frequency_penalty")},
    **{name: argument(name) for name in ("top_k", "seed")},
    "length_penalty": argument("length_penalty", "The length penalty acts only on beams."),
    "temperature": argument(
        "temperature", "vLLM never retries, so each temperature takes a request of its own."
    ),
    "timestamp_rules": _PROCESSOR,
    "suppress_tokens": _PROCESSOR,
    "padding": unavailable("It always pads the waveform."),
    "compute_type": unavailable("`dtype` fixes the precision when vLLM starts."),
    **_host("Compute the compression ratio of the text.", "compression_ratio_threshold"),
    **_host(
        "Cut the audio yourself, and send one request for each window.",
        *("chunking", "chunk_length", "chunk_overlap", "silence_search", "resume_skipped_speech"),
        *("clip_timestamps", "vad_filter", "vad_parameters"),
    ),
    **_host(
        "Send the text so far as each window's prompt.",
        *("condition_on_previous_text", "prompt_reset_on_temperature"),
    ),
}
_SERVED = _EVERYWHERE | {
    "language": argument("language"),
    "task": SettingSupport(Route.ARGUMENT, "To translate, post to `/v1/audio/translations`."),
    "without_timestamps": argument("response_format", "`verbose_json` asks for timestamps."),
    "initial_prompt": argument("prompt", "Every chunk of the recording gets the prompt."),
    "beam_size": argument("n", "Beams also need `use_beam_search`. There can be 10 at most."),
    "max_new_tokens": argument("max_completion_tokens"),
    "hotwords": IGNORES_IT,
    "decoder_prompt": unavailable("The server builds the prompt. The profile offline takes yours."),
    "max_initial_timestamp": unavailable("The server always begins with `<|0.00|>`."),
    **_host("Send one request for each window, with no `language`.", "multilingual"),
    **_host("Read the score from `avg_logprob` in `verbose_json`.", "log_prob_threshold"),
}
_IN_PROMPT = ("language", "task", "without_timestamps", "initial_prompt", "hotwords", "prefix")
_IN_PROCESS = _EVERYWHERE | {
    **{
        name: SettingSupport(Route.ARGUMENT, f"`{name}` is set by the tokens of `decoder_prompt`.")
        for name in _IN_PROMPT
    },
    "decoder_prompt": argument("decoder_prompt"),
    "beam_size": argument("beam_width", "Beams take a call of `LLM.beam_search`."),
    "max_new_tokens": argument("max_tokens", "Without it, vLLM stops after 16 tokens."),
    "max_initial_timestamp": _PROCESSOR,
    **_host("Read the score from `cumulative_logprob`.", "log_prob_threshold"),
}

# The fields of OpenAI's own API (openai-python, types/audio), and what the host can do with them.
_ANY_SERVER = {
    name: support
    for name, support in _SERVED.items()
    if support.route is Route.HOST or name in ("language", "task", "without_timestamps")
} | {
    "initial_prompt": argument("prompt"),
    "temperature": argument("temperature", "The server may also retry by itself."),
    **_host("Score the text with a local copy of the model.", "log_prob_threshold"),
}
OTHER_SERVER = "openai-compatible"

_SOURCE = "entrypoints/speech_to_text/base/serving.py and model_executor/models/whisper.py"
PROFILES = {
    "0.35": Profile(
        "The server, /v1/audio/transcriptions",
        f"{_SOURCE} at 0.35.0",
        _SERVER,
        _SERVED,
        _LIMITS,
        lowers_cap=True,
    ),
    "0.32": Profile(
        "The server, whose `prompt` field opens with a misspelt token",
        f"{_SOURCE} at 0.32.0",
        _SERVER.replace(**UP_TO_0_32),
        _SERVED,
        _LIMITS,
        lowers_cap=True,
    ),
    "offline": Profile(
        "LLM.generate on one window, with a decoder prompt of your own",
        "model_executor/models/whisper.py and sampling_params.py at 0.35.0",
        _OFFLINE,
        _IN_PROCESS,
        _LIMITS,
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
