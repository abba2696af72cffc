"""Does the gate pass harmless changes, and fail harmful ones?

python benchmarks/gate.py CLIPS OUT

CLIPS holds audio/MANIFEST.tsv, and in natural/ recordings with an SRT each. Real faster-whisper
decodes every clip several times, into OUT, where a second run finds the results. The gate then
judges many regression sets that are drawn from those clips.
"""

import argparse
import itertools
import warnings
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from study_corpus import corpus, write

import workbench as wb
from workbench.audio import RATE, read_audio

# faster-whisper's own defaults retry by unseeded sampling, so no two runs need be alike.
ENGINE = {"backend": "faster-whisper", "model": "tiny", "beam_size": 1, "compute_type": "int8"}
HARMLESS = {  # samples of silence in front, and other options
    "as-is": (0, {}),
    "delayed-2ms": (32, {}),
    "float32": (0, {"compute_type": "float32"}),
}
PIECES, PIECE_SECONDS = 3, 8  # of each natural recording
SIZES, DRAWS = (12, 30, 100), 50


def natural(folder: Path, out: Path) -> pd.DataFrame:
    """Runs of whole cues from the start of each English recording."""
    rows = []
    for subtitles in sorted(folder.glob("en_*.srt")):
        samples, cues, pieces = read_audio(subtitles.with_suffix(".opus")).samples, [], []
        for cue in wb.load(subtitles).segments:
            cues.append(cue)
            if cue.end - cues[0].start >= PIECE_SECONDS:
                pieces, cues = [*pieces, cues], []
        for number, cues in enumerate(pieces[:PIECES]):
            part = samples[int(cues[0].start * RATE) : int(max(c.end for c in cues) * RATE)]
            path = write(out / f"{subtitles.stem}-{number}.wav", part)
            rows.append((path, " ".join(cue.text.strip() for cue in cues), "en"))
    return pd.DataFrame(rows, columns=["path", "text", "language"])


def swept(clips: pd.DataFrame, out: Path, delay: int = 0, **options):
    """The rows keep the clips' own names, so that sweeps of delayed copies pair."""
    out.mkdir(parents=True, exist_ok=True)
    paths = [
        write(out / f"{number}.wav", np.pad(read_audio(path).samples, (delay, 0)))
        for number, path in clips["path"].items()
    ]
    how = ENGINE | options | {"fold_chinese": True, "listen": False}
    result = wb.sweep(clips.assign(path=paths), out=out, **how)
    result.rows["clip"] = list(map(str, clips.index))
    return result


def part(sweep, items):
    return replace(sweep, rows=sweep.rows.loc[list(items)])


def with_rows(sweep, other, items):
    """`sweep`, with what `other` gave for these clips."""
    rows = pd.concat([sweep.rows.drop(index=items, errors="ignore"), other.rows.loc[items]])
    return replace(sweep, rows=rows)


def pairs(runs: dict, items: list[int], size: int, random: np.random.Generator):
    """An old and a new sweep of the same clips, which only a harmless change parts."""
    for old, new in itertools.permutations(runs.values(), 2):
        for _ in range(DRAWS):
            drawn = random.choice(items, size, replace=False).tolist()
            yield part(old, drawn), part(new, drawn)


def tally(what: str, clips: int, changes) -> None:
    changes = list(changes)
    failed = [change for change in changes if change.worse]
    worst = Counter(change.clips["clip"].iloc[0] for change in failed).most_common(1)
    blamed = "".join(f"clip {clip} in {count}" for clip, count in worst)
    rise = np.median([change.change for change in changes])
    cells = what, clips, f"{rise:+.1f}", f"{len(failed)} of {len(changes)}", blamed
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def real_loop(out: Path, item: int):
    """The bundled clip on which TensorRT-LLM's rules loop: without the loop, and with it."""
    clips = pd.read_csv(wb.bundled("noise").with_name("MANIFEST.tsv"), sep="\t")
    text = clips.set_index("path").loc["two-talkers.flac", "text"]
    clip = pd.DataFrame({"path": [wb.bundled("two-talkers")], "text": [text]})
    how = {"backend": "trtllm", "model": "tiny", "listen": False}
    for name, beam_size in (("cured", 2), ("looping", 1)):
        result = wb.sweep(clip, beam_size=beam_size, out=out / name, **how)
        if ("loop" in result.rows["findings"].item().split()) != (name == "looping"):
            raise SystemExit(f"On this machine the clip is not {name} with {beam_size} beams.")
        yield replace(result, rows=result.rows.assign(clip="loop").set_axis([item]))


def main(home: Path, out: Path) -> None:
    clips = corpus(home / "audio" / "MANIFEST.tsv", out / "clips")
    clips = clips[clips["text"] != ""]
    clips = pd.concat([clips, natural(home / "natural", out / "clips")], ignore_index=True)
    clips = clips[["path", "text", "language"]]
    runs = {name: swept(clips, out / name, delay, **how) for name, (delay, how) in HARMLESS.items()}
    english = clips[clips["language"] == "en"].iloc[::4]
    foreign = swept(english.assign(language="ko"), out / "korean", temperature=0)
    foreign = replace(foreign, rows=foreign.rows.set_axis(english.index).assign(language="en"))
    cured, looping = real_loop(out, extra := len(clips))

    random, everything = np.random.default_rng(0), list(clips.index)
    a, b = runs["as-is"].rows, runs["float32"].rows
    print("Error rates:", *(f"{run.ranking['error_rate'].item():.1%}" for run in runs.values()))
    retried = a["findings"].str.contains("fallback").sum()
    print(f"{len(clips)} clips; {retried} retried; float32 changes {(a.text != b.text).sum()}.")
    print(
        "| change | clips | median rise | the gate fails | most worsened |\n|---|--:|--:|--:|---|"
    )
    for size in SIZES:
        changes = (wb.compare(*pair) for pair in pairs(runs, everything, size, random))
        tally("harmless", size, changes)
    looped = [
        (with_rows(old, cured, [extra]), with_rows(new, looping, [extra]))
        for old, new in pairs(runs, everything, 99, random)
    ]
    for tolerance in (0, 1):
        changes = (wb.compare(*pair, tolerance=tolerance) for pair in looped)
        tally(f"harmless and 1 new loop, tolerance {tolerance}", 100, changes)
    changes = []
    for old, new in pairs(runs, [n for n in everything if n not in english.index], 27, random):
        three = random.choice(english.index, 3, replace=False).tolist()
        old, new = with_rows(old, runs["as-is"], three), with_rows(new, foreign, three)
        changes.append(wb.compare(old, new))
    tally("harmless and 3 clips in the wrong language", 30, changes)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clips", type=Path)
    parser.add_argument("out", type=Path)
    given = parser.parse_args()
    warnings.simplefilter("ignore")
    main(given.clips, given.out)
