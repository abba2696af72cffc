"""The study in docs/figures.md: python benchmarks/study.py MANIFEST OUT. A second run resumes."""

import argparse
from itertools import chain
from pathlib import Path

import numpy as np
import pandas as pd
from study_corpus import corpus

import workbench as wb
from workbench.plugins.corpus.views.tables import change

LADDER = {
    "temperature": [0, 0.2, 0.4, 0.6, 0.8, 1.0],
    "compression_ratio_threshold": 2.4,
    "log_prob_threshold": -1.0,
}
RUNTIMES = {
    "TensorRT-LLM": {},
    "faster-whisper": {"backend": "faster-whisper"},
    "vLLM": {"backend": "vllm"},
    "transformers": {"backend": "transformers"},
}
# Each is one change to TensorRT-LLM's example. A model runs the first so many.
FIXES = {
    "padding=waveform": {"padding": "waveform"},
    "beam_size=2": {"beam_size": 2},
    "no_repeat_ngram_size=3": {"no_repeat_ngram_size": 3},
    "repetition_penalty=1.1": {"repetition_penalty": 1.1},
    "suppress_tokens=-1": {"suppress_tokens": [-1]},
    "padding=none": {"padding": "none"},
    "vad_filter=true": {"vad_filter": True},
    "fallback ladder": LADDER,
}
SIZES = {"tiny": (8, None), "base": (5, None), "small": (5, 10)}  # fixes, and clips of each group


def spread(clips: pd.DataFrame, count: int | None) -> pd.DataFrame:
    """So many clips of each group, evenly spaced."""
    if count is None:
        return clips
    groups = (group for _, group in clips.groupby("group", sort=False))
    return pd.concat(g.iloc[np.linspace(0, len(g) - 1, count).round().astype(int)] for g in groups)


def markdown(header: list[str], lines: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *lines])


def outcome(line: pd.Series, group: str) -> str:
    loops = f"{line['loop_rate'] * line['clips']:.0f}"
    if group == "non-speech":
        return f"{loops}, {line['empty_with_text']}"
    return f"{loops}, {100 * line['error_rate']:.0f}%"


def run(model: str, clips: pd.DataFrame, out: Path) -> tuple[str, list[list[str]], list[list[str]]]:
    """The model's group sizes, and its lines in the tables of runtimes and of fixes."""
    fixes, count = SIZES[model]
    named, clips = RUNTIMES | dict(list(FIXES.items())[:fixes]), spread(clips, count)
    how = {"backend": "trtllm", "model": model, "emulate": True, "fold_chinese": True}
    result = wb.sweep(clips, vary=list(named.values()), out=out / model, **how)
    labels = dict(zip(named, (variant.label for variant in result.variants), strict=True))
    rows = result.rows
    groups = clips["group"].to_numpy()[rows["item"].to_numpy(int)]
    ranked = {group: result.rank(rows[groups == group]) for group in dict.fromkeys(groups)}
    runtimes = [
        [model, name, *(outcome(table.loc[labels[name]], g) for g, table in ranked.items())]
        for name in RUNTIMES
    ]
    clean = result.rank(rows[np.isin(groups, ["Mandarin", "English"])])
    mixed = result.rank(rows[["two talkers" in group for group in groups]])
    changes = []
    for name in [next(iter(RUNTIMES)), *list(FIXES)[:fixes]]:
        label = labels[name]
        changes.append(
            [
                *(model, name if name in FIXES else "none"),
                *(change(table.loc[label], "error") for table in (clean, mixed)),
                f"{result.ranking.loc[label, 'loop_rate'] * len(clips):.0f}",
                str(ranked["non-speech"].loc[label, "empty_with_text"]),
                f"{result.ranking.loc[label, 'relative_cost']:.2f}×",
            ]
        )
    return f"{model}: {clips['group'].value_counts().to_dict()}", runtimes, changes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("manifest", type=Path, help="with clips in zh/, en/ and nonspeech/")
    parser.add_argument("out", type=Path)
    parser.add_argument("--models", nargs="+", choices=SIZES, default=list(SIZES))
    given = parser.parse_args()
    clips = corpus(given.manifest, given.out / "clips")
    sizes, runtimes, fixes = zip(*(run(m, clips, given.out) for m in given.models), strict=True)
    print(*sizes, sep="\n", end="\n\n")
    groups = list(clips["group"].unique())
    print(markdown(["model", "runtime", *groups], list(chain(*runtimes))), end="\n\n")
    header = [
        "model",
        "change",
        "errors, clean",
        "errors, two talkers",
        "loops",
        "invented",
        "cost",
    ]
    print(markdown(header, list(chain(*fixes))).replace("*", "\\*"))


if __name__ == "__main__":
    main()
