"""Holds the reference against a real engine, token for token, on a folder of clips.

    python benchmarks/fidelity.py ../shared/audio [--backend transformers]

Prints a table, and exits with 1 if any departure is more than a tie.
"""

import argparse
import csv
import re
import sys
from pathlib import Path

from tqdm import tqdm

import workbench as wb
from workbench.audio import read_audio
from workbench.checkpoints import open_checkpoint
from workbench.decoding.reference import reference_for
from workbench.experiments.fidelity import TIE, reproduce

GREEDY = {"temperature": 0, "beam_size": 1}
PLAIN = {"without_timestamps": True}
CASES = {
    "greedy, timestamps": GREEDY,
    "greedy, no timestamps": GREEDY | PLAIN,
    "beam 5, timestamps": {"temperature": 0},
    "beam 5, no timestamps": {"temperature": 0} | PLAIN,
    "greedy, repetition penalty 1.3": GREEDY | {"repetition_penalty": 1.3},
    "greedy, 2-gram ban": GREEDY | {"no_repeat_ngram_size": 2},
    "beam 5, repetition penalty 1.3, 3-gram ban, length penalty 0.5": PLAIN
    | {
        "temperature": 0,
        "repetition_penalty": 1.3,
        "no_repeat_ngram_size": 3,
        "length_penalty": 0.5,
    },
    "ladder 0, 0.4, 0.8 with a log-probability gate of -0.3": {
        "beam_size": 1,
        "best_of": 2,
        "temperature": [0, 0.4, 0.8],
        "log_prob_threshold": -0.3,
    },
    "batched pipeline, greedy": {"profile": "batched", "beam_size": 1},
}
LONG = {"profile": "long-form"}
LADDER = {"temperature": [0, 0.4, 0.8], "log_prob_threshold": -0.3}
TRANSFORMERS_CASES = {
    "short-form, greedy": {},
    "short-form, timestamps": {"without_timestamps": False},
    "short-form, repetition penalty 1.3, 3-gram ban, initial prompt": {
        "repetition_penalty": 1.3,
        "no_repeat_ngram_size": 3,
        "initial_prompt": "Notes:",
    },
    "short-form, beam 3": {"beam_size": 3},
    "short-form, ladder 0, 0.4, 0.8 with a log-probability gate of -0.3": LADDER,
    "long-form, previous text": LONG | {"condition_on_previous_text": True},
}
OPENAI_CASES = {
    "the function's defaults": {},
    "the command's defaults (beam 5)": {"profile": "cli"},
    "no timestamps, carried prompt, ladder 0, 0.4, 0.8 with a gate of -0.3": PLAIN
    | LADDER
    | {"initial_prompt": "Notes:", "carry_initial_prompt": True},
}
CPP_CASES = {
    "the library's defaults (greedy)": {},
    "no timestamps, marks suppressed, initial prompt": PLAIN
    | {"suppress_tokens": [-1], "initial_prompt": "Notes:"},
    "the command's defaults (5 random beams)": {"profile": "cli"},
}
BACKENDS = {
    "faster-whisper": CASES,
    "transformers": TRANSFORMERS_CASES,
    "openai-whisper": OPENAI_CASES,
    "whisper.cpp": CPP_CASES,
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds MANIFEST.tsv, with path and language")
    parser.add_argument("--model", default="tiny")
    parser.add_argument("--backend", default="faster-whisper", choices=BACKENDS)
    parser.add_argument("--under", default="", help="take the clips whose paths match this pattern")
    parser.add_argument("--every", type=int, default=1, help="take every nth clip")
    parser.add_argument("--only", default="", help="run the rows that match this pattern")
    arguments = parser.parse_args()
    with (arguments.folder / "MANIFEST.tsv").open(encoding="utf-8") as stream:
        clips = list(csv.DictReader(stream, delimiter="\t", quoting=csv.QUOTE_NONE))
    clips = [clip for clip in clips if re.match(arguments.under, clip["path"])]
    clips, cases = clips[:: arguments.every], BACKENDS[arguments.backend]
    reference = reference_for(open_checkpoint(arguments.model), "cpu")
    results: dict[str, list] = {case: [] for case in cases if re.search(arguments.only, case)}
    for clip in tqdm(clips, unit="clip"):
        audio = read_audio(arguments.folder / clip["path"])
        run = {"backend": arguments.backend, "model": arguments.model, "device": "cpu"}
        run |= {"language": clip["language"] or None, "compute_type": "float32", "replay": False}
        for case in results:
            trace = wb.trace(audio, **run, **cases[case])
            result, tie = reproduce(trace, audio, reference), TIE[trace.settings.compute_type]
            results[case].append((len(trace.windows), result))
            if result.departures or result.mismatch:
                tqdm.write(f"{clip['path']}, {case}: {result}", file=sys.stderr)

    print(
        "| settings | clips | identical | ties | other | windows "
        "| attempts (sampled) | score error | widest gap |"
    )
    print("|---|--:|--:|--:|--:|--:|--:|--:|--:|")
    faults = 0
    for case, rows in results.items():
        runs = [result for _, result in rows]
        other = sum(bool(r.mismatch or any(d.gap > tie for d in r.departures)) for r in runs)
        same = sum(not (r.mismatch or r.departures) for r in runs)
        faults += other
        print(
            f"| {case} | {len(runs)} | {same} | {len(runs) - same - other} | {other} "
            f"| {sum(windows for windows, _ in rows)} "
            f"| {sum(r.attempts for r in runs)} ({sum(r.sampled for r in runs)}) "
            f"| {max(r.score_error for r in runs):.0e} "
            f"| {max((d.gap for r in runs for d in r.departures), default=0):.2g} |"
        )
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
