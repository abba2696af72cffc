"""A small server on whisper-tiny that answers as vLLM 0.32 was seen to.

With `kind`, it answers as one of `OTHERS` does by its source. It decodes with transformers, so it
shares nothing with the emulation but the timestamp rules.
"""

import contextlib
import email
import email.policy
import io
import json
import re
import threading
import time
import types
from dataclasses import dataclass
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import av
import numpy as np
import torch

from workbench.audio import wav_bytes
from workbench.checkpoints import open_checkpoint
from workbench.standalone.timestamp_rules import RequestRules

SOT, EOT, ZERO = 50258, 50257, 50364


@cache
def _whisper():
    import transformers as hf

    folder = open_checkpoint("tiny").folder
    kinds = (hf.WhisperForConditionalGeneration, hf.WhisperFeatureExtractor, hf.WhisperTokenizer)
    return [kind.from_pretrained(folder) for kind in kinds]


@cache
@torch.inference_mode()
def _encoded(wav):
    model, extractor, _ = _whisper()
    with av.open(io.BytesIO(wav)) as container:
        samples = np.concatenate([frame.to_ndarray()[0] for frame in container.decode(audio=0)])
    samples = samples / 32768 if samples.dtype == np.int16 else samples
    mel = extractor(samples, sampling_rate=16000, return_tensors="pt").input_features
    return model.model.encoder(mel)


@torch.inference_mode()
def _generate(wav, prompt, most, edit):
    output, fed, past = [], prompt, None
    while len(output) < min(most, 448 - len(prompt)):
        step = _whisper()[0](
            encoder_outputs=_encoded(wav),
            decoder_input_ids=torch.tensor([fed]),
            past_key_values=past,
            use_cache=True,
        )
        token = int(edit(prompt, output, step.logits[0, -1]).argmax())
        if token == EOT:
            break
        output, fed, past = [*output, token], [token], step.past_key_values
    return output


def _only_languages(prompt, output, row):
    row[: SOT + 1] = row[SOT + 100 :] = -torch.inf
    return row


def _penalised(edit, penalty):
    """vLLM's repetition penalty counts the prompt too."""

    def penalised(prompt, output, row):
        row, seen = edit(prompt, output, row), list({*prompt, *output})
        row[seen] = torch.where(row[seen] < 0, row[seen] * penalty, row[seen] / penalty)
        return row

    return penalised


def transcribe(fields, processor, version="0.32.0", task="transcribe"):
    tokenizer, wav = _whisper()[2], fields["file"]
    edit = lambda prompt, output, row: row  # noqa: E731
    if processor:
        edit = RequestRules(51865, json.loads(fields.get("vllm_xargs", "{}")))
    edit = _penalised(edit, float(fields.get("repetition_penalty", 1)))
    language = fields.get("language")
    if language is None:
        language = tokenizer.convert_ids_to_tokens(_generate(wav, [SOT], 1, _only_languages))[0][
            2:-2
        ]
    timed = fields.get("response_format") == "verbose_json"
    tasks = ["<|startoftranscript|>", f"<|{language}|>", f"<|{task}|>", "<|notimestamps|>"]
    prompt = tokenizer.convert_tokens_to_ids(tasks)
    prompt[-1] += timed
    if text := fields.get("prompt"):
        opening = "<|startoftranscript|><|prev|>" if version == "0.32.0" else "<|startofprev|> "
        prompt = [*tokenizer.encode(opening + text, add_special_tokens=False), *prompt]
    output = _generate(wav, prompt, int(fields.get("max_completion_tokens", 448)), edit)
    if not timed:
        return {"text": tokenizer.decode(output, skip_special_tokens=True)}
    if not output:
        raise IndexError("tuple index out of range")
    segments, start, words = [], ZERO, []
    for token, following in zip(output, [*output[1:], ZERO], strict=False):
        if token < ZERO:
            words.append(token)
        elif not words:
            start = token
        elif following >= ZERO:
            times = {"start": (start - ZERO) * 0.02, "end": (token - ZERO) * 0.02}
            segments.append(times | {"tokens": words, "text": tokenizer.decode(words)})
            words = []
    return {
        "text": " ".join(s["text"] for s in segments),
        "segments": segments,
        "language": language,
    }


_OPENAI_FIELDS = {"file", "model", "prompt", "response_format", "temperature"}
OTHERS = ("openai", "speaches", "localai", "whisper.cpp")


def _task(path):
    return "translate" if path.endswith("translations") else "transcribe"


def _as_another(kind, path, fields):
    """OpenAI and Groq may refuse a field that they do not know. The others pass it over."""
    known = _OPENAI_FIELDS | (set() if path.endswith("translations") else {"language"})
    if kind == "openai" and (unknown := fields.keys() - known):
        raise ValueError(f"unknown field {sorted(unknown)}")
    language = fields.get("language", "en")
    if kind == "whisper.cpp":  # it detects the language only when told to
        fields = fields | {"language": None if language == "auto" else language}
    answer = transcribe({k: v for k, v in fields.items() if k in known}, True, None, _task(path))
    segments = answer.get("segments", [])
    if kind == "whisper.cpp":  # it wraps at a length, wherever that falls
        answer["text"] = "".join(f"{line}\n" for line in re.findall(".{1,25}", answer["text"]))
        return answer
    if kind == "speaches" and segments:  # one segment, from one edge of the speech to the other
        whole = {"start": 0.51, "end": 7.33, "text": "".join(s["text"] for s in segments)}
        answer["segments"] = [whole]
    for segment in segments if kind == "localai" else ():
        segment["text"] = segment["text"].strip()
    return answer | {"text": answer["text"].strip()}


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def _send(self, status, body, headers=()):
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        with contextlib.suppress(OSError):  # the client may have given up
            self.send_response(status)
            for header in (("Content-Length", len(data)), *headers):
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(data)

    def do_GET(self):
        page = self.server.pages.get(self.path)
        self._send(200 if page else 404, page or {"detail": "Not Found"})

    def do_POST(self):
        head = f"Content-Type: {self.headers['Content-Type']}\r\n\r\n".encode()
        body = self.rfile.read(int(self.headers["Content-Length"]))
        fields = {}
        for part in email.message_from_bytes(head + body, policy=email.policy.HTTP).iter_parts():
            name, data = (
                part.get_param("name", header="content-disposition"),
                part.get_payload(decode=True),
            )
            fields[name] = data if name == "file" else data.decode()
        self.server.asked.append(fields | {"key": self.headers["Authorization"]})
        fault = self.server.faults(len(self.server.asked) - 1)
        kind = self.server.kind
        if (kind == "whisper.cpp") != (self.path == "/inference") or (
            kind == "localai" and self.path.endswith("translations")
        ):
            self._send(404, {"error": "Not Found"})
        elif isinstance(fault, float):
            time.sleep(fault)
        elif fault:
            self._send(*fault)
        else:
            try:
                if kind == "vllm":
                    run = self.server.processor, self.server.version, _task(self.path)
                    self._send(200, transcribe(fields, *run))
                else:
                    self._send(200, _as_another(kind, self.path, fields))
            except ValueError as error:
                self._send(400, {"error": {"message": str(error)}})
            except IndexError as error:
                self._send(500, {"error": {"message": str(error)}})


@contextlib.contextmanager
def serving(
    processor=True,
    faults=lambda number: None,
    model="openai/whisper-tiny",
    kind="vllm",
    version="0.32.0",
):
    """`faults` gives, for a request's number, a (status, body) or seconds to hang; or None."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.processor, server.faults, server.asked = processor, faults, []
        server.url = f"http://127.0.0.1:{server.server_port}"
        server.pages = {
            "/version": {"version": version},
            "/v1/models": {"data": [{"id": model, "owned_by": "vllm"}]},
        }
        server.kind, server.version = kind, version
        if kind == "whisper.cpp":
            server.url, server.pages = f"{server.url}/inference", {}
        elif kind != "vllm":
            server.pages = {"/v1/models": {"data": [{"id": "gpt-4o"}, {"id": "whisper-1"}]}}
            server.pages |= {"/version": {"version": "3.1.0"}} if kind == "localai" else {}
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


@dataclass(kw_only=True)
class SamplingParams:
    temperature: float = 1.0
    max_tokens: int = 16
    repetition_penalty: float = 1.0
    allowed_token_ids: list[int] | None = None
    extra_args: dict | None = None


class LLM:
    """The offline interface, for greedy requests."""

    def __init__(self, model, logits_processors=()):
        self.has_processor = bool(logits_processors)

    def generate(self, prompt, given):
        samples, rate = prompt["encoder_prompt"]["multi_modal_data"]["audio"]
        assert (rate, given.temperature) == (16_000, 0)
        rules = RequestRules(51865, given.extra_args or {})

        def edit(prompt, output, row):
            if allowed := given.allowed_token_ids:
                row[allowed] += 1e4
            return rules(prompt, output, row) if self.has_processor else row

        ids = prompt["decoder_prompt"]["prompt_token_ids"]
        edits = _penalised(edit, given.repetition_penalty)
        output = _generate(wav_bytes(samples), ids, given.max_tokens, edits)
        return [types.SimpleNamespace(outputs=[types.SimpleNamespace(token_ids=output)])]
