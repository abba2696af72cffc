"""Settings as members of whisper_full_params, to run or to print."""

from __future__ import annotations

from typing import Any

from workbench.backends.base import Change, item
from workbench.decoding.fallback import even_step
from workbench.plugins.whisper_cpp.profiles import PROFILES, spelled
from workbench.settings import Settings

# Fields that a server up to 1.8.4 passes over in silence, and its flag for each, if it has one.
_LATE_FIELDS = {"carry_initial_prompt": None, "no_speech_thold": "--no-speech-thold"}
_NEVER = 1000.0  # a threshold that nothing reaches


def members(settings: Settings) -> dict[str, Any]:
    def threshold(value: float | None, off: float) -> float:
        return off if value is None else value

    start, end = (*settings.clip_timestamps, 0.0, 0.0)[:2]
    context = settings.max_context if settings.condition_on_previous_text else 0
    return {
        "language": settings.language or "auto",
        "translate": settings.task == "translate",
        "no_timestamps": settings.without_timestamps,
        "initial_prompt": settings.initial_prompt,
        "carry_initial_prompt": settings.carry_initial_prompt,
        "n_max_text_ctx": context,
        "audio_ctx": settings.audio_ctx,
        "flash_attn": settings.attends_to_padding,
        "suppress_nst": -1 in settings.suppress_tokens,
        "suppress_blank": settings.suppress_blank,
        "max_initial_ts": settings.max_initial_timestamp,
        "beam_size": settings.beam_size,
        "best_of": settings.best_of,
        "temperature": settings.temperature[0],
        "temperature_inc": even_step(settings.temperature),
        "entropy_thold": threshold(settings.entropy_threshold, -1.0),
        "logprob_thold": threshold(settings.log_prob_threshold, -_NEVER),
        "no_speech_thold": threshold(settings.no_speech_threshold, 1.0),
        "offset_ms": 10 * round(100 * start),
        "duration_ms": 10 * (round(100 * end) - round(100 * start)) if end else 0,
        "vad": settings.vad_filter and not settings.clip_timestamps,
    }


def _unlike(settings: Settings, other: Settings) -> dict[str, Any]:
    theirs = members(other)
    return {name: value for name, value in members(settings).items() if value != theirs[name]}


def snippet(change: Change) -> str:
    """Expects `model_path` and `audio_path`, or `server`. Users' text goes in through `repr`."""
    given = _unlike(change.after, PROFILES[change.profile].settings)
    fix = _unlike(change.after, change.before)
    if isinstance(ids := given.get("initial_prompt"), tuple):
        given["initial_prompt"] = change.vocabulary.decode(ids)
    lines = []
    if dropped := [str(spelled(name, change.profile)) for name in fix if name not in given]:
        lines.append(f"# The fix: leave {', '.join(dropped)} at the default.")
    if given.get("vad"):
        lines.append("# vad_path is a Silero model, from models/download-vad-model.sh.")
    write = {"library": _library, "cli": _command, "server": _request}[change.profile]
    opening, written, closing = write(given, change.after)
    marked = [item(text, name in fix) for name, text in written.items()]
    return "\n".join([*lines, *opening, *marked, *closing])


_Parts = tuple[list[str], dict[str, str], list[str]]


def _library(given: dict[str, Any], settings: Settings) -> _Parts:
    written = {name: f"{name}={value!r}" for name, value in given.items()}
    beams = settings.beam_size > 1
    loading = ", params_sampling_strategy=1" if beams else ""
    if written.pop("flash_attn", None):
        loading += ", context_params={'flash_attn': False}"
    if beams:
        written["beam_size"] = f"beam_search={{'beam_size': {settings.beam_size}, 'patience': -1}}"
    if beams or "best_of" in given:  # with beams, the library's own default is 1
        written["best_of"] = f"greedy={{'best_of': {settings.best_of}}}"
    if given.get("vad"):
        written["vad_model_path"] = "vad_model_path=vad_path"
    opening = [
        "from pywhispercpp.model import Model",
        "",
        f"model = Model(model_path{loading})",
        "segments = model.transcribe(",
        "    audio_path,",
    ]
    return opening, written, [")"]


def _command(given: dict[str, Any], settings: Settings) -> _Parts:
    written = {
        name: repr(spelled(name, "cli")) + ("" if isinstance(value, bool) else f", {str(value)!r}")
        for name, value in given.items()
    }
    if given.get("vad"):
        written["vad_model_path"] = "'--vad-model', vad_path"
    call = "subprocess.run(['whisper-cli', '-m', model_path, '-f', audio_path, *flags], check=True)"
    return ["import subprocess", "", "flags = ["], written, ["]", call]


def _request(given: dict[str, Any], settings: Settings) -> _Parts:
    written = {
        name: f"{spelled(name, 'server')!r}: {'true' if value is True else str(value)!r}"
        for name, value in given.items()
    }
    restart = ["# Start the server with --vad-model vad_path."] if given.get("vad") else []
    if written.pop("flash_attn", None):
        restart.append("# Start the server with --no-flash-attn.")
    for name, flag in _LATE_FIELDS.items():
        if name in given:
            otherwise = f" Start an earlier one with {flag} {given[name]}." if flag else ""
            restart.append(f"# {name} is a field from whisper-server 1.8.5.{otherwise}")
    call = [
        "    'no_context': 'true',  # up to 1.8.2, the last request's text would be the prompt",
        "    'max_len': '10000',  # from 1.8.4, lines would be cut at 60 bytes, inside words too",
        "}",
        "with open(audio_path, 'rb') as audio:",
        "    url = server + '/inference'",
        "    answer = httpx.post(url, data=fields, files={'file': audio}, timeout=600).json()",
    ]
    return [*restart, "import httpx", "", "fields = {"], written, call
