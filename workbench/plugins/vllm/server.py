"""One server: what it is, what it can do, and its answer for one window."""

from __future__ import annotations

import json
import re
import warnings
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from workbench.audio import RATE, wav_bytes
from workbench.backends import stopwatch
from workbench.backends.base import Job
from workbench.decoding.request import Decoded, Request
from workbench.errors import EngineError, InputError
from workbench.languages import NAMES
from workbench.plugins.vllm import protocol
from workbench.plugins.vllm.client import Client, ErrorStatus
from workbench.plugins.vllm.profiles import OTHER_SERVER, PROFILES, UP_TO_0_32
from workbench.settings import DECLARATIONS, Settings
from workbench.vocabulary import OFFICIAL

UNKNOWN_STOP = "unknown"
_NO_TOKENS = "tuple index out of range"  # vLLM's words for an empty verbose_json, seen on 0.32


class Server:
    """`profile` and `settings` are the job's, less what this server turns out to ignore."""

    def __init__(self, client: Client, job: Job) -> None:
        self.client, self.vocabulary, self.notes = client, job.checkpoint.vocabulary, list[str]()
        self.one_route = client.root.endswith(protocol.WHISPER_CPP_ROUTE)
        listed = None if self.one_route else client.about("/v1/models").get("data")
        cards = [c for c in listed if isinstance(c, dict)] if isinstance(listed, list) else []
        self.model = job.options.get("served_model") or _whisper_among(cards, job)
        stated = None if self.one_route else client.about("/version").get("version")
        version = re.match(r"(\d+)\.(\d+)[\w.+]*", str(stated))
        # Other servers have a /version too, so that counts only where no model is listed.
        says_so = any(card.get("owned_by") == "vllm" for card in cards) if cards else bool(version)
        self.is_vllm = job.options.get("is_vllm", says_so) and job.profile != OTHER_SERVER
        self.profile, self.settings = job.profile, job.settings
        if self.is_vllm:
            self._meet_vllm(version)
        else:
            self._meet_another(job)

    def _meet_vllm(self, version: re.Match[str] | None) -> None:
        title = f"vLLM {version[0] if version else 'of an unknown version'}"
        if version and (int(version[1]), int(version[2])) <= (0, 32):
            self.settings = self.settings.replace(**UP_TO_0_32)
            if self.settings.applies("context_opening"):
                self._warn(f"{title} garbles a prompt: it writes <|prev|> before it.")
        if not self._has_processor():
            self._drop_processor_settings()
        self.notes.append(f"Served as {self.client.quoted(self.model)}, by {title}.")

    def _meet_another(self, job: Job) -> None:
        self.profile, layout = OTHER_SERVER, self.vocabulary.layout
        self.notes.append(
            f"Served as {self.client.quoted(self.model)}, by a server that does not say that it is "
            "vLLM. Its own padding, search, suppression and retries are unknown, whatever the "
            "settings show."
        )
        asked = {name: getattr(job.settings, name) for name in job.options if name in DECLARATIONS}
        unsent = [name for name in asked if name not in PROFILES[OTHER_SERVER].support]
        kept = {name: value for name, value in asked.items() if name not in unsent}
        self.settings = job.backend.resolve(kept, OTHER_SERVER, layout)
        if lost := [name for name in unsent if asked[name] != getattr(self.settings, name)]:
            self._warn(
                f"OpenAI's API has no field for {', '.join(lost)}, so this run leaves that out. If "
                "the server is vLLM behind a proxy, set is_vllm=true."
            )
        if self.one_route and self.settings.task == "translate":
            raise InputError("whisper.cpp's server has no route for translations.")

    def _warn(self, message: str) -> None:
        self.notes.append(message)
        warnings.warn(message, stacklevel=2)

    def _has_processor(self) -> bool:
        """Arguments that no processor reads are accepted, so ask with one that ours refuses."""
        if not (self.settings.timestamp_rules or self.settings.suppress_tokens):
            return False
        probe = {"language": "en", "max_completion_tokens": 1}
        probe["vllm_xargs"] = json.dumps({"timestamp_rules": "probe"})
        try:
            self._post(probe, np.zeros(RATE // 10, np.float32))
        except ErrorStatus as error:
            if not error.is_refusal:
                raise
            return "timestamp_rules" in error.complaint  # only ours knows this argument's name
        return False

    def _drop_processor_settings(self) -> None:
        names = [n for n in ("timestamp_rules", "suppress_tokens") if getattr(self.settings, n)]
        if names:
            self._warn(
                f"The server accepts {' and '.join(names)} and ignores it, so this run leaves that "
                "out. Restart the server with the logits processor in "
                "workbench/standalone/timestamp_rules.py."
            )
            self.settings = self.settings.replace(**{n: getattr(Settings, n) for n in names})

    def _post(self, fields: Mapping[str, Any], samples: np.ndarray) -> Mapping[str, Any]:
        path = "" if self.one_route else protocol.endpoint(self.settings)
        try:
            return self.client.post(path, {"model": self.model, **fields}, wav_bytes(samples))
        except ErrorStatus as error:
            if self.settings.task == "translate" and error.status == 404:
                message = f"{error} Not every server has a route for translations."
                raise ErrorStatus(message, error.status, error.complaint) from None
            wrote_nothing = error.status == 500 and error.complaint.startswith(_NO_TOKENS)
            if not (wrote_nothing and fields.get("response_format") == "verbose_json"):
                raise
        note = "vLLM answered 500, as it does when it writes nothing. That is taken as no text."
        if note not in self.notes:
            self._warn(note)
        return {"text": "", "segments": []}

    def language(self, samples: np.ndarray) -> str | None:
        """Only `verbose_json` says which language the server detected."""
        if self.settings.task == "translate" and not self.is_vllm:  # it would name the output's
            return None
        fields = {"response_format": "verbose_json"}
        if self.one_route:  # whisper-server would take the speech for English, and echo that
            fields["language"] = "auto"
        try:
            answer = self._post(fields, samples)
        except ErrorStatus as error:
            if not error.is_refusal:
                raise
            return None
        said = (
            str(answer.get("detected_language") or answer.get("language")).lower().replace(" ", "_")
        )
        return next((code for code, name in NAMES.items() if said in (code, name)), None)

    def decode(self, request: Request, samples: np.ndarray) -> Decoded:
        settings, vocabulary, layout = self.settings, self.vocabulary, self.vocabulary.layout
        timed = layout.no_timestamps not in request.prompt
        fields = protocol.fields(settings, request.temperature, timed)
        if self.is_vllm or settings.task != "translate":  # OpenAI's translations take none
            fields["language"] = layout.language_of(request.prompt) or "en"
        opening = vocabulary.decode(vocabulary.encode(settings.context_opening or ""))
        if context := vocabulary.decode(request.prompt).removeprefix(opening).strip():
            fields["prompt"] = context
        if self.is_vllm:  # a processor that is loaded acts unless told not to
            fields["vllm_xargs"] = json.dumps(protocol.processor_arguments(settings, vocabulary))
        answer = self._post(fields, samples)
        stopwatch.add(self.client.last_seconds)
        try:
            answer = answer if self.is_vllm else protocol.as_written(answer)
            tokens = (protocol.timed_tokens if timed else protocol.plain_tokens)(answer, vocabulary)
        except ValueError as error:
            raise EngineError(
                f"The server {self.client.root} answered with something that is not a transcript: "
                f"{error}. It sent: {self.client.quoted(json.dumps(answer))}"
            ) from None
        stop = "cap" if len(tokens) >= request.cap else UNKNOWN_STOP if timed else "eot"
        if not timed:
            return Decoded(tokens, stop, None)
        if self.is_vllm:
            logprob = protocol.summed_logprob(answer)
            return Decoded(tokens or (layout.first_timestamp,), stop, logprob)
        # Whisper starts a lone segment at 0 s. After an empty one, it keeps the server's time.
        return Decoded((layout.first_timestamp, *tokens), stop, None)


def _whisper_among(cards: list[dict[str, Any]], job: Job) -> str:
    """The served model that has the user's name or size, or else a Whisper, or the only one."""
    own, name = local_size(job), _last_part(job.model)
    # vLLM lists the folder that it loaded as the root, beside whatever name it serves it under.
    known = {c["id"]: [c["id"], str(c.get("root"))] for c in cards if isinstance(c.get("id"), str)}
    tests: list[Callable[[str], object]] = [
        lambda alias: _last_part(alias) == name and name not in OFFICIAL,
        lambda alias: own and size_in(alias) == own,
        lambda alias: "whisper" in alias.lower(),
        lambda alias: len(known) == 1,
    ]
    for test in tests:
        if found := [served for served, aliases in known.items() if any(map(test, aliases))]:
            return str(found[0])
    if known:
        raise InputError(
            f"None of the server's {len(known)} models is called Whisper. Name one with the option "
            f"served_model: {', '.join(map(repr, list(known)[:8]))}."
        )
    return f"openai/whisper-{own}" if own else "whisper-1"


def _last_part(name: str) -> str:
    return re.split(r"[/\\]", name.rstrip("/\\"))[-1]


def size_in(name: str) -> str | None:
    """The official size that a model's name or folder mentions."""
    found = [size for size in OFFICIAL if re.search(rf"whisper-{re.escape(size)}($|[/\\])", name)]
    return max(found, key=len, default=None)


def local_size(job: Job) -> str | None:
    return size_in(str(job.checkpoint.folder))
