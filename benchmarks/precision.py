"""What TensorRT-LLM's number formats do to a text: python benchmarks/precision.py MANIFEST

Mixes two talkers as the study does, and decodes each mix under the example's rules in float32,
float16 and int8 weight-only, all emulated. For comparison, real CTranslate2 decodes it in its own
int8, which rounds the activations too. The figures are in docs/figures.md.
"""

import argparse
import json
from pathlib import Path

import numpy as np
import pandas as pd
from study_corpus import mix

import workbench as wb
from workbench.analysis.positions import shared_length
from workbench.analysis.symptoms import findings_of
from workbench.analysis.symptoms.loop import Loop
from workbench.audio import Audio
from workbench.backends.setup import Setup
from workbench.checkpoints import open_checkpoint
from workbench.decoding.reference import ReferenceDecoder, reference_for
from workbench.experiments.runner import run_all
from workbench.plugins.corpus.manifest import read_clips

EXAMPLE_RULES = {  # in faster-whisper's options
    "beam_size": 1,
    "temperature": 0,
    "without_timestamps": True,
    "suppress_tokens": [],
    "suppress_blank": False,
    "no_speech_threshold": None,
    "max_new_tokens": 96,
}
FORMATS = {
    "float16": {"backend": "trtllm", "compute_type": "float16"},
    "int8 weight-only": {"backend": "trtllm", "compute_type": "int8_float16"},
    "CTranslate2's int8": {"backend": "faster-whisper", "compute_type": "int8", **EXAMPLE_RULES},
}
AT_ONCE = 16  # mixes that are decoded in one batch


def mixes(manifest: Path, language: str, count: int) -> list[Audio]:
    clean = [c for c in read_clips(manifest) if c.name.startswith(f"{language}/") and c.text]
    random = np.random.default_rng(0)
    made = (mix(clean, random)[0][: 30 * 16_000].astype(np.float32) for _ in range(count))
    return [Audio(samples, f"{language}-mix-{number}") for number, samples in enumerate(made)]


def loops(run: wb.Trace) -> bool:
    return any(finding.kind == Loop.kind for finding in findings_of(run))


def gap(exact: wb.Trace, rounded: wb.Trace, reference: ReferenceDecoder) -> float | None:
    """By how much float32 prefers its own token, at the step where the two part."""
    window, end = exact.windows[0], exact.spelling.layout.eot
    ours, theirs = (run.windows[0].attempt.chosen(end) for run in (exact, rounded))
    if ours == theirs:
        return None
    step = shared_length(ours, theirs)
    request = next(reference.transcription(exact.recording, exact.settings).requests())
    logits = reference.logits(request.mel, window.prompt, ours[: step + 1])[step]
    return float(logits[ours[step]] - logits[theirs[step]])


def measured(clips: list[Audio], model: str, language: str) -> list[dict]:
    def decoded(options: dict) -> list[wb.Trace]:
        setup = Setup.of(model=model, language=language, **options)
        return [each.trace for each in run_all([(setup, clip) for clip in clips])]

    exact, rows = decoded({"backend": "trtllm"}), []
    reference = reference_for(open_checkpoint(model), "auto")
    for name, options in FORMATS.items():
        for clip, a, b in zip(clips, exact, decoded(options), strict=True):
            row = {"clip": clip.name, "format": name, "was": loops(a), "is": loops(b)}
            rows.append(row | {"gap": gap(a, b, reference)})
    return rows


def table(rows: pd.DataFrame) -> str:
    lines = [
        "| format | mixes | other tokens | loops in float32 | loop ended | loop started "
        "| median gap | 95th percentile | widest |",
        "|---|--:|--:|--:|--:|--:|--:|--:|--:|",
    ]
    for name, part in rows.groupby("format", sort=False):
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
    parser.add_argument("--mixes", type=int, default=32)
    given = parser.parse_args()
    clips, rows = mixes(given.manifest, given.language, given.mixes), []
    for start in range(0, len(clips), AT_ONCE):
        found = measured(clips[start : start + AT_ONCE], given.model, given.language)
        print(*map(json.dumps, found), sep="\n", flush=True)
        rows += found
    print(table(pd.DataFrame(rows)))


if __name__ == "__main__":
    main()
