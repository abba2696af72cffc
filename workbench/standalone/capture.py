"""Records your own Whisper calls as trace files. Copy this file freely: it needs only numpy.

    from capture import capture

    with capture(model, name="large-v2") as runs:
        ...  # your code, unchanged
    runs[0].save("bad.trace")

`model` is faster-whisper's WhisperModel (from 1.1), openai-whisper's model, a transformers model or
pipeline, or TensorRT-LLM's ModelRunnerCpp or an object that holds one, as NVIDIA's example and
WhisperLive have.

A runner gives logits from release 0.19, and takes the processor that copies them only while it is
built: pass the class itself, and build the runner inside the block.

A record is the header of a trace file (docs/trace-format.md) with its arrays in place.
"""

from __future__ import annotations

import base64
import contextlib
import contextvars
import copy
import functools
import hashlib
import inspect
import io
import json
import math
import os
import platform
import re
import sys
import threading
import uuid
import warnings
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

Record = dict[str, Any]
Done = Callable[[Record], None]

# ---- Rows of logits, reduced to what a trace keeps

CANDIDATES = 8
_MASKED = -6e4  # engines mask with the lowest finite number, which in float16 is -65504
_BLOCK = 256


def best(row: np.ndarray, count: int) -> np.ndarray:
    """The indices of the `count` largest values, best first, and lowest index first in a tie."""
    # The count-th largest block maximum is a floor, and usually only a few values reach it.
    peaks = np.maximum.reduceat(row, np.arange(0, len(row), _BLOCK))
    floor = np.sort(peaks)[-count] if count <= len(peaks) else -np.inf
    pool = np.flatnonzero(row >= floor if floor > -np.inf else row > floor)
    if len(pool) < count:
        pool = np.concatenate([pool, np.flatnonzero(row == -np.inf)[: count - len(pool)]])
    return pool[np.argsort(-row[pool], kind="stable")[:count]]


class Rows:
    """Takes one row at a time, so that a window's rows never all sit in memory."""

    def __init__(self, eot: int) -> None:
        self._eot = eot
        self._rows: list[tuple[object, ...]] = []

    def add(self, row: np.ndarray, token: int) -> np.ndarray:
        """Record the step at which `token` was chosen, and return its top candidates."""
        ids = best(row, CANDIDATES)
        shifted = np.maximum(row - row[ids[0]], -80)  # exp(-80) is nothing, but 0 × inf is NaN
        weights = np.exp(shifted)
        total = weights.sum()
        entropy = np.log(total) - np.einsum("i,i", weights, shifted) / total
        norm, eot = row[ids[0]] + np.log(total), row[self._eot]
        rank = np.count_nonzero(row > eot) + 1 if eot > _MASKED else 0
        self._rows.append((ids, row[ids], norm, row[token] - norm, entropy, eot - norm, rank))
        return ids

    def arrays(self) -> dict[str, np.ndarray]:
        ids, *numbers, rank = zip(*self._rows, strict=True)
        floats = [np.array(column, np.float32) for column in numbers]
        names = ("logits", "log_norm", "logprob", "entropy", "eot_logprob")
        shown = {n: np.where(f > _MASKED, f, -np.inf) for n, f in zip(names, floats, strict=True)}
        return {"ids": np.array(ids, np.int32), **shown, "eot_rank": np.array(rank, np.int32)}


def _steps(after: Rows, before: Rows | None = None) -> Record:
    sides = {"after": after, "before": before}
    return {k: rows and {"evidence": "measured", **rows.arrays()} for k, rows in sides.items()}


class _Stream:
    """One hypothesis, seen by a logits processor. A step's token shows only at the next call."""

    def __init__(self, eot: int) -> None:
        self.eot, self.before, self.after = eot, Rows(eot), Rows(eot)
        self.chosen: list[int] = []
        self.pending: tuple[np.ndarray, np.ndarray] | None = None

    def see(self, latest: int, before: np.ndarray, after: np.ndarray) -> None:
        self._settle(latest)
        if self.chosen[-1:] != [self.eot]:  # a batch goes on feeding a row that has ended
            self.pending = before, after

    def _settle(self, token: int) -> None:
        if self.pending is not None:
            self.before.add(self.pending[0], token)
            self.after.add(self.pending[1], token)
            self.chosen.append(token)
            self.pending = None

    def steps(self, chosen: Sequence[int]) -> Record | None:
        """None unless the rows were those of exactly these tokens."""
        self._settle(chosen[-1])
        return _steps(self.after, self.before) if self.chosen == list(chosen) else None


def _host(tensor: Any) -> np.ndarray:
    """A copy in float32, which later edits of the tensor do not reach."""
    return np.array(tensor.detach().float().cpu().numpy())


# ---- The gates


def compression(data: bytes) -> float:
    return len(data) / len(zlib.compress(data))


def id_bytes(tokens: Sequence[int]) -> bytes:
    """What transformers compresses in place of the text."""
    return np.array(tokens, "<u2").tobytes()


def above(value: float | None, limit: float | None) -> bool:
    return value is not None and limit is not None and value > limit


def rejections(attempt: Mapping[str, Any], settings: Mapping[str, Any]) -> tuple[str, ...]:
    """The gates that send an attempt to the next temperature."""
    repetitive = above(attempt["compression_ratio"], settings["compression_ratio_threshold"])
    unsure = above(settings["log_prob_threshold"], attempt["avg_logprob"])
    if unsure and above(attempt["no_speech_prob"], settings["no_speech_threshold"]):
        return ()  # an unsure decode of silence is not worth a retry: the window will be dropped
    gates = {"compression_ratio_threshold": repetitive, "log_prob_threshold": unsure}
    return tuple(name for name, fired in gates.items() if fired)


def is_silence(attempt: Mapping[str, Any], settings: Mapping[str, Any]) -> bool:
    silent = above(attempt["no_speech_prob"], settings["no_speech_threshold"])
    return silent and not above(attempt["avg_logprob"], settings["log_prob_threshold"])


# ---- The trace file

FORMAT = "whisper-workbench-trace"
VERSION = 1
HEADER = "trace.json"
FREE_BYTES = 8 << 20  # a file may always unpack to this much,
MOST_EXPANSION = 25  # and beyond it to this many times its own size


def write(record: Record, stream: Any) -> None:
    """Arrays of one name are joined end to end, so that an attempt costs no zip entry."""
    columns: dict[str, list[np.ndarray]] = {}
    sizes: dict[str, int] = {}

    def packed(value: Any, name: str = "") -> Any:
        if isinstance(value, np.ndarray):
            columns.setdefault(name, []).append(value.ravel())
            sizes[name] = sizes.get(name, 0) + value.size
            return [sizes[name] - value.size, *value.shape]
        if isinstance(value, Mapping):
            return {key: packed(item, key) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [packed(item) for item in value]
        value = value.item() if isinstance(value, np.generic) else value
        return None if isinstance(value, float) and not math.isfinite(value) else value

    header = {"format": FORMAT, "version": VERSION, **packed(record)}
    with zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED) as archive:

        def add(name: str, data: bytes) -> None:
            # Hours of digital silence would compress past what a reader is willing to unpack.
            large = len(data) > FREE_BYTES // 16
            sparse = large and 2 * len(data) > MOST_EXPANSION * len(zlib.compress(data))
            archive.writestr(name, data, zipfile.ZIP_STORED if sparse else None)

        add(HEADER, json.dumps(header, separators=(",", ":")).encode())
        for name, parts in columns.items():
            buffer = io.BytesIO()
            np.save(buffer, np.concatenate(parts, dtype=np.float16 if name == "mel" else None))
            add(f"{name}.npy", buffer.getvalue())


class Run:
    """One recording's way through the engine."""

    def __init__(self, record: Record) -> None:
        self.record = record

    @property
    def text(self) -> str:
        return "".join(segment["text"] for segment in self.record["segments"]).strip()

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Write a trace file, whole or not at all."""
        file = Path(path).expanduser()
        file.parent.mkdir(parents=True, exist_ok=True)
        draft = file.with_name(f".{uuid.uuid4().hex}.part")
        try:
            with draft.open("wb") as stream:
                write(self.record, stream)
            return draft.replace(file)
        finally:
            draft.unlink(missing_ok=True)


# ---- Token ids

LANGUAGES = """
en zh de es ru ko fr ja pt tr pl ca nl ar sv it id hi fi vi he uk el ms cs ro da hu ta no th
ur hr bg lt la mi ml cy sk te fa lv bn sr az sl kn et mk br eu is hy ne mn bs kk sq sw gl mr
pa si km sn yo so af oc ka be tg sd gu am yi lo uz fo ht ps tk nn mt sa lb my bo tl mg as tt
haw ln ha ba jw su yue
"""
TASK_NAMES = ("translate", "transcribe", "startoflm", "startofprev", "nospeech", "notimestamps")
_FAMILIES = {"large-v2": (50257, 99), "large-v3": (50257, 100), "tiny.en": (50256, 99)}
_NON_SPEECH = {50257: 298183041, 50256: 3899227489}  # CRC-32 of the ids that -1 stands for
_WIDTHS = {384: "tiny", 512: "base", 768: "small", 1024: "medium"}  # 1280 is any of four models
UNKNOWN_MODEL = "unknown"

# A byte-level tokenizer stores a visible byte as itself, and the others from U+0100 on.
_VISIBLE = [b for b in range(256) if chr(b).isprintable() and b != 32]
_BYTES = {chr(b): b for b in _VISIBLE}
_BYTES |= {chr(256 + i): b for i, b in enumerate(sorted(set(range(256)) - set(_VISIBLE)))}


def piece_reader(tokenizer: Any) -> Callable[[int], bytes]:
    """From ids to bytes, by a .tiktoken file or a tiktoken, tokenizers or transformers object."""
    if isinstance(tokenizer, str | os.PathLike):
        lines = map(str.split, Path(tokenizer).read_text(encoding="ascii").splitlines())
        table = {int(line[1]): line[0].lstrip("=") for line in lines if line}
        return lambda token: base64.b64decode(table.get(token, ""))
    for wrapped in ("tokenizer", "encoding"):  # a processor's or faster-whisper's; openai-whisper's
        tokenizer = getattr(tokenizer, wrapped, tokenizer)
    if hasattr(tokenizer, "decode_single_token_bytes"):
        return lambda token: bytes(tokenizer.decode_single_token_bytes(token))
    stored = getattr(tokenizer, "id_to_token", None) or tokenizer.convert_ids_to_tokens
    return lambda token: b"".join(
        bytes([_BYTES[c]]) if c in _BYTES else c.encode() for c in stored(token) or ""
    )


class _Ids:
    """One vocabulary: its special ids, and the bytes of the others."""

    def __init__(self, eot: int, languages: int, piece: Callable[[int], bytes]) -> None:
        self.eot, self.languages, self.piece = eot, languages, piece
        self.names = ["endoftext", "startoftranscript", *LANGUAGES.split()[:languages], *TASK_NAMES]
        self.sot, self.first_timestamp = eot + 1, eot + len(self.names)

    @classmethod
    def of(cls, size: int, piece: Callable[[int], bytes]) -> _Ids:
        return cls(*((50256, 99) if size == 51864 else (50257, 100 - (size != 51866))), piece)

    def id(self, name: str) -> int:
        return self.eot + self.names.index(name)

    def text(self, tokens: Sequence[int]) -> str:
        return b"".join(self.piece(t) for t in tokens if t < self.eot).decode(errors="replace")

    def spelled(self, tokens: Sequence[int]) -> str:
        names = [*self.names, *(f"{i * 0.02:.2f}" for i in range(1502))]
        parts = (
            self.piece(t) if t < self.eot else f"<|{names[t - self.eot]}|>".encode() for t in tokens
        )
        return b"".join(parts).decode(errors="replace")

    def suppressed(self, tokens: Any) -> list[int]:
        """The ids, or [-1] if they are just the usual ones."""
        listed = sorted({int(token) for token in tokens})
        marks = [token for token in listed if token < self.eot]
        controls = [self.sot, *range(self.id("translate"), self.id("notimestamps"))]
        usual = zlib.crc32(str(marks).encode()) == _NON_SPEECH[self.eot]
        return [-1] if usual and listed == marks + controls else listed

    def prompt_settings(self, prompt: Sequence[int]) -> Record | None:
        """The settings that build this prompt, if any do."""
        if self.sot not in prompt:
            return None
        context, rest = list(prompt[: prompt.index(self.sot)]), prompt[prompt.index(self.sot) + 1 :]
        specials = [self.names[t - self.eot] for t in rest if self.eot <= t < self.first_timestamp]
        if len(specials) < len(rest) or context[:1] not in ([], [self.id("startofprev")]):
            return None
        found: Record = {"without_timestamps": specials[-1:] == ["notimestamps"]}
        specials = specials[: len(specials) - found["without_timestamps"]]
        if (
            len(specials) == 2
            and specials[0] in LANGUAGES.split()
            and specials[1] in TASK_NAMES[:2]
        ):
            found |= {"language": specials[0], "task": specials[1]}
        elif specials or self.eot > 50256:
            return None
        else:
            found |= {"language": "en", "always_task_tokens": False}
        return found | {"initial_prompt": context[1:] or None}


def _padding(mel: np.ndarray) -> tuple[str, int]:
    """How features were filled to 30 s, and about how many frames hold audio."""
    if mel.shape[1] < 3000:
        return "none", mel.shape[1]
    fill = mel[0, -1]
    heard = np.flatnonzero((mel != fill).any(axis=0))
    return "mel" if fill == 0 else "waveform", int(heard[-1]) + 1 if heard.size else mel.shape[1]


def _record(backend: str, profile: str, *packages: str) -> Record:
    versions = {p: str(getattr(sys.modules.get(p), "__version__", "unknown")) for p in packages}
    return {
        "backend": backend,
        "profile": profile,
        "emulated": False,
        "versions": {"python": platform.python_version()}
        | {package.replace("r_w", "r-w"): version for package, version in versions.items()},
        **dict.fromkeys(("name", "audio")),
        **{key: [] for key in ("notes", "segments", "windows")},
    }


def _finish(record: Record, ids: _Ids, size: int, width: int | None, name: str | None) -> Record:
    """Add the model, and the spelling of every id that occurs."""
    used: set[int] = set()
    for window in record["windows"]:
        used.update(window["prompt"])
        for attempt in window["attempts"]:
            used.update(attempt["tokens"])
            for scores in filter(None, (attempt["steps"] or {}).values()):
                used.update(scores["ids"].ravel().tolist())
    pieces = {token: ids.piece(token).hex() for token in sorted(used) if token < ids.eot}
    record["vocabulary"] = {"eot": ids.eot, "languages": ids.languages, "pieces": pieces}
    if name is None:
        english = ".en" if size == 51864 else ""
        name = _WIDTHS[width] + english if width in _WIDTHS else UNKNOWN_MODEL
        guess = "" if name == UNKNOWN_MODEL else f", and they have the shape of {name}"
        record["notes"].append(f"The engine does not name its weights{guess}. Pass capture a name.")
    mel = record["windows"][0]["mel"] if record["windows"] else None
    bins = None if mel is None else len(mel)
    record["model"] = {"name": str(name), "vocabulary_size": size, "mel_bins": bins}
    return record


# The recorder's own work runs inside this. Whoever times the engine replaces it, to stop the clock.
around_own_work: Callable[[], contextlib.AbstractContextManager[Any]] = contextlib.nullcontext


@contextlib.contextmanager
def _harmless() -> Iterator[None]:
    """Whatever goes wrong in recording must not fail the call that is being watched."""
    try:
        with around_own_work():
            yield
    except Exception as error:
        warnings.warn(f"capture could not record this call: {error!r}", stacklevel=4)


class _Proxy:
    """Stands where `target` stood. The methods given replace its own."""

    def __init__(self, target: Any, **methods: Any) -> None:
        vars(self).update(methods, _target=target)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._target, name)

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        return vars(self)["call"](*arguments, **options)


def _bound(function: Any, *arguments: Any, **options: Any) -> Record:
    """A call's arguments by name, defaults included."""
    call = inspect.signature(function).bind(*arguments, **options)
    call.apply_defaults()
    return dict(call.arguments)


# ---- faster-whisper, as in faster_whisper/transcribe.py from 1.1.0 to 1.2.1

FASTER_WHISPER: Record = {"mel_tail": "zeros"}
FASTER_WHISPER_BATCHED: Record = FASTER_WHISPER | {
    "temperature": [0],
    **dict.fromkeys(("compression_ratio_threshold", "log_prob_threshold", "no_speech_threshold")),
    "chunking": "speech",
    "condition_on_previous_text": False,
    "prompt_leading_space": False,
    "prefix": None,
    "best_of": 5,
    "prompt_reset_on_temperature": 0.5,
    "max_initial_timestamp": 1.0,
    "hallucination_silence_threshold": None,
}
FASTER_WHISPER_OPTIONS = (
    *("language", "task", "without_timestamps", "initial_prompt", "prefix", "hotwords"),
    *("multilingual", "language_detection_threshold", "language_detection_segments"),
    *("suppress_tokens", "suppress_blank", "repetition_penalty", "no_repeat_ngram_size"),
    *("max_initial_timestamp", "beam_size", "patience", "length_penalty", "best_of"),
    *("max_new_tokens", "temperature", "compression_ratio_threshold", "log_prob_threshold"),
    *("no_speech_threshold", "chunk_length", "condition_on_previous_text"),
    *("prompt_reset_on_temperature", "vad_filter", "vad_parameters", "clip_timestamps"),
    *("word_timestamps", "hallucination_silence_threshold"),
)
_VAD_NAMES_OF_1_1_0 = {"onset": "threshold", "offset": "neg_threshold"}


def _faster_whisper_release() -> tuple[int, ...]:
    import faster_whisper

    return tuple(map(int, re.findall(r"\d+", faster_whisper.__version__)[:3]))


def halved_cap(prompt: int, forced: int, budget: int) -> int:
    """The cap of an engine that halves prompt + budget (CTranslate2 4.8, models/whisper.cc)."""
    total = prompt + forced + budget
    return min(total // 2, total - prompt + 1)


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping) or hasattr(value, "__dataclass_fields__"):
        items = (value if isinstance(value, Mapping) else vars(value)).items()
        return {key: _plain(item) for key, item in items if item not in (None, math.inf)}
    value = value.tolist() if hasattr(value, "tolist") else value
    return [_plain(item) for item in value] if isinstance(value, list | tuple | range) else value


class FasterWhisperCall:
    """One call of `transcribe`, run on a copy of the model so that threads can share it."""

    def __init__(self, owner: Any, name: str | None, pulse: Callable[[], None] = lambda: None):
        self.batched, self.name, self.pulse = hasattr(owner, "forward"), name, pulse
        self.owner = copy.copy(owner)
        self.model = copy.copy(owner.model) if self.batched else self.owner
        self.engine, self.extractor = self.model.model, self.model.feature_extractor
        self.release = _faster_whisper_release()
        self.gives_logits = "return_logits_vocab" in (self.engine.generate.__doc__ or "")
        self.size = 51765 + self.engine.is_multilingual + (self.engine.num_languages or 99)
        self.ids = _Ids.of(self.size, piece_reader(self.model.hf_tokenizer))
        profile = "batched" if self.batched else "sequential"
        self.record = _record("faster-whisper", profile, "faster_whisper", "ctranslate2")
        if self.release < (1, 2, 1):
            self.record["notes"].append(
                "Emulations follow faster-whisper 1.2.1. This earlier release has another voice "
                "filter, packs batches otherwise, and does not suppress <|nospeech|>."
            )
        self.places: list[tuple[float, int]] = []  # start and frames of the windows being decoded
        self.open: list[Record] = []
        self.results: list[Any] = []
        self.width: int | None = None
        self.model.model = _Proxy(self.engine, encode=self._encode, generate=self._generate)
        if self.batched:
            self.owner.model, self.owner.forward = self.model, self._forward
        else:
            self.model.feature_extractor = _Proxy(self.extractor, call=self._mel)
            self.model.generate_with_fallback = self._with_fallback

    def run(self, transcribe: Any, audio: Any, *arguments: Any, **options: Any) -> Any:
        """Returns what `transcribe` does. The segments are decoded as they are consumed."""
        from faster_whisper import decode_audio

        self.samples = audio if isinstance(audio, np.ndarray) else decode_audio(audio)
        with _harmless():  # before the call, which edits vad_parameters
            call = _bound(transcribe, self.owner, None, *arguments, **options)
            self.call = {name: _plain(call[name]) for name in FASTER_WHISPER_OPTIONS}
            usual = _bound(transcribe, self.owner, None)
            self.record["options"] = {
                k: v for k, v in self.call.items() if k in options or v != _plain(usual[k])
            }
        segments, self.info = transcribe(self.owner, self.samples, *arguments, **options)
        with _harmless():
            file = Path(audio) if isinstance(audio, str | os.PathLike) else None
            self.record["audio"] = {
                "name": file.name if file else "array",
                "seconds": len(self.samples) / 16_000,
                "sha256": hashlib.sha256(self.samples.astype(np.float32).tobytes()).hexdigest(),
                "path": file and str(file.resolve()),
            }
            ran, asked = self._settings(), self.record["options"]
            self.record["settings"] = ran
            if self.release < (1, 2):  # in today's names and units
                asked |= {k: ran[k] for k in ("vad_parameters", "clip_timestamps") if asked.get(k)}
        return self._noted(segments), self.info

    def _settings(self) -> Record:
        ran, multilingual = self.call | FASTER_WHISPER, self.engine.is_multilingual
        clips = ran["clip_timestamps"] or []
        if isinstance(clips, str):
            clips = [] if clips == "0" else [float(time) for time in clips.split(",")]
        elif self.batched:
            per_second = 16_000 if self.release < (1, 2) else 1
            clips = [clip[edge] / per_second for clip in clips for edge in ("start", "end")]
        if not self.batched and any(start <= 0.005 for start in clips[2::2]):
            ran["stale_features_at_zero"] = True
        if vad := ran["vad_parameters"]:
            ran["vad_parameters"] = {_VAD_NAMES_OF_1_1_0.get(k, k): v for k, v in vad.items()}
        if -1 not in (ran["suppress_tokens"] or [-1]):
            ran["suppress_tokens"] = list(self.info.transcription_options.suppress_tokens)
        budget, prompt = ran["max_new_tokens"], 1 + 2 * multilingual + ran["without_timestamps"]
        ran |= FASTER_WHISPER_BATCHED if self.batched else {}
        sources = ("initial_prompt", "prefix", "hotwords", "condition_on_previous_text")
        # An earlier call's chunk_length stays in the extractor.
        length = self.extractor.nb_max_frames // 100
        if self.batched:
            length = ran["chunk_length"] or self.extractor.chunk_length
            vad = ran["vad_parameters"] or {"min_silence_duration_ms": 160}
            ran["vad_parameters"] = vad | {"max_speech_duration_s": length}
        return ran | {
            "language": ran["language"] if multilingual else "en",
            "multilingual": ran["multilingual"] and multilingual,
            "language_detection_threshold": ran["language_detection_threshold"] or 0.0,
            "timestamp_rules": not ran["without_timestamps"],
            "max_new_tokens": 224 if budget is None else halved_cap(prompt, 0, budget),
            "context_cap_budget": budget if any(map(ran.get, sources)) else None,
            "chunk_length": length,
            "clip_timestamps": clips,
            "compute_type": self.engine.compute_type,
            "seed": None,
        }

    def _mel(self, *arguments: Any, **options: Any) -> Any:
        """A window's position is no argument of any call. It shows only in how the mel is cut."""
        places = self.places

        class Watched(np.ndarray):
            def __getitem__(self, key: Any) -> Any:
                part = np.asarray(self)[key]
                with _harmless():
                    if isinstance(key, tuple) and isinstance(key[0], slice):
                        places[:] = [(key[1].start / 100, part.shape[1])]
                return part

        return self.extractor(*arguments, **options).view(Watched)

    def _forward(self, features: Any, tokenizer: Any, chunks: Any, *rest: Any, **named: Any) -> Any:
        with _harmless():
            self.places.clear()
            for chunk in chunks:
                start = chunk["offset"] if "offset" in chunk else chunk["start_time"]
                seconds = chunk["duration"] if "offset" in chunk else chunk["end_time"] - start
                self.places.append((start, min(round(seconds * 16_000) // 160, features.shape[-1])))
        return type(self.owner).forward(self.owner, features, tokenizer, chunks, *rest, **named)

    def _with_fallback(self, *arguments: Any, **options: Any) -> Any:
        self.results, self.open = [], []
        outcome = type(self.model).generate_with_fallback(self.model, *arguments, **options)
        with _harmless():  # by identity: the engine labels the attempt with the last temperature
            (window,), kept = self.open, [r is outcome[0] for r in self.results].index(True)
            dropped = is_silence(window["attempts"][kept], self.record["settings"])
            window["kept"] = None if dropped else kept
        return outcome

    def _encode(self, features: Any, **options: Any) -> Any:
        encoded = self.engine.encode(features, **options)
        with _harmless():
            self.open = []
            self.mels, self.width = list(np.array(features)), encoded.shape[-1]
        return encoded

    def _generate(self, encoded: Any, prompts: list[list[int]], **options: Any) -> Any:
        self.pulse()
        # Under beam search CTranslate2 returns empty views in place of logits.
        if self.gives_logits and options.get("beam_size") == 1:
            options["return_logits_vocab"] = True
        results = self.engine.generate(encoded, prompts, **options)
        self.results += results
        with _harmless():
            if not self.open:
                windows = zip(prompts, self.mels, self.places, strict=True)
                self.open = [self._window(fed, mel, *place) for fed, mel, place in windows]
            for window, fed, result in zip(self.open, prompts, results, strict=True):
                window["attempts"].append(self._attempt(window, fed, result, options))
                if len(window["attempts"]) == 1:
                    self.record["windows"].append(window)
        return results

    def _window(self, fed: list[int], mel: np.ndarray, start: float, frames: int) -> Record:
        end = fed.index(self.ids.sot)  # whatever follows the task tokens is a prefix
        while end < len(fed) and self.ids.sot <= fed[end] < self.ids.first_timestamp:
            end += 1
        window = {"start": float(start), "end": start + frames / 100, "frames": frames}
        return window | {"prompt": fed[:end], "attempts": [], "kept": 0, "mel": mel}

    def _attempt(self, window: Record, fed: list[int], result: Any, options: Record) -> Record:
        tokens, prompt = list(result.sequences_ids[0]), len(window["prompt"])
        capped = len(tokens) >= halved_cap(prompt, 0, options["max_length"] - prompt)
        rows = Rows(self.ids.eot) if options.get("return_logits_vocab") else None
        for step, view in enumerate(result.logits[0] if rows else ()):
            assert rows is not None
            rows.add(self._on_host(view), tokens[step] if step < len(tokens) else self.ids.eot)
        samples, penalty = options.get("sampling_topk", 1) != 1, options["length_penalty"]
        # With no tokens the score was divided by zero, and faster-whisper's gates see NaN.
        total = result.scores[0] * len(tokens) ** penalty if tokens or not penalty else None
        attempt = {
            "tokens": tokens,
            "stop": "cap" if capped else "eot",
            "temperature": float(options["sampling_temperature"]) if samples else 0.0,
            "forced": min(len(fed) - prompt, len(tokens)),
            "avg_logprob": None if total is None else total / (len(tokens) + 1),
            "compression_ratio": compression(self.ids.text(tokens).strip().encode()),
            "no_speech_prob": result.no_speech_prob,
            "steps": rows and _steps(rows),
        }
        return attempt | {"rejected_by": rejections(attempt, self.record["settings"])}

    @staticmethod
    def _on_host(view: Any) -> np.ndarray:
        import ctranslate2

        if view.dtype != ctranslate2.DataType.float32:
            view = view.to(ctranslate2.DataType.float32)
        if view.device != "cpu":
            view = view.to_device(ctranslate2.Device.cpu)
        return np.asarray(view).ravel()

    def _noted(self, segments: Any) -> Iterator[Any]:
        windows = self.record["windows"]
        for segment in segments:
            with _harmless():
                # Segment.seek is the window's start in frames; the batched pipeline rounds down.
                latest = range(len(windows) - len(self.open), len(windows))
                window = min(latest, key=lambda i: abs(windows[i]["start"] * 100 - segment.seek))
                words = [(float(w.start), float(w.end), w.word) for w in segment.words or ()]
                times = {k: round(float(getattr(segment, k)), 2) for k in ("start", "end")}
                if segment.text.strip():
                    entry = {"text": segment.text, "window": window, "words": words}
                    self.record["segments"].append(times | entry)
            yield segment

    def _joined_spans(self) -> list[Record]:
        """The parts of the recording that were joined end to end before windows were cut."""
        from faster_whisper import vad

        settings = self.record["settings"]
        if self.batched and self.release < (1, 2):
            return []
        if edges := [int(time * 16_000) for time in settings["clip_timestamps"]]:
            pairs = zip(edges[::2], edges[1::2], strict=False)
            joins = self.batched and self.release == (1, 2, 0)
            return [{"start": start, "end": end} for start, end in pairs if joins]
        if settings["vad_filter"] and self.record["windows"]:
            return list(vad.get_speech_timestamps(self.samples, self.info.vad_options))
        return []

    def finished(self) -> Record:
        """What has been decoded so far, with the windows' times in the recording."""
        from faster_whisper.vad import SpeechTimestampsMap

        spans = self._joined_spans()
        place = SpeechTimestampsMap(spans, 16_000).get_original_time if spans else float
        windows = [  # an end that falls on a join belongs before it
            w | {"start": round(place(w["start"]), 2), "end": round(place(w["end"] - 1e-4), 2)}
            for w in self.record["windows"]
        ]
        record = self.record | {"windows": windows, "segments": list(self.record["segments"])}
        return _finish(record, self.ids, self.size, self.width, self.name)


def _watch_faster_whisper(stack: _Block, target: Any, done: Done, name: Any) -> None:
    if _faster_whisper_release() < (1, 1):
        warnings.warn(
            "capture needs faster-whisper 1.1 or later; it records nothing.", stacklevel=2
        )
        return
    from faster_whisper import BatchedInferencePipeline

    model = target.model if hasattr(target, "forward") else target
    unfinished: list[FasterWhisperCall] = []

    def consumed(call: FasterWhisperCall, segments: Any) -> Iterator[Any]:
        yield from segments
        if call in unfinished:
            unfinished.remove(call)
            with _harmless():
                done(call.finished())

    def watched(transcribe: Any) -> Any:
        def run(owner: Any, audio: Any, *arguments: Any, **options: Any) -> Any:
            call = None
            with _harmless():
                if model is owner or model is owner.model:
                    call = FasterWhisperCall(owner, name)
            if call is None:
                return transcribe(owner, audio, *arguments, **options)
            segments, info = call.run(transcribe, audio, *arguments, **options)
            unfinished.append(call)
            return consumed(call, segments), info

        return run

    def leftovers() -> None:
        while unfinished:
            call = unfinished.pop(0)
            if not call.record["windows"]:
                warnings.warn(
                    "faster-whisper decodes only as its segments are read, and these were not "
                    "read inside the capture block. Put list(segments) in it.",
                    stacklevel=2,
                )
                continue
            call.record["notes"].append("The caller stopped reading segments before their end.")
            with _harmless():
                done(call.finished())

    stack.callback(leftovers)
    for owner in (type(model), BatchedInferencePipeline):
        stack.watch(model, owner, "transcribe", watched)


# ---- openai-whisper, as in whisper/transcribe.py and decoding.py at 20250625

OPENAI_WHISPER: Record = {
    "mel_tail": "zeros",
    "keep_last_attempt": True,
    "detects_on_opening": True,
    "beam_eot_takes_no_place": True,
}
OPENAI_WHISPER_OPTIONS = {"log_prob_threshold": "logprob_threshold", "max_new_tokens": "sample_len"}
OPENAI_WHISPER_OPTIONS |= {
    name: name
    for name in (
        *("language", "task", "without_timestamps", "initial_prompt", "carry_initial_prompt"),
        *("suppress_tokens", "suppress_blank", "max_initial_timestamp", "beam_size", "patience"),
        *("length_penalty", "best_of", "temperature", "compression_ratio_threshold"),
        *("no_speech_threshold", "condition_on_previous_text", "clip_timestamps"),
        *("word_timestamps", "hallucination_silence_threshold"),
    )
}


def _numbers(value: Any, kind: type) -> list[Any]:
    """From a list, or from text such as "1,2"."""
    return [
        kind(n) for n in (value.split(",") if isinstance(value, str) else value or ()) if n != ""
    ]


class OpenAIWhisperCall:
    """One call of `transcribe`, which is handed a stand-in for the model that watches `decode`."""

    def __init__(self, model: Any, name: str | None, pulse: Callable[[], None] = lambda: None):
        from whisper.tokenizer import get_tokenizer

        self.model, self.name, self.pulse = model, name, pulse
        tokenizer = get_tokenizer(model.is_multilingual, num_languages=model.num_languages)
        self.ids = _Ids.of(model.dims.n_vocab, piece_reader(tokenizer))
        self.record = _record("openai-whisper", "function", "whisper", "torch")
        self.record["versions"]["openai-whisper"] = self.record["versions"].pop("whisper")
        self.mel: Any = None  # of the open window

    def run(self, transcribe: Any, audio: Any, **options: Any) -> Any:
        """Returns what `transcribe` does."""
        from whisper import load_audio

        samples = load_audio(audio) if isinstance(audio, str) else audio
        self.code = inspect.unwrap(transcribe).__code__
        with _harmless():
            file = Path(audio) if isinstance(audio, str) else None
            heard = _host(samples) if hasattr(samples, "detach") else samples.astype(np.float32)
            self.record["audio"] = {
                "name": file.name if file else "array",
                "seconds": len(heard) / 16_000,
                "sha256": hashlib.sha256(heard.tobytes()).hexdigest(),
                "path": file and str(file.resolve()),
            }
            self._note_settings(transcribe, options)
        result = transcribe(
            _Proxy(self.model, decode=self._decode, call=self.model), samples, **options
        )
        with _harmless():
            self._note_segments(result["segments"])
        return result

    def _note_settings(self, transcribe: Any, options: Record) -> None:
        from whisper import DecodingOptions
        from whisper.tokenizer import TO_LANGUAGE_CODE

        call = vars(DecodingOptions()) | _bound(transcribe, None, None) | options
        ran = {ours: _plain(call.get(theirs)) for ours, theirs in OPENAI_WHISPER_OPTIONS.items()}
        spoken = (ran["language"] or "").lower() if self.model.is_multilingual else "en"
        listed, clips = (
            _numbers(ran["suppress_tokens"], int),
            _numbers(ran["clip_timestamps"], float),
        )
        if listed and -1 not in listed:
            listed += [self.ids.sot, *range(self.ids.id("translate"), self.ids.id("notimestamps"))]
        unset = {"beam_size": 1, "best_of": 1, "patience": 1, "max_new_tokens": 224}
        unset |= {"max_initial_timestamp": 30, "carry_initial_prompt": False}
        ran |= {name: ran[name] or value for name, value in unset.items()} | {
            "language": TO_LANGUAGE_CODE.get(spoken, spoken) or None,
            "suppress_tokens": listed,
            "clip_timestamps": [] if clips == [0] else clips,
        }
        if ran["length_penalty"] is None:
            del ran["length_penalty"]
        self.record["options"] = {
            k: v for k, v in ran.items() if OPENAI_WHISPER_OPTIONS[k] in options
        }
        half = call["fp16"] and self.model.device.type != "cpu"
        self.record["settings"] = (ran | OPENAI_WHISPER) | {
            "timestamp_rules": not ran["without_timestamps"],
            "length_plus_five": "length_penalty" in ran,
            "compute_type": "float16" if half else "float32",
            "seed": None,
        }
        if call["prefix"]:
            self.record["notes"].append("The prefix is in every prompt here, and in no emulation.")

    def _decode(self, mel: Any, options: Any) -> Any:
        from whisper.decoding import DecodingTask

        task, streams = DecodingTask(self.model, options), dict[int, _Stream]()
        raw: list[np.ndarray] = []

        def before(logits: Any, tokens: Any) -> None:
            self.pulse()
            with _harmless():
                raw[:] = _host(logits) if options.beam_size is None else ()  # beams change places

        def after(logits: Any, tokens: Any) -> None:
            with _harmless():
                for index, row in enumerate(raw):
                    stream = streams.setdefault(index, _Stream(self.ids.eot))
                    stream.see(int(tokens[index, -1]), row, _host(logits[index]))

        task.logit_filters = [_Proxy(None, apply=before), *task.logit_filters]
        task.logit_filters.append(_Proxy(None, apply=after))
        (result,) = task.run(mel[None])
        with _harmless():
            if mel is not self.mel:
                self.mel = mel
                self.record["windows"].append(self._window(mel, task.initial_tokens))
            self._note_attempt(task, result, streams.values())
        return result

    def _window(self, mel: Any, prompt: Sequence[int]) -> Record:
        """A window's position is no argument of any call. It shows only in the caller's frame."""
        frame: Any = inspect.currentframe()
        while frame.f_code is not self.code:
            frame = frame.f_back
        seek, frames = frame.f_locals["seek"], frame.f_locals["segment_size"]
        window = {"start": seek / 100, "end": (seek + frames) / 100, "frames": frames}
        return window | {"prompt": list(prompt), "attempts": [], "kept": 0, "mel": _host(mel)}

    def _note_attempt(self, task: Any, result: Any, streams: Any) -> None:
        window, settings = self.record["windows"][-1], self.record["settings"]
        capped = len(result.tokens) >= min(task.sample_len, task.n_ctx + 1 - task.sample_begin)
        chosen = result.tokens if capped else [*result.tokens, self.ids.eot]
        attempt = {
            "tokens": result.tokens,
            "stop": "cap" if capped else "eot",
            "temperature": float(result.temperature),
            "avg_logprob": result.avg_logprob,
            "compression_ratio": result.compression_ratio,
            "no_speech_prob": result.no_speech_prob,
            "steps": next(filter(None, (stream.steps(chosen) for stream in streams)), None),
        }
        window["attempts"].append(attempt | {"rejected_by": rejections(attempt, settings)})
        window["kept"] = None if is_silence(attempt, settings) else len(window["attempts"]) - 1

    def _note_segments(self, segments: Sequence[Record]) -> None:
        seeks, window = [round(100 * w["start"]) for w in self.record["windows"]], 0
        for segment in segments:
            window = seeks.index(segment["seek"], window)
            words = [
                (float(w["start"]), float(w["end"]), w["word"]) for w in segment.get("words", ())
            ]
            times = {edge: round(float(segment[edge]), 2) for edge in ("start", "end")}
            if segment["text"].strip():
                entry = {"text": segment["text"], "window": window, "words": words}
                self.record["segments"].append(times | entry)

    def finished(self) -> Record:
        shape = self.model.dims
        return _finish(self.record, self.ids, shape.n_vocab, shape.n_text_state, self.name)


def _watch_openai_whisper(stack: _Block, target: Any, done: Done, name: Any) -> None:
    import whisper

    calls = []

    def watched(transcribe: Any) -> Any:
        def run(model: Any, audio: Any, **options: Any) -> Any:
            call = None
            with _harmless():
                call = OpenAIWhisperCall(model, name) if model is target else None
            if call is None:
                return transcribe(model, audio, **options)
            calls.append(True)
            result = call.run(transcribe, audio, **options)
            with _harmless():
                done(call.finished())
            return result

        return run

    def leftovers(kind: Any, *_: Any) -> None:
        if not calls and kind is None:
            warnings.warn(
                "capture saw no call of model.transcribe or whisper.transcribe. It cannot see "
                "whisper.decode, or a transcribe that was imported by name before the block.",
                stacklevel=2,
            )

    stack.push(leftovers)
    owners: Any = (type(target), whisper)
    for owner in owners:
        stack.watch(target, owner, "transcribe", watched)


# ---- transformers, as in models/whisper/generation_whisper.py at 5.27

TRANSFORMERS: Record = {
    "top_k": 50,
    "prompt_reset_on_temperature": 0.499,  # it resets at 0.5 itself
    "history_includes_prompt": True,
    "beam_rules_on_log_probs": True,
    "beam_length_counts_eot": True,
    "beam_waits_for_leader": False,
    "beam_runs_until_beaten": True,
    "gates_on_ids": True,
    "keep_last_attempt": True,
    "seeks_in_one_window": True,
    "total_tokens": 448,
}
_UNMODELLED = (
    *("top_p", "min_p", "typical_p", "bad_words_ids", "sequence_bias", "min_new_tokens"),
    *("early_stopping", "exponential_decay_length_penalty", "num_return_sequences"),
)


class TransformersCall:
    """One call of `generate`, run on a shallow copy of the model. Each item gets a record."""

    def __init__(self, model: Any, tokenizer: Any, name: Any, pulse: Any = lambda: None) -> None:
        self.pulse = pulse
        self.name, self.size = name or model.name_or_path or None, model.config.vocab_size
        self.ids = _Ids.of(self.size, piece_reader(tokenizer))
        self.records: dict[int, Record] = {}
        self.model = copy.copy(model)
        hooks = ("generate_with_fallback", "_get_logits_processor", "_need_fallback")
        for method in (*hooks, "_retrieve_avg_logprobs", "_retrieve_segment"):
            vars(self.model)[method] = self._hooked(getattr(self.model, method), method)

    def _hooked(self, original: Any, method: str) -> Any:
        before, after = (getattr(self, f"_{w}_{method.lstrip('_')}", None) for w in ("pre", "post"))

        def hook(*arguments: Any, **options: Any) -> Any:
            self.pulse()
            with _harmless():
                call = _bound(original, *arguments, **options)
                if before:
                    before(call)
            result = original(*arguments, **options)
            with _harmless():
                after(call, result)  # type: ignore[misc]
            return result

        return hook

    def run(self, generate: Any, *arguments: Any, **options: Any) -> Any:
        with _harmless():
            self.call = _bound(generate, self.model, *arguments, **options)
        return generate(self.model, *arguments, **options)

    def _pre_generate_with_fallback(self, call: Record) -> None:
        self.outer, self.windows = call, list[Record]()
        mask, total = call["attention_mask"], self.call["input_features"].shape[-1]
        for row, item in enumerate(call["batch_idx_map"]):
            mel, seek = _host(call["segment_input"][row]), int(call["seek"][item])
            heard = (
                _padding(_host(self.call["input_features"][item]))[1] if total <= 3000 else total
            )
            frames = max(1, min(3000, (heard if mask is None else int(mask[item].sum())) - seek))
            prompt = [t for t in call["decoder_input_ids"][row].tolist() if t != self.ids.eot]
            window = {"start": seek / 100, "end": (seek + frames) / 100, "frames": frames}
            self.windows.append(window | {"prompt": prompt, "attempts": [], "mel": mel})
        self.retrying = list(range(len(self.windows)))

    def _post_get_logits_processor(self, call: Record, processors: Any) -> None:
        """This is called once an attempt, with the configuration that finally holds."""
        self.rows, self.retrying, config = self.retrying, [], call["generation_config"]
        for row, item in enumerate(self.outer["batch_idx_map"]):
            if item not in self.records:
                self.records[item] = self._started(config, processors, self.windows[row])
        self.streams = [_Stream(self.ids.eot) for _ in self.rows]
        if (config.num_beams or 1) > 1:
            return
        raw: list[np.ndarray] = []

        def first(input_ids: Any, scores: Any) -> Any:
            with _harmless():
                raw.clear()
                raw.extend(_host(scores))
            return scores

        def last(input_ids: Any, scores: Any) -> Any:
            with _harmless():
                seen = zip(input_ids[:, -1].tolist(), raw, _host(scores), strict=True)
                for stream, step in zip(self.streams, seen, strict=False):
                    stream.see(*step)
            return scores

        warpers = [i for i, p in enumerate(processors) if "Warper" in type(p).__name__]
        processors.insert(min(warpers, default=len(processors)), last)
        processors.insert(0, first)

    def _started(self, config: Any, processors: Any, window: Record) -> Record:
        long, prompt = not self.outer["is_shortform"], window["prompt"]
        record = _record("transformers", "long-form" if long else "short-form", "transformers")
        found = {type(processor).__name__: processor for processor in processors}
        listed = getattr(found.get("SuppressTokensLogitsProcessor"), "suppress_tokens", ())
        blank = found.get("SuppressTokensAtBeginLogitsProcessor")
        blank = getattr(blank, "begin_suppress_tokens", ())
        ran = self.ids.prompt_settings(prompt) or {"decoder_prompt": self.ids.spelled(prompt)}
        ran.pop("always_task_tokens", None)
        if self.ids.eot > 50256 and not getattr(config, "language", None):
            ran["language"] = None
        conditioned = bool(config.condition_on_prev_tokens)
        if long and not conditioned and ran.get("initial_prompt"):  # it goes to every window
            ran["hotwords"] = self.ids.text(ran.pop("initial_prompt")).strip()
        bare = len(prompt) - (prompt.index(self.ids.sot) if self.ids.sot in prompt else 0)
        latest = getattr(config, "max_initial_timestamp_index", None)
        ran |= {
            "suppress_tokens": self.ids.suppressed(listed),
            "suppress_blank": len(blank) > 0,
            "repetition_penalty": config.repetition_penalty or 1.0,
            "no_repeat_ngram_size": config.no_repeat_ngram_size or 0,
            "max_initial_timestamp": 30 if latest is None else latest / 50,
            "beam_size": config.num_beams or 1,
            "length_penalty": 1.0 if config.length_penalty is None else config.length_penalty,
            "top_k": config.top_k or 0,
            "max_new_tokens": config.max_new_tokens
            or (448 - bare if config.max_length == 448 else config.max_length - len(prompt)),
            "temperature": [float(t or 0) for t in self.outer["temperatures"]],
            "compression_ratio_threshold": config.compression_ratio_threshold,
            "log_prob_threshold": config.logprob_threshold,
            "no_speech_threshold": config.no_speech_threshold,
            "condition_on_previous_text": conditioned,
            "compute_type": str(self.model.dtype).removeprefix("torch."),
        }
        record["options"] = ran
        record["settings"] = (TRANSFORMERS | ran) | {
            "padding": "mel" if long else _padding(window["mel"])[0].replace("none", "mel"),
            "chunking": "sequential" if long else "none",
            "timestamp_rules": "WhisperTimeStampLogitsProcessor" in found,
            "seed": None,
        }
        extras = [n for n in _UNMODELLED if getattr(config, n, None) not in (None, False, 1)]
        extras += [n for n in ("logits_processor", "prefix_allowed_tokens_fn") if self.call[n]]
        if extras:
            record["notes"].append(f"No setting stands for {', '.join(extras)}, which also ran.")
        return record

    def _pre_need_fallback(self, call: Record) -> None:
        self.mean: float | None = None

    def _post_retrieve_avg_logprobs(self, call: Record, mean: Any) -> None:
        self.mean = float(mean)

    def _post_need_fallback(self, call: Record, verdict: Any) -> None:
        index, chosen = call["index"], call["seek_sequence"].tolist()
        row, ended = self.rows[index], chosen[-1] == self.ids.eot
        steps, temperature = self.streams[index].steps(chosen), float(call["temperature"] or 0)
        if self.mean is None and steps and not temperature:
            self.mean = float(steps["after"]["logprob"].mean())
        detectors = [p for p in call["logits_processor"] or () if hasattr(p, "no_speech_prob")]
        attempt = {
            "tokens": chosen[: len(chosen) - ended],
            "stop": "eot" if ended else "cap",
            "temperature": temperature,
            "avg_logprob": self.mean,
            "compression_ratio": compression(id_bytes(chosen)),
            "no_speech_prob": float(detectors[0].no_speech_prob[index]) if detectors else None,
            "steps": steps,
        }
        settings = self.records[self.outer["batch_idx_map"][row]]["settings"]
        attempt["rejected_by"] = rejections(attempt, settings) if verdict[0] else ()
        self.windows[row]["attempts"].append(attempt)
        if verdict[0]:
            self.retrying.append(row)

    def _post_generate_with_fallback(self, call: Record, result: Any) -> None:
        for window, item, skipped in zip(
            self.windows, call["batch_idx_map"], result[2], strict=False
        ):
            kept = None if skipped else len(window["attempts"]) - 1
            self.records[item]["windows"].append(window | {"kept": kept})

    def _post_retrieve_segment(self, call: Record, result: Any) -> None:
        record = self.records[call["prev_idx"]]
        index, window = len(record["windows"]) - 1, record["windows"][-1]
        for segment in result[0]:
            start, end = (round(float(segment[edge]), 2) for edge in ("start", "end"))
            if max(segment["tokens"].tolist(), default=0) < self.ids.first_timestamp:
                end = window["end"]  # it counts the padding
            if (text := self.ids.text(segment["tokens"].tolist())).strip():
                entry = {"start": max(start, 0.0), "end": end, "text": text, "window": index}
                record["segments"].append(entry)

    def finished(self) -> list[Record]:
        width = self.model.config.d_model
        return [_finish(r, self.ids, self.size, width, self.name) for r in self.records.values()]


def _watch_transformers(stack: _Block, target: Any, done: Done, name: Any, tokenizer: Any) -> None:
    model = target if hasattr(target, "generate_with_fallback") else target.model
    if (tokenizer := tokenizer or getattr(target, "tokenizer", None)) is None:
        from transformers import AutoTokenizer

        tokenizer = AutoTokenizer.from_pretrained(model.name_or_path)

    def watched(generate: Any) -> Any:
        def run(owner: Any, *arguments: Any, **options: Any) -> Any:
            call = None
            with _harmless():
                call = TransformersCall(owner, tokenizer, name) if owner is model else None
            if call is None:
                return generate(owner, *arguments, **options)
            result = call.run(generate, *arguments, **options)
            with _harmless():
                for record in call.finished():
                    done(record)
            return result

        return run

    stack.watch(model, type(model), "generate", watched)


# ---- TensorRT-LLM, as in tensorrt_llm/runtime/model_runner_cpp.py at 0.17.0 and 1.3.0rc5

TRTLLM: Record = {
    "length_penalty": 0,
    "chunking": "none",
    "always_task_tokens": True,
    "prefix_is_output": False,
    "history_includes_prompt": True,
    "rule_order": "processors-first",
    "beam_rules_on_log_probs": True,
    "beam_length_counts_eot": True,
    "beam_waits_for_leader": False,
    "keep_unclosed_text": True,
}
TRTLLM_PENALTIES = ("repetition_penalty", "presence_penalty", "frequency_penalty")
_DROPPED = (
    *("seed", "min_length", "beam_width", "beam_size", "embedding_bias", "logits_processor"),
    *("suppress_tokens", "suppress_blank", "best_of", "patience", "language", "max_tokens"),
)
_NO_SETTING = (
    *("min_p", "min_tokens", "early_stopping", "beam_search_diversity_rate", "top_p_decay"),
    *("prompt_ignore_length", "stop_words_list", "logits_processor_names"),
)
_SAMPLING = (
    *TRTLLM_PENALTIES,
    *("num_beams", "top_k", "top_p", "temperature", "random_seed", "length_penalty"),
    *("no_repeat_ngram_size", "min_p", "min_tokens", "early_stopping", "top_p_decay"),
    *("beam_search_diversity_rate", "prompt_ignore_length"),
)


def installs_processors(runner_class: Any) -> bool:
    """Up to 0.18, `from_dir` takes logits_processor_map, and drops it for an encoder-decoder.

    The commit that mended that also added this argument. A version would not tell: development
    builds of 0.18.0 have the fix, and 0.18.2 has not.
    """
    return "gather_generation_logits" in inspect.signature(runner_class.from_dir).parameters


def _as_keywords(call: Record) -> Record:
    """A `sampling_config` object takes the place of every sampling keyword."""
    if (config := call.get("sampling_config")) is None:
        return call
    own = {"num_beams": "beam_width", "random_seed": "seed"}
    return call | {name: getattr(config, own.get(name, name), None) for name in _SAMPLING}


def _after_layers(row: np.ndarray, history: list[int], words: Any, call: Record) -> np.ndarray:
    """What the engine's penalty and ban layers make of a row, but for temperature."""
    row, (seen, counts) = row.copy(), np.unique(history, return_counts=True)
    penalty, heat = call.get("repetition_penalty") or 1.0, call.get("temperature") or 1.0
    row[seen] = np.where(row[seen] < 0, row[seen] * penalty, row[seen] / penalty)
    presence, frequency = (call.get(name) or 0.0 for name in TRTLLM_PENALTIES[1:])
    row[seen] -= heat * (presence + frequency * counts)
    size = call.get("no_repeat_ngram_size")
    grams = [history[i : i + size] for i in range(len(history) - size + 1)] if size else []
    for *opening, last in (*grams, *(words or ())):
        if list(opening) == history[len(history) - len(opening) :] and last < len(row):
            row[last] = -np.inf
    return row


class LogitsTap:
    """Clones a runner's logits inside a post-processor, the only place where they are raw."""

    NAME = "workbench"

    def __init__(self, size: int = 0) -> None:
        self.size, self.lock = size, threading.Lock()
        self.call: Record | None = None
        self.streams: dict[int, _Stream] = {}

    def processor(self, inner: Any = None) -> Any:
        """A post-processor that records, around the user's own if there is one."""

        def process(req_id: int, logits: Any, token_ids: Any, stream: int, client: Any) -> None:
            call, raw = self.call, None
            # Under beams the rows follow slots, and no slot holds one hypothesis.
            if call is not None and len(token_ids) == 1:
                with _harmless(), on_stream(logits, stream):
                    raw = _host(logits[0, 0, : self.size])
            if inner is not None:
                inner(req_id, logits, token_ids, stream, client)
            if call is not None and raw is not None:
                with _harmless(), on_stream(logits, stream):
                    row = raw if inner is None else _host(logits[0, 0, : self.size])
                    words = (call.get("bad_words_list") or [None])[0]
                    row = _after_layers(row, list(token_ids[0]), words, call)
                    seen = self.streams.setdefault(req_id, _Stream(call["end_id"]))
                    seen.see(token_ids[0][-1], raw, row)

        return process

    def generate(self, generate: Any, prompts: Any, call: Record) -> tuple[Any, list[Record]]:
        """Returns the runner's output, and an attempt for each of its items."""
        with self.lock:
            self.call, self.streams = None, {}
            with _harmless():
                words = call.get("bad_words_list") or [None]
                if all(listed == words[0] for listed in words):
                    self.call = _as_keywords(call)
            names = call.get("logits_processor_names") or [self.NAME] * len(prompts)
            try:
                outputs = generate(prompts, **call | {"logits_processor_names": names})
            finally:
                self.call = None
            streams = [self.streams[key] for key in sorted(self.streams)]  # ids follow the batch
        attempts = []
        with _harmless():
            attempts = runner_attempts(outputs, prompts, call)
            for attempt, stream in zip(attempts, streams, strict=False):
                ending = [call["end_id"]] if attempt["stop"] == "eot" else []
                if len(streams) == len(attempts):
                    attempt["steps"] = stream.steps(attempt["tokens"] + ending)
        return outputs, attempts


def on_stream(logits: Any, stream: int) -> Any:
    """The engine's CUDA stream, on which a post-processor must work."""
    torch = sys.modules["torch"]
    if not logits.is_cuda:
        return contextlib.nullcontext()
    return torch.cuda.stream(torch.cuda.ExternalStream(stream))


def runner_attempts(outputs: Any, prompts: Any, call: Record) -> list[Record]:
    """A row of output_ids is the prompt, the tokens, and then end_id as padding."""
    rows = (outputs["output_ids"] if isinstance(outputs, Mapping) else outputs)[:, 0].tolist()
    cap, attempts = call.get("max_new_tokens", 1), []
    for row, prompt in zip(rows, prompts, strict=False):
        tokens = [*row[len(prompt) : len(prompt) + cap], call["end_id"]]
        tokens = tokens[: tokens.index(call["end_id"])]
        stop = "cap" if len(tokens) >= cap else "eot"
        attempts.append({"tokens": tokens, "stop": stop, "steps": None})
    return attempts


def engine_compute_type(pretrained_config: Mapping[str, Any]) -> str:
    algorithm = (pretrained_config.get("quantization") or {}).get("quant_algo")
    bits = re.match(r"W([48])A16", str(algorithm))  # as in W4A16_GPTQ
    return (f"int{bits[1]}_" if bits else "") + str(pretrained_config["dtype"])


def _runner_compute_type(runner: Any, notes: list[str]) -> str:
    if known := getattr(runner, "_compute_type", None):
        return str(known)
    dtype = str(runner.dtype).removeprefix("torch.")
    if (mode := getattr(getattr(runner, "model_config", None), "quant_mode", None)) is None:
        notes.append(f"The runner computes in {dtype}, and does not say if it has int weights.")
        return dtype
    if mode.has_int4_weights:
        return f"int4_{dtype}"
    return f"int8_{dtype}" if mode.has_int8_weights else dtype


def _runner_record(
    runner: Any, call: Record, item: int, attempt: Record, piece: Any, profile: str | None
) -> Any:
    prompt, own = call["prompts"][item].tolist(), _Ids.of(runner.vocab_size, piece)
    readings = {None: own} | {name: _Ids(*ids, piece) for name, ids in _FAMILIES.items()}
    for vocabulary, ids in readings.items():  # a prompt that makes sense in another vocabulary
        if (ran := ids.prompt_settings(prompt)) and ids.eot == call["end_id"]:
            ran["vocabulary"] = vocabulary
            break
    else:
        ids, ran = own, {"decoder_prompt": own.spelled(prompt)}
    mel = _host(call["encoder_input_features"][item]).T
    padding, frames = _padding(mel)
    words = (call.get("bad_words_list") or [[]] * (item + 1))[item] or []
    top_k, top_p = call.get("top_k") or 0, call.get("top_p") or 0
    if call.get("temperature") == 0 and top_k:
        top_k = 1
    samples = (call.get("num_beams") or 1) == 1 and top_k != 1 and bool(top_k or top_p)
    temperature = float(call.get("temperature") or 1) if samples else 0.0
    names = (*TRTLLM_PENALTIES, "no_repeat_ngram_size", "length_penalty")
    ran |= {name: call[name] for name in names if call.get(name) is not None}
    ran |= {
        "padding": padding,
        "suppress_tokens": ids.suppressed(word[0] for word in words if len(word) == 1),
        "beam_size": call.get("num_beams") or 1,
        "max_new_tokens": call.get("max_new_tokens", 1),
        "temperature": [temperature],
    }
    ran |= {"top_k": top_k, "seed": call.get("random_seed")} if samples else {}
    example = "example-dataset" if padding == "waveform" else "example-file"
    if not installs_processors(type(runner)):
        example += "-0.18"
    record = _record("trtllm", profile or example, "tensorrt_llm")
    precision = _runner_compute_type(runner, record["notes"])
    record["options"], record["settings"] = ran, TRTLLM | ran | {"compute_type": precision}
    text = ids.text(attempt["tokens"])
    attempt |= {"temperature": temperature, "compression_ratio": compression(text.strip().encode())}
    if ids.eot != call["end_id"]:
        attempt["steps"] = None
        record["notes"].append(f"end_id was {call['end_id']}; this model ends with {ids.eot}.")
    if attempt["steps"]:
        attempt["avg_logprob"] = attempt["steps"]["after"]["logprob"].sum().item() / (
            len(attempt["tokens"]) + 1
        )
    elif installs_processors(type(runner)):
        record["notes"].append(
            "The engine gave no logits: that takes num_beams=1, and a runner that was built "
            "inside a capture of the class ModelRunnerCpp."
        )
    else:
        record["notes"].append("This release of TensorRT-LLM offers no way to get its logits.")
    window = {"start": 0.0, "end": frames / 100, "frames": frames, "prompt": prompt}
    record["windows"].append(window | {"attempts": [attempt], "kept": 0, "mel": mel})
    if text.strip():
        record["segments"].append({"start": 0.0, "end": frames / 100, "text": text, "window": 0})
    if dropped := [name for name in _DROPPED if name in call]:
        record["notes"].append(f"The runner silently drops {', '.join(dropped)}.")
    if call.get("temperature") not in (None, 0, 1) and not samples:
        record["notes"].append("temperature alone never samples: that takes top_k or top_p.")
    extras = [name for name in _NO_SETTING if call.get(name) is not None]
    if samples and 0 < top_p < 1:
        extras.append("top_p")
    if any(len(word) > 1 for word in words):
        extras.append("bad words of several tokens")
    if extras:
        record["notes"].append(f"No setting stands for {', '.join(extras)}, which also ran.")
    return record, ids


def _watch_runner(
    stack: _Block, holder: Any, done: Done, name: Any, tokenizer: Any, for_size: Any
) -> None:
    target = getattr(holder, "model_runner_cpp", holder)
    tokenizer = tokenizer or getattr(holder, "tokenizer", None)
    profile = "whisperlive" if type(holder).__module__.startswith("whisper_live.") else None
    kind = target if isinstance(target, type) else type(target)
    readers: dict[int, Callable[[int], bytes]] = {}

    def reader(size: int) -> Callable[[int], bytes]:
        if size not in readers:
            file = Path("assets", "multilingual.tiktoken" if size > 51864 else "gpt2.tiktoken")
            given = tokenizer or (for_size and for_size(size))
            if given is None and not file.is_file():
                raise ValueError(f"A runner has no tokenizer, and {file} is absent: pass one.")
            readers[size] = piece_reader(file if given is None else given)
        return readers[size]

    def built(from_dir: Any) -> Any:
        @functools.wraps(from_dir.__func__)
        def build(cls: Any, engine_dir: Any, *arguments: Any, **options: Any) -> Any:
            tap = None
            with _harmless():
                if installs_processors(cls) and not options.get("is_orchestrator_mode"):
                    own = {LogitsTap.NAME: None} | dict(options.get("logits_processor_map") or {})
                    tap = LogitsTap()
                    options["logits_processor_map"] = {k: tap.processor(v) for k, v in own.items()}
            runner = from_dir.__func__(cls, engine_dir, *arguments, **options)
            with _harmless():
                if tap:
                    tap.size, runner._tap = runner.vocab_size, tap
                config = json.loads(Path(engine_dir, "decoder", "config.json").read_bytes())
                runner._compute_type = engine_compute_type(config["pretrained_config"])
            return runner

        return classmethod(build)

    def watched(generate: Any) -> Any:
        def run(runner: Any, batch_input_ids: Any, **call: Any) -> Any:
            if runner is not target and kind is not target:
                return generate(runner, batch_input_ids, **call)
            if call.get("streaming") or call.get("end_id") is None:
                warnings.warn("capture needs end_id, and no streaming.", stacklevel=2)
                return generate(runner, batch_input_ids, **call)
            attempts = None
            if tap := getattr(runner, "_tap", None):
                outputs, attempts = tap.generate(generate.__get__(runner), batch_input_ids, call)
            else:
                outputs = generate(runner, batch_input_ids, **call)
            with _harmless():
                size, seen = runner.vocab_size, _as_keywords(call) | {"prompts": batch_input_ids}
                for i, attempt in enumerate(
                    attempts or runner_attempts(outputs, batch_input_ids, call)
                ):
                    record, ids = _runner_record(runner, seen, i, attempt, reader(size), profile)
                    done(_finish(record, ids, size, runner.hidden_size, name))
            return outputs

        return run

    if kind is target:
        stack.patch(kind, "from_dir", built)
    else:
        reader(target.vocab_size)
    stack.watch(target, kind, "generate", watched)


# ---- capture


class _Block(contextlib.ExitStack):
    """One open `capture` block. Blocks can overlap, and end in any order."""

    lock = threading.Lock()
    # For each patched method: its own value on the class, the method in force, and the wrappers.
    patched: ClassVar[dict[tuple[Any, str], tuple[Any, Any, list[Any]]]] = {}
    of_this_thread: ClassVar[contextvars.ContextVar[tuple[_Block, ...]]] = contextvars.ContextVar(
        "capture blocks", default=()
    )

    def __init__(self) -> None:
        super().__init__()
        self.target: Any = None  # the model that is watched, while the block is open
        self.callback(setattr, self, "target", None)
        still_open = [block for block in self.of_this_thread.get() if block.target is not None]
        self.of_this_thread.set((*still_open, self))

    def takes_the_call(self) -> bool:
        """A call goes to the blocks that its own thread or task has open; with none, to any."""
        own = [block for block in self.of_this_thread.get() if block.target is self.target]
        return self.target is not None and (self in own or not own)

    def watch(self, target: Any, owner: Any, name: str, wrap: Any) -> None:
        """Pass the calls of `owner.name` that are this block's through `wrap`."""
        self.target = target

        def gated(method: Any) -> Any:
            watched = wrap(method)

            @functools.wraps(method)  # callers such as pipelines read the signature
            def call(*arguments: Any, **options: Any) -> Any:
                return (watched if self.takes_the_call() else method)(*arguments, **options)

            return call

        self.patch(owner, name, gated)

    def patch(self, owner: Any, name: str, wrap: Any) -> None:
        with self.lock:
            unpatched: Any = vars(owner).get(name), getattr(owner, name), []
            self.patched.setdefault((owner, name), unpatched)[2].append(wrap)
            self._install(owner, name)
        self.callback(self._unpatch, owner, name, wrap)

    def _unpatch(self, owner: Any, name: str, wrap: Any) -> None:
        with self.lock:
            self.patched[owner, name][2].remove(wrap)
            self._install(owner, name)

    def _install(self, owner: Any, name: str) -> None:
        """The wrappers of the open blocks around the original; with none, the original."""
        own, method, wraps = self.patched[owner, name]
        for wrap in wraps:
            method = wrap(method)
        if wraps:
            setattr(owner, name, method)
            return
        del self.patched[owner, name]
        if own is None:
            delattr(owner, name)
        else:
            setattr(owner, name, own)


@contextlib.contextmanager
def watching(
    model: Any, done: Done, name: Any, tokenizer: Any = None, for_size: Any = None
) -> Iterator[None]:
    """Hand `done` a record for each item that `model` decodes within the block.

    `for_size` gives a tokenizer for a runner that has none, by the size of its vocabulary.
    """
    inner, runner = getattr(model, "model", None), getattr(model, "model_runner_cpp", model)
    with _Block() as stack:
        if hasattr(model, "hf_tokenizer") or hasattr(inner, "hf_tokenizer"):
            _watch_faster_whisper(stack, model, done, name)
        elif hasattr(model, "generate_with_fallback") or hasattr(inner, "generate_with_fallback"):
            _watch_transformers(stack, model, done, name, tokenizer)
        elif hasattr(model, "dims") and hasattr(model, "install_kv_cache_hooks"):
            _watch_openai_whisper(stack, model, done, name)
        elif hasattr(runner, "from_dir") and hasattr(runner, "generate"):
            _watch_runner(stack, model, done, name, tokenizer, for_size)
        elif hasattr(getattr(model, "decoder", None), "decoder_generation_session"):
            raise ValueError(
                f"This {type(model).__name__} uses TensorRT-LLM's Python session, which capture "
                "cannot record. Start it without --use_py_session (in WhisperLive, "
                "--trt_py_session), or give its text to `workbench diagnose` with the audio."
            )
        else:
            raise ValueError(
                f"Cannot capture a {type(model).__name__}. Give faster-whisper's WhisperModel, a "
                "transformers Whisper model or pipeline, openai-whisper's model, or "
                "TensorRT-LLM's ModelRunnerCpp."
            )
        yield


@contextlib.contextmanager
def capture(model: Any, *, name: str | None = None, tokenizer: Any = None) -> Iterator[list[Run]]:
    """Record the calls of `model` within the block: one `Run` for each recording or batch item.

    `name` says which weights these are, such as "large-v2". A TensorRT-LLM runner needs a
    `tokenizer` or the path of its .tiktoken file, unless the object that holds it has one, or that
    file lies in ./assets as in NVIDIA's example.
    """
    runs: list[Run] = []
    with watching(model, lambda record: runs.append(Run(record)), name, tokenizer):
        yield runs
