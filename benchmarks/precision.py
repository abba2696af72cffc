"""What TensorRT-LLM's number formats do to a text: python benchmarks/precision.py MANIFEST

Mixes two talkers as the study does, and decodes each mix under the example's rules in float32,
float16 and int8 weight-only. Everything is emulated. The figures are in docs/figures.md.
"""

import argparse
import json
from pathlib import Path

import numpy as np
import pandas as pd
from study_corpus import mix

import workbench as wb
from workbench.analysis.symptoms import findings_of
from workbench.analysis.symptoms.loop import Loop
from workbench.audio import Audio
from workbench.backends.setup import Setup
from workbench.experiments.fidelity import widest_departure
from workbench.experiments.runner import run_all
from workbench.plugins.corpus.manifest import read_clips

FORMATS = ("float16", "int8_float16")
AT_ONCE = 8  # mixes that are decoded in one batch


def mixes(manifest: Path, language: str, count: int) -> list[Audio]:
    clean = [c for c in read_clips(manifest) if c.name.startswith(f"{language}/") and c.text]
    random = np.random.default_rng(0)
    made = (mix(clean, random)[0][: 30 * 16_000].astype(np.float32) for _ in range(count))
    return [Audio(samples, f"{language}-mix-{number}") for number, samples in enumerate(made)]


def loops(run: wb.Trace) -> bool:
    return any(finding.kind == Loop.kind for finding in findings_of(run))


def measured(clips: list[Audio], model: str, language: str) -> list[dict]:
    def decoded(compute_type: str) -> list[wb.Trace]:
        setup = Setup.of("trtllm", model, language=language, compute_type=compute_type)
        return [each.trace for each in run_all([(setup, clip) for clip in clips])]

    exact, rows = decoded("float32"), []
    judge = Setup.of("trtllm", model)
    reference = judge.engine.reference(judge.checkpoint, "auto", "float32")
    for compute_type in FORMATS:
        for clip, a, b in zip(clips, exact, decoded(compute_type), strict=True):
            row = {"clip": clip.name, "format": compute_type, "was": loops(a), "is": loops(b)}
            parted = a.tokens != b.tokens and widest_departure(b, clip, reference)
            rows.append(row | {"gap": parted.gap if parted else None})
    return rows


def table(rows: pd.DataFrame) -> str:
    lines = [
        "| format | mixes | other tokens | loops in float32 | loop ended | loop started "
        "| median gap | 95th percentile | widest |",
        "|---|--:|--:|--:|--:|--:|--:|--:|--:|",
    ]
    for name, part in rows.groupby("format"):
        gaps, was, now = part["gap"].dropna().astype(float), part["was"], part["is"]
        counts = [len(part), len(gaps), was.sum(), (was & ~now).sum(), (now & ~was).sum()]
        spread = [f"{gaps.quantile(share):.3f}" for share in (0.5, 0.95, 1)]
        lines.append(f"| {' | '.join(map(str, [name, *counts, *spread]))} |")
    return "\n".join(lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("manifest", type=Path)
    parser.add_argument("--model", default="tiny")
    parser.add_argument("--language", default="zh")
    parser.add_argument("--mixes", type=int, default=48)
    given = parser.parse_args()
    clips, rows = mixes(given.manifest, given.language, given.mixes), []
    for start in range(0, len(clips), AT_ONCE):
        found = measured(clips[start : start + AT_ONCE], given.model, given.language)
        print(*map(json.dumps, found), sep="\n", flush=True)
        rows += found
    print(table(pd.DataFrame(rows)))


if __name__ == "__main__":
    main()
