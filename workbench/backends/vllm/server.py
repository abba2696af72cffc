"""One server: what it is, what it can do, and its answer for one window."""

from __future__ import annotations

import json
import re
import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np

from workbench.audio import RATE, wav_bytes
from workbench.backends.base import Job
from workbench.backends.vllm import protocol
from workbench.backends.vllm.client import Client, Refused
from workbench.backends.vllm.profiles import UP_TO_0_32
from workbench.decoding.request import Decoded, Request
from workbench.errors import EngineError
from workbench.languages import NAMES
from workbench.settings import Settings
from workbench.vocabulary import OFFICIAL

UNKNOWN_STOP = "unknown"
_NO_TOKENS = "500: tuple index out of range"  # from verbose_json, seen on 0.32


class Server:
    """`settings` are the job's, less what this server turns out to ignore."""

    def __init__(self, client: Client, job: Job) -> None:
        self.client, self.vocabulary, self.notes = client, job.checkpoint.vocabulary, list[str]()
        listed = client.about("/v1/models").get("data")
        cards = [c for c in listed if isinstance(c, dict)] if isinstance(listed, list) else []
        self.model = job.options.get("served_model") or _whisper_among(cards, job)
        version = re.match(r"(\d+)\.(\d+)[\w.+]*", str(client.about("/version").get("version")))
        self.version = version[0] if version else None
        self.is_vllm = bool(version) or any(card.get("owned_by") == "vllm" for card in cards)
        self.settings = job.settings
        if version and (int(version[1]), int(version[2])) <= (0, 32):
            self.settings = self.settings.replace(**UP_TO_0_32)
            if self.settings.applies("context_opening"):
                self._warn(f"vLLM {self.version} garbles a prompt: it writes <|prev|> before it.")
        self.has_processor = self._has_processor()
        if not self.has_processor:
            self._drop_processor_settings()
        self.notes.append(f"Served as {client.quoted(self.model)}, by {self._title()}.")

    def _title(self) -> str:
        if self.is_vllm:
            return f"vLLM {self.version or 'of an unknown version'}"
        return "a server that does not say that it is vLLM; the settings shown assume that it is"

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
        except Refused as refusal:
            return "timestamp_rules must be" in str(refusal)
        return False

    def _drop_processor_settings(self) -> None:
        names = [n for n in ("timestamp_rules", "suppress_tokens") if getattr(self.settings, n)]
        if names:
            self._warn(
                f"The server accepts {' and '.join(names)} and ignores it, so this run is without. "
                "Restart the server with the logits processor in standalone/timestamp_rules.py."
            )
            self.settings = self.settings.replace(**{n: getattr(Settings, n) for n in names})

    def _post(self, fields: Mapping[str, Any], samples: np.ndarray) -> Mapping[str, Any]:
        path = protocol.endpoint(self.settings)
        try:
            return self.client.post(path, {"model": self.model, **fields}, wav_bytes(samples))
        except EngineError as error:
            if fields.get("response_format") != "verbose_json" or _NO_TOKENS not in str(error):
                raise
        note = "vLLM answered 500, as it does when it writes nothing. That is taken as no text."
        if note not in self.notes:
            self._warn(note)
        return {"text": "", "segments": []}

    def language(self, samples: np.ndarray) -> str | None:
        """Only `verbose_json` says which language the server detected."""
        try:
            answer = self._post({"response_format": "verbose_json"}, samples)
        except Refused:
            return None
        said = str(answer.get("language")).lower().replace(" ", "_")
        return next((code for code, name in NAMES.items() if said in (code, name)), None)

    def decode(self, request: Request, samples: np.ndarray) -> Decoded:
        settings, vocabulary, layout = self.settings, self.vocabulary, self.vocabulary.layout
        timed = layout.no_timestamps not in request.prompt
        fields = protocol.fields(settings, request.temperature, timed)
        fields["language"] = layout.language_of(request.prompt) or "en"
        opening = vocabulary.decode(vocabulary.encode(settings.context_opening or ""))
        if context := vocabulary.decode(request.prompt).removeprefix(opening).strip():
            fields["prompt"] = context
        if self.is_vllm or self.has_processor:  # a processor that is loaded acts unless told not to
            fields["vllm_xargs"] = json.dumps(protocol.processor_arguments(settings, vocabulary))
        answer = self._post(fields, samples)
        try:
            tokens = (protocol.timed_tokens if timed else protocol.plain_tokens)(answer, vocabulary)
        except ValueError as error:
            raise EngineError(
                f"The server {self.client.root} answered with something that is not a transcript: "
                f"{error}. It sent: {self.client.quoted(json.dumps(answer))}"
            ) from None
        stop = "cap" if len(tokens) >= request.cap else UNKNOWN_STOP if timed else "eot"
        if timed:
            return Decoded(
                tokens or (layout.first_timestamp,), stop, protocol.summed_logprob(answer)
            )
        return Decoded(tokens, stop, None)


def _whisper_among(cards: list[dict[str, Any]], job: Job) -> str:
    """The served model that is the user's, or else the first Whisper, or else the first."""
    names = [card["id"] for card in cards if isinstance(card.get("id"), str)]
    own = local_size(job)
    ranked = sorted(names, key=lambda n: (size_in(n) != own, "whisper" not in n.lower()))
    return next(iter(ranked), f"openai/whisper-{own}" if own else "whisper-1")


def size_in(name: str) -> str | None:
    """The official size that a model's name or folder mentions."""
    found = [size for size in OFFICIAL if re.search(rf"whisper-{re.escape(size)}($|[/\\])", name)]
    return max(found, key=len, default=None)


def local_size(job: Job) -> str | None:
    return size_in(str(job.checkpoint.folder))
