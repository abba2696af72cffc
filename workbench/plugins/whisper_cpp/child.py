"""Calls libwhisper, in a process of its own: the library aborts on what it does not like.

Run as a script, so that it starts at once. It reads one pickled order on stdin, and writes pickled
events on stdout:

    ("version", text)
    ("window", language id)
    ("row", ids so far, logits as float32 bytes)   at each step of each decoder
    ("segments", [(start, end, text as bytes, ids)], seconds)   at the end of each call
    ("error", message)
"""

from __future__ import annotations

import ctypes
import os
import pickle
import re
import sys
import threading
import time
from collections.abc import Callable
from ctypes import c_bool, c_char_p, c_float, c_int, c_int64, c_size_t, c_void_p
from typing import Any

OLDEST, NEWEST = (1, 8, 3), (1, 9, 3)  # the releases whose whisper.h declares these structures


def _fields(*groups: tuple[Any, str]) -> list[tuple[str, Any]]:
    return [(name, kind) for kind, names in groups for name in names.split()]


class Token(ctypes.Structure):
    _fields_ = _fields(
        (c_int, "id tid"), (c_float, "p plog pt ptsum"), (c_int64, "t0 t1 t_dtw"), (c_float, "vlen")
    )


class ContextParameters(ctypes.Structure):
    _fields_ = _fields(
        *((c_bool, "use_gpu flash_attn"), (c_int, "gpu_device"), (c_bool, "dtw_token_timestamps")),
        *((c_int, "dtw_aheads_preset dtw_n_top"), (c_size_t, "n_heads"), (c_void_p, "heads")),
        (c_size_t, "dtw_mem_size"),
    )


OnWindow = ctypes.CFUNCTYPE(c_bool, c_void_p, c_void_p, c_void_p)
OnRow = ctypes.CFUNCTYPE(None, c_void_p, c_void_p, ctypes.POINTER(Token), c_int, c_void_p, c_void_p)


class Parameters(ctypes.Structure):
    _fields_ = _fields(
        (c_int, "strategy n_threads n_max_text_ctx offset_ms duration_ms"),
        (c_bool, "translate no_context no_timestamps single_segment print_special print_progress"),
        (c_bool, "print_realtime print_timestamps token_timestamps"),
        *((c_float, "thold_pt thold_ptsum"), (c_int, "max_len"), (c_bool, "split_on_word")),
        *((c_int, "max_tokens"), (c_bool, "debug_mode"), (c_int, "audio_ctx")),
        *((c_bool, "tdrz_enable"), (c_char_p, "suppress_regex initial_prompt")),
        *((c_bool, "carry_initial_prompt"), (ctypes.POINTER(c_int), "prompt_tokens")),
        *((c_int, "prompt_n_tokens"), (c_char_p, "language")),
        (c_bool, "detect_language suppress_blank suppress_nst"),
        (c_float, "temperature max_initial_ts length_penalty temperature_inc"),
        (c_float, "entropy_thold logprob_thold no_speech_thold"),
        *((c_int, "best_of beam_size"), (c_float, "patience")),
        (c_void_p, "on_segment segment_data on_progress progress_data"),
        *((OnWindow, "on_window"), (c_void_p, "window_data on_abort abort_data")),
        *((OnRow, "on_row"), (c_void_p, "row_data grammar_rules")),
        *((c_size_t, "n_grammar_rules i_start_rule"), (c_float, "grammar_penalty")),
        *((c_bool, "vad"), (c_char_p, "vad_model_path"), (c_int * 6, "vad_params")),
    )


def version_fault(version: str) -> str | None:
    if OLDEST <= tuple(map(int, re.findall(r"\d+", version)[:3])) <= NEWEST:
        return None
    known = " to ".join(".".join(map(str, release)) for release in (OLDEST, NEWEST))
    return (
        f"This pywhispercpp holds whisper.cpp {version}, and only the structures of {known} are "
        "known. Install pywhispercpp==1.5.1, or emulate the backend"
    )


def transcribe(order: dict[str, Any], send: Callable[..., None]) -> None:
    library = ctypes.CDLL(order["library"])

    def function(name: str, result: Any, *arguments: Any) -> Any:
        return ctypes.CFUNCTYPE(result, *arguments)((f"whisper_{name}", library))

    send("version", version := function("version", c_char_p)().decode())
    if fault := version_fault(version):
        return send("error", fault)
    loading = function("context_default_params", ContextParameters)()
    for name, value in order["loading"].items():
        setattr(loading, name, value)
    load = function("init_from_file_with_params", c_void_p, c_char_p, ContextParameters)
    if not (context := load(order["model"], loading)):
        return send("error", "It could not load the model")
    row_bytes = 4 * function("n_vocab", c_int, c_void_p)(context)
    language = function("full_lang_id", c_int, c_void_p)

    waited, one_at_a_time = 0.0, threading.Lock()

    def report(*event: Any) -> None:
        """The library waits while its rows are read, and that is no time of its own."""
        nonlocal waited
        with one_at_a_time:
            start = time.perf_counter()
            send(*event)
            waited += time.perf_counter() - start

    def on_window(*_: Any) -> bool:
        report("window", language(context))
        return True

    def on_row(_: int, state: int, tokens: Any, count: int, row: int, data: int) -> None:
        report("row", tuple(tokens[i].id for i in range(count)), ctypes.string_at(row, row_bytes))

    def of_segment(name: str, result: Any, *indices: int) -> Any:
        return function(f"full_{name}", result, c_void_p, *[c_int] * len(indices))(
            context, *indices
        )

    given = order["members"]
    members = function("full_default_params", Parameters, c_int)(given["beam_size"] > 1)
    if ids := given.pop("prompt_tokens", ()):
        given |= {"prompt_tokens": (c_int * len(ids))(*ids), "prompt_n_tokens": len(ids)}
    given |= {"on_window": OnWindow(on_window), "on_row": OnRow(on_row), "print_progress": False}
    for name, value in given.items():
        setattr(members, name, value)
    full = function("full", c_int, c_void_p, Parameters, c_char_p, c_int)
    for _ in range(order["calls"]):
        waited, start = 0.0, time.perf_counter()
        if status := full(context, members, order["samples"], len(order["samples"]) // 4):
            return send("error", f"whisper_full returned {status}")
        seconds = time.perf_counter() - start - waited
        segments = [
            (
                *(of_segment(f"get_segment_{t}", c_int64, i) / 100 for t in ("t0", "t1")),
                of_segment("get_segment_text", c_char_p, i),
                [
                    of_segment("get_token_id", c_int, i, j)
                    for j in range(of_segment("n_tokens", c_int, i))
                ],
            )
            for i in range(of_segment("n_segments", c_int))
        ]
        send("segments", segments, seconds)
    return None


def main() -> None:
    events, lock = os.fdopen(os.dup(1), "wb"), threading.Lock()
    os.dup2(2, 1)  # whatever the library prints is part of its log

    def send(*event: Any) -> None:
        with lock:  # decoders call from several threads
            try:
                pickle.dump(event, events)
                events.flush()
            except OSError:  # nobody is listening, and a callback cannot raise
                os._exit(1)

    transcribe(pickle.load(sys.stdin.buffer), send)


if __name__ == "__main__":
    main()
