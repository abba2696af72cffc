"""How sweep's memory and triage's time grow: python benchmarks/corpus_scale.py memory|triage."""

import random
import resource
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd
from study_corpus import write

import workbench as wb
from workbench.audio import RATE, read_audio
from workbench.text.repeats import find_repeats


def memory(folder: Path) -> None:
    """Distinct half-second clips, unpadded and with a short cap, so that 1,000 take minutes."""
    speech = read_audio(wb.bundled("one-talker")).samples
    files = [write(folder / f"{n}.wav", speech[50 * n :][: RATE // 2]) for n in range(1000)]
    options = {"backend": "trtllm", "model": "tiny", "padding": "none", "max_new_tokens": 2}
    peaks = []
    for count in (100, 1000):
        vary = {"repetition_penalty": [1, 1.1]}
        result = wb.sweep(files[:count], vary=vary, out=folder / f"out-{count}", **options)
        peaks.append(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
        print(f"{count} clips, {result.decoded} results: peak memory {peaks[-1] / peaks[0]:.3f}×")


def triage(folder: Path, count: int = 100_000) -> None:
    """Distinct rows of 20 words drawn from the docs' prose, with 10% errors and 1% loops."""
    from whisper_normalizer.english import EnglishTextNormalizer

    draw = random.Random(0)
    pages = sorted((Path(__file__).parents[1] / "docs").glob("*.md"))
    words = [w for page in pages for w in page.read_text().split() if w.strip(",.'").isalpha()]
    rows = []
    for _ in range(count):
        said = draw.choices(words, k=20)
        written = [draw.choice(words) if draw.random() < 0.1 else word for word in said]
        written += written[-2:] * 20 * (draw.random() < 0.01)
        rows.append({"text": " ".join(said), "pred_text": " ".join(written)})
    pd.DataFrame(rows).to_json(folder / "rows.jsonl", orient="records", lines=True)
    run, start = wb.triage, time.process_time()
    result = run(folder / "rows.jsonl")
    taken, normalise, start = (
        time.process_time() - start,
        EnglishTextNormalizer(),
        time.process_time(),
    )
    for row in rows[: count // 100]:
        normalise(row["text"]), normalise(row["pred_text"]), find_repeats(row["pred_text"])
    plain = 100 * (time.process_time() - start)
    print(f"{result!r}: {taken:.1f} s of CPU, {taken / plain:.2f}× that of going row by row")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        {"memory": memory, "triage": triage}[sys.argv[1]](Path(scratch))
