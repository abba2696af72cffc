"""The Open ASR Leaderboard's two faults on real weights, under TensorRT-LLM's emulated rules.

    python benchmarks/wrong_tokenizer.py CORPUS tiny.en small.en

Scores the clips in CORPUS/en that have a text, and prints a row for each model.
"""

import argparse
import csv
from pathlib import Path

import pandas as pd

import workbench as wb

VARIANTS = {
    "large-v3's ids": {"vocabulary": "large-v3"},
    "its own ids": {},
    "its own ids and prompt": {"always_task_tokens": False},
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "folder", type=Path, help="holds MANIFEST.tsv, with path, language and text"
    )
    parser.add_argument("models", nargs="+")
    arguments = parser.parse_args()
    clips = pd.read_csv(arguments.folder / "MANIFEST.tsv", sep="\t", quoting=csv.QUOTE_NONE)
    clips = clips[clips["path"].str.startswith("en/") & clips["text"].notna()]
    clips = clips.assign(path=[arguments.folder / path for path in clips["path"]])
    print(f"| model, {len(clips)} clips | {' | '.join(VARIANTS)} |")
    print("|---|" + "--:|" * len(VARIANTS))
    for model in arguments.models:
        # A multilingual model's own prompt is the example's.
        vary = list(VARIANTS.values())[: 3 if model.endswith(".en") else 2]
        run = {"backend": "trtllm", "profile": "example-dataset", "model": model, "device": "cpu"}
        result = wb.sweep(clips[["path", "language", "text"]], **run, vary=vary)
        cells = [
            f"{result.ranking.loc[setting, 'wer']:.1%} ({rows['text'].eq('').sum()} empty)"
            for setting, rows in result.rows.groupby("setting", sort=False)
        ]
        print(f"| {model} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
