"""Is a sweep's `decode_seconds` what a bare call of the engine takes?

python benchmarks/decode_time.py [ENGINE ...] [--rounds N] [--cpu-time]

Each round sweeps a bundled clip, with recording and listening as usual, and times the engine's own
call on it. The two take turns in going first, and their medians are compared. On a busy machine,
--cpu-time gives both the process's CPU time for a clock; that cannot serve whisper.cpp, which runs
in a process of its own.
"""

import argparse
import os
import time
from collections.abc import Callable

import numpy as np

import workbench as wb
from workbench.audio import RATE, read_audio
from workbench.backends import stopwatch
from workbench.checkpoints import open_checkpoint

Call = Callable[[np.ndarray], object]
CLIP = wb.bundled("one-talker")
SHARED = {"model": "tiny", "device": "cpu", "language": "en", "temperature": 0}


def faster_whisper(beam_size: int) -> Call:
    from workbench.backends.faster_whisper.loading import whisper_model

    model = whisper_model(open_checkpoint("tiny"), "cpu")
    how = {"language": "en", "temperature": 0, "beam_size": beam_size}
    return lambda samples: list(model.transcribe(samples, **how)[0])


def openai_whisper(beam_size: int) -> Call:
    from workbench.plugins.openai_whisper.running import loaded_model

    model = loaded_model(open_checkpoint("tiny"), "cpu")
    return lambda samples: model.transcribe(samples, language="en", temperature=0, fp16=False)


def transformers(beam_size: int) -> Call:
    from transformers import WhisperFeatureExtractor

    from workbench.plugins.transformers.running import loaded_model

    model = loaded_model(open_checkpoint("tiny"), "cpu", "float32")
    extract = WhisperFeatureExtractor()
    return lambda samples: model.generate(
        **extract(samples, sampling_rate=RATE, return_tensors="pt"), language="en"
    )


def whisper_cpp(beam_size: int) -> Call:
    from pywhispercpp.model import Model

    from workbench.plugins.whisper_cpp.library import model_file

    threads = int(os.environ.get("OMP_NUM_THREADS") or min(4, os.cpu_count() or 1))
    file, _ = model_file(open_checkpoint("tiny"))
    how = {"n_threads": threads, "language": "en", "temperature_inc": 0, "print_progress": False}
    return Model(str(file), redirect_whispercpp_logs_to=None, **how).transcribe


CASES = [
    ("faster-whisper", 1, faster_whisper),
    ("faster-whisper", 5, faster_whisper),
    ("openai-whisper", 1, openai_whisper),
    ("transformers", 1, transformers),
    ("whisper.cpp", 1, whisper_cpp),
]


def bare_seconds(call: Call, samples: np.ndarray) -> float:
    start = stopwatch.now()
    call(samples)
    return stopwatch.now() - start


def main(engines: list[str], rounds: int) -> None:
    samples = read_audio(CLIP).samples
    print("| engine | beams | `decode_seconds` | bare call | ratio |\n|---|--:|--:|--:|--:|")
    for backend, beam_size, bare_call in CASES:
        if engines and backend not in engines:
            continue
        call, ours, bare = bare_call(beam_size), [], []
        call(samples)
        for number in range(rounds):
            if number % 2:
                bare.append(bare_seconds(call, samples))
            swept = wb.sweep([CLIP], backend=backend, beam_size=beam_size, **SHARED)
            ours.append(swept.rows["decode_seconds"].item())
            if not number % 2:
                bare.append(bare_seconds(call, samples))
        a, b = np.median(ours), np.median(bare)
        print(f"| {backend} | {beam_size} | {a:.2f} s | {b:.2f} s | {a / b:.2f} |", flush=True)
    print(f"On {swept.hardware}.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("engines", nargs="*", metavar="ENGINE")
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--cpu-time", action="store_true")
    given = parser.parse_args()
    if given.cpu_time:
        stopwatch.now = time.process_time
    main(given.engines, given.rounds)
