"""Does `bisect` name planted regressions, and what does it cost?

python benchmarks/regressions.py CORPUS/MANIFEST.tsv planted|cost [--seed N]

The corpus needs English and Mandarin clips with texts, in the folders en/ and zh/.
"""

import argparse
import csv
import tempfile
import time
import warnings
from pathlib import Path
from typing import Any

import pandas as pd

import workbench as wb

GOOD = {"backend": "faster-whisper", "beam_size": 1, "temperature": 0}
# Each differs from the good side in many settings that nobody planted.
EMULATED = {"backend": "trtllm", "profile": "example-dataset"}
REAL = GOOD | {"suppress_blank": False, "condition_on_previous_text": False}
REAL |= {"no_speech_threshold": None, "log_prob_threshold": None, "max_initial_timestamp": 0.5}
COMMON_WORDS = [264, 295, 293, 281, 257, 294]  # the, of, and, to, a, in
PLANTED: list[tuple[str, dict[str, Any], dict[str, Any]]] = [
    ("en", EMULATED, {"max_new_tokens": 12}),
    ("en", EMULATED, {"language": "ko"}),
    ("en", EMULATED, {"vocabulary": "tiny.en"}),
    ("en", EMULATED, {"padding": "none"}),
    ("en", EMULATED, {"suppress_tokens": COMMON_WORDS}),
    ("en", EMULATED, {"clip_timestamps": [0, 4]}),
    ("en", EMULATED, {"temperature": 1.0}),
    ("en", EMULATED, {"frequency_penalty": -3}),
    ("en", EMULATED, {"prefix": "Welcome back to the show, everyone."}),
    ("zh", EMULATED, {"task": "translate"}),
    ("zh", EMULATED, {"max_new_tokens": 10}),
    ("en", REAL, {"max_new_tokens": 24}),
    ("en", REAL, {"repetition_penalty": 0.5}),
    ("zh", EMULATED, {"language": "ja"}),
    ("en", EMULATED, {"max_new_tokens": 14, "suppress_tokens": COMMON_WORDS}),
    ("en", EMULATED, {"language": "ko", "clip_timestamps": [0, 4]}),
    ("en", EMULATED, {"padding": "none", "max_new_tokens": 12}),
    ("zh", EMULATED, {"task": "translate", "max_new_tokens": 10}),
    ("zh", EMULATED, {"vocabulary": "tiny.en", "clip_timestamps": [0, 3]}),
    ("en", REAL, {"suppress_tokens": COMMON_WORDS, "clip_timestamps": [0, 4]}),
]


def corpus(manifest: Path, language: str, count: int, seed: int) -> pd.DataFrame:
    rows = pd.read_csv(manifest, sep="\t", quoting=csv.QUOTE_NONE).dropna(subset="text")
    rows = rows[rows["path"].str.startswith(f"{language}/") & rows["seconds"].between(4, 12)]
    rows = rows.sample(min(count, len(rows)), random_state=seed)
    paths = [manifest.parent / path for path in rows["path"]]
    return pd.DataFrame({"path": paths, "text": list(rows["text"]), "language": language})


def planted(manifest: Path, seed: int, out: str) -> None:
    named = harmless = 0
    for language, base, faults in PLANTED:
        clips, how = corpus(manifest, language, 6, seed), {"fold_chinese": True, "listen": False}
        found = wb.bisect(clips, model="tiny", bad=base | faults, good=GOOD, out=out, **how)
        others = [name for name in found.cause if name not in faults]
        named += set(faults) <= set(found.cause)
        harmless += bool(others)
        print(
            f"{language} {base['backend']} {', '.join(faults)}: gap {found.gap:.1f}; named "
            f"{', '.join(found.cause) or 'nothing'}; unexplained {found.unexplained:.1f}",
            flush=True,
        )
    print(f"All planted settings named in {named} of {len(PLANTED)}; another in {harmless}.")


def cost(manifest: Path, seed: int, out: str) -> None:
    """The bisection resumes from the two sweeps, so its own cost is the sum of all three."""
    clips = corpus(manifest, "en", 12, seed)
    bad = EMULATED | {"max_new_tokens": 14, "suppress_tokens": COMMON_WORDS}
    differing = [
        d for d in wb.compare_setups(bad, GOOD | {"language": "en"}).settings if not d.inert
    ]
    for side in (bad, GOOD):  # loads the models
        wb.trace(wb.bundled("one-talker"), model="tiny", **side)
    start = time.process_time()
    for side in (bad, GOOD):
        wb.sweep(clips, model="tiny", out=out, **side)
    swept = time.process_time() - start
    found = wb.bisect(clips, model="tiny", bad=bad, good=GOOD, out=out)
    ratio = (time.process_time() - start) / swept
    print(f"{len(clips)} clips, {len(differing)} differing settings, cause {found.cause}.")
    print(f"The bisection takes {ratio:.2f}× the CPU time of the two sweeps ({swept:.0f} s).")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("manifest", type=Path)
    parser.add_argument("what", choices=("planted", "cost"))
    parser.add_argument("--seed", type=int, default=0, help="picks the clips")
    given = parser.parse_args()
    warnings.simplefilter("ignore")  # the planted faults draw warnings
    with tempfile.TemporaryDirectory() as folder:
        {"planted": planted, "cost": cost}[given.what](given.manifest, given.seed, folder)
