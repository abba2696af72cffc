"""Errors, timing, time and memory of each way to cut long audio, on joined clips.

    python benchmarks/long_audio.py ../shared/audio --minutes 6 60 --language en

The folder has a MANIFEST.tsv with `path`, `language` and `text`. Prints the tables in
docs/figures.md. Each run has a process of its own, so that its peak memory is its own.
"""

import argparse
import csv
import multiprocessing
import resource
import time
from collections import Counter
from pathlib import Path

import numpy as np
from rapidfuzz.distance import Levenshtein

import workbench as wb
from workbench.audio import RATE, Audio, read_audio
from workbench.decoding.merging import words
from workbench.text.scoring import error_counts
from workbench.traces import Segment

FIXED = {
    "backend": "vllm",
    "without_timestamps": False,
    "timestamp_rules": True,
    "suppress_tokens": [-1],
    "max_new_tokens": 224,
    "temperature": [0, 0.2, 0.4, 0.6, 0.8, 1.0],
    "compression_ratio_threshold": 2.4,
}
MODES = {
    "faster-whisper": {"backend": "faster-whisper", "beam_size": 1, "replay": False},
    "sequential": FIXED | {"chunking": "sequential"},
    "silence": FIXED | {"chunking": "silence"},
    "overlap": FIXED | {"chunking": "overlap"},
    "overlap-plain": FIXED | {"chunking": "overlap", "without_timestamps": True},
    "server-cuts": FIXED,
    "server-cuts-no-rules": {"backend": "vllm", "without_timestamps": False},
}


def joined(folder, language, minutes, level):
    """Clips in a seeded order, 0.2 to 0.8 s apart, and each one's text and place."""
    with (folder / "MANIFEST.tsv").open(encoding="utf-8") as stream:
        rows = list(csv.DictReader(stream, delimiter="\t", quoting=csv.QUOTE_NONE))
    rows = [row for row in rows if row["path"].startswith(f"{language}/") and row["text"]]
    clips = [(read_audio(folder / row["path"]).samples, row["text"]) for row in rows]
    if level:
        clips = [(clip * (0.5 / np.abs(clip).max()), text) for clip, text in clips]
    random, at, truth = np.random.default_rng(0), 0, []
    samples = np.zeros(round(minutes * 60 * RATE), np.float32)
    while True:
        for index in random.permutation(len(clips)):
            clip, text = clips[index]
            if at + len(clip) > len(samples):
                return Audio(samples[:at]), truth
            samples[at : at + len(clip)] = clip
            truth.append(Segment(at / RATE, (at + len(clip)) / RATE, f" {text}"))
            at += len(clip) + round(random.uniform(0.2, 0.8) * RATE)


def timing(truth, segments):
    """The share of right words whose segment meets their clip, and each clip end's offset."""
    said, written = words(truth), words(segments)
    blocks = Levenshtein.opcodes([w.key for w in said], [w.key for w in written])
    placed, offsets = [], []
    for block in (block for block in blocks if block.tag == "equal"):
        for i, j in enumerate(range(block.dest_start, block.dest_end), block.src_start):
            clip, segment = truth[said[i].segment], segments[written[j].segment]
            placed.append(segment.start < clip.end and clip.start < segment.end)
            if _ends(said, i) and _ends(written, j):
                offsets.append((clip.end, segment.end - clip.end))
    return np.mean(placed), np.array(offsets).reshape(-1, 2)


def _ends(found, index):
    return index + 1 == len(found) or found[index + 1].segment != found[index].segment


def trace_bytes(trace):
    arrays = {id(window.mel): window.mel for window in trace.windows}
    for steps in (a.steps for window in trace.windows for a in window.attempts if a.steps):
        for scores in filter(None, (steps.before, steps.after)):
            arrays |= {id(array): array for array in scores.arrays().values()}
    return sum(array.nbytes for array in arrays.values())


def measure(given, mode, minutes):
    audio, truth = joined(given.folder, given.language, minutes, given.level)
    options = MODES[mode] | {"model": given.model, "language": given.language, "device": "cpu"}
    if given.server and options["backend"] == "vllm":
        options["server"] = given.server
    wb.trace(audio.samples[:RATE], **options)  # loading is not timed
    began = time.process_time()
    trace = wb.trace(audio, **options)
    spent = time.process_time() - began
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    if given.keep:
        trace.save(given.keep / f"{given.language}-{minutes:g}-{mode}.trace")
    reference = "".join(clip.text for clip in truth)
    errors = error_counts(reference, trace.text, given.language, fold_chinese=True)
    placed, offsets = timing(truth, trace.segments)
    edge = min(300, audio.seconds / 2)
    parts = (offsets[offsets[:, 0] < edge], offsets[offsets[:, 0] > audio.seconds - edge])
    cells = [
        *(mode, given.language, f"{minutes:g}", len(trace.windows), f"{errors.rate:.1%}"),
        f"{errors.deletions}, {errors.insertions} of {errors.length}",
        f"{placed:.1%}",
        ", ".join(f"{np.median(part[:, 1]):+.2f}" if len(part) else "none" for part in parts),
        f"{spent / audio.seconds * 60:.1f}",
        (peak - audio.samples.nbytes - trace_bytes(trace)) >> 20,
        dict(Counter(finding.kind for finding in wb.inspect(trace))),
    ]
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--minutes", type=float, nargs="+", default=[6, 60])
    parser.add_argument("--modes", nargs="+", choices=MODES, default=list(MODES)[:4])
    parser.add_argument("--language", default="en")
    parser.add_argument("--model", default="tiny")
    parser.add_argument("--level", action="store_true", help="give every clip the same peak")
    parser.add_argument("--server", help="ask this vLLM server, in place of emulating")
    parser.add_argument("--keep", type=Path, help="a folder for the traces")
    given = parser.parse_args()
    print(
        "| mode | language | minutes | windows | errors | lost, added | words in place "
        "| offset first, last (s) | CPU s a minute | other memory (MB) | findings |",
        flush=True,
    )
    for minutes in given.minutes:
        for mode in given.modes:
            run = multiprocessing.get_context("spawn").Process(
                target=measure, args=(given, mode, minutes)
            )
            run.start()
            run.join()
            if run.exitcode:
                raise SystemExit(run.exitcode)


if __name__ == "__main__":
    main()
