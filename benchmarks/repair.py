"""What `repair` mends and what it harms. The tables are in docs/figures.md.

    python benchmarks/repair.py CLIPS [--only planted,own] [--part tuning]

CLIPS holds natural/, audio/ and cases/. Beside `repair` stand what a user would do otherwise: run
faster-whisper again with its voice filter and no previous text, and whisper-guard (pip install it).
"""

import argparse
import csv
import itertools
import json
import resource
import tempfile
import time
import warnings
from collections import Counter, defaultdict
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import study_corpus
from natural import Recording, recordings
from whisper_guard import WhisperGuard

import workbench as wb
from workbench.audio import RATE, Audio, read_audio
from workbench.backends.faster_whisper.running import whisper_model
from workbench.checkpoints import open_checkpoint
from workbench.listening import listener
from workbench.text.scoring import error_counts
from workbench.text.words import matches, words_of
from workbench.traces import Segment

TUNING = ("en_obama_weekly_address", "en_archive_kennedy", "en_harper_0002_both", "en_ami_EN2001a")
PHANTOMS = ("Thank you.", "Thanks for watching!", "I'm going to go to the next one.")
GROSS = {"loop", "speech-skipped", "truncated"}
totals: dict[str, Counter] = defaultdict(Counter)


def errors(truth: str, text: str, language: str) -> int:
    return error_counts(truth, text, language).total


def repaired(audio: Audio, run, model: str | None = None, language: str | None = None):
    return wb.repair(audio, run, model=model or given.model, language=language, device="cpu")


def run_again(audio: Audio, model: str, language: str | None) -> str:
    file = given.runs / f"again.{audio.sha256}.{model}.txt"
    if not file.exists():
        engine = whisper_model(open_checkpoint(model), "cpu", "int8")
        options = {"vad_filter": True, "condition_on_previous_text": False}
        segments, _ = engine.transcribe(audio.samples, language=language, **options)
        file.write_text("".join(segment.text for segment in segments), encoding="utf-8")
    return file.read_text(encoding="utf-8")


def guarded(run: wb.Trace) -> str:
    """With each window's numbers, where the run has them."""
    segments = []
    for segment in run.segments:
        entry = {"text": segment.text, "start": segment.start, "end": segment.end}
        if segment.window is not None:
            attempt = run.windows[segment.window].attempt
            for name in ("no_speech_prob", "avg_logprob", "compression_ratio"):
                if getattr(attempt, name) is not None:
                    entry[name] = getattr(attempt, name)
        segments.append(entry)
    return WhisperGuard().process(segments).text


def compared(row: str, name: str, audio: Audio, run, truth: str, language: str, model: str):
    """Counts the errors of a run and of each way to mend it. Gives the repair and its counts."""
    mended = repaired(audio, run, model, language)
    texts = {"before": run.text, "repair": mended.text, "whisper-guard": guarded(run)}
    if not given.alone:
        texts["run again"] = run_again(audio, model, language)
    counts = {way: errors(truth, text, language) for way, text in texts.items()}
    counts["words"] = error_counts(truth, run.text, language).length
    totals[row].update(counts, runs=1)
    if given.verbose:
        print(row, name, counts, flush=True)
        for edit in mended.edits:
            print(f"    {edit.kind} {edit.seconds}: {edit.before[:90]!r} -> {edit.after[:200]!r}")
        for finding in mended.left:
            if finding.harms_text:
                print(f"    left: {finding.kind}: {finding.message[:200]}")
    return mended, counts


def podcast() -> None:
    folder = given.clips / "cases/podcast"
    parts = json.loads((folder / "truth.json").read_text(encoding="utf-8"))
    truth, audio = " ".join(part["text"] for part in parts), read_audio(folder / "podcast.flac")
    with tempfile.TemporaryDirectory() as scratch:
        mended = repaired(audio, folder / "transcript.srt")
        out = wb.load(mended.save(Path(scratch, "mended.srt")))
        again = repaired(audio, Path(scratch, "mended.srt"))
    before = wb.load(folder / "transcript.srt")
    texts = {"before": before.text, "repair": out.text, "whisper-guard": guarded(before)}
    if not given.alone:
        texts["run again"] = run_again(audio, given.model, None)
    totals["podcast"].update({way: errors(truth, text, "en") for way, text in texts.items()})
    totals["podcast"].update(words=error_counts(truth, "", "en").length, runs=1)
    music = [part for part in parts if part["kind"] == "music"]
    over = [
        cue
        for cue, part in itertools.product(out.segments, music)
        if min(cue.end, part["end"]) - max(cue.start, part["start"]) > 1
    ]
    print(
        f"podcast: {len(over)} cues over music; the first starts at {out.segments[0].start} s, and "
        f"its clip at {music[0]['end']} s; a second repair makes {len(again.edits)} edits"
    )


def with_faults(run: wb.Trace, seconds: float, random) -> dict[str, list[Segment]]:
    cues = list(run.segments)
    full = [n for n, cue in enumerate(cues[1:-1], 1) if len(words_of(cue.text)) >= 5]
    if not full:
        return {}
    lost, looping = (int(n) for n in random.choice(full, 2))
    under = [n for n in range(looping + 1, len(cues)) if cues[n].start < cues[looping].end + 20]
    line = cues[looping].text
    times = np.linspace(cues[under[0]].start, cues[under[-1]].end, 9) if under else ()
    loop = [Segment(float(a), float(b), line) for a, b in itertools.pairwise(times)]
    faulty = {"lost cue": cues[:lost] + cues[lost + 1 :]}
    if loop:
        faulty["loop over speech"] = cues[: under[0]] + loop + cues[under[-1] + 1 :]
    edges = [0, *(time for cue in cues for time in (cue.start, cue.end)), seconds]
    pauses = list(zip(edges[::2], edges[1::2], strict=True))
    at, (start, end) = max(enumerate(pauses), key=lambda pause: pause[1][1] - pause[1][0])
    if end - start >= 2:
        phantom = Segment(start + 0.3, min(end - 0.3, start + 3), f" {random.choice(PHANTOMS)}")
        faulty["phantom cue"] = [*cues[:at], phantom, *cues[at:]]
    return faulty


def own(each: Recording) -> None:
    run = each.run(given.model, given.runs)
    how = each.text, each.language, given.model
    _, counts = compared("own runs", each.file.stem, each.audio, run, *how)
    worse = 100 * (counts["repair"] - counts["before"]) / counts["words"]
    totals["own runs"].update({"worse by over 1 point": worse > 1})


def planted(each: Recording) -> None:
    """In the model's own run. What a repair of that run gains is not counted."""
    run = each.run(given.model, given.runs)
    sound = errors(each.text, run.text, each.language)
    gained = sound - errors(
        each.text, repaired(each.audio, run, None, each.language).text, each.language
    )
    random = np.random.default_rng(len(each.text))
    for fault, cues in with_faults(run, each.audio.seconds, random).items():
        row, faulty = f"planted: {fault}", replace(run, segments=tuple(cues))
        compared(row, each.file.stem, each.audio, faulty, each.text, each.language, given.model)
        totals[row].update({"unplanted": sound, "unplanted, repaired": sound - gained})


def true(each: Recording) -> None:
    run = each.subtitles or wb.Trace((Segment(None, None, each.text),))
    mended = repaired(each.audio, run, None, each.language)
    before, after = ([word.key for word in words_of(text)] for text in (run.text, mended.text))
    kept = sum(length for _, _, length in matches(before, after))
    counts = {"words": len(before), "kept": kept, "added": len(after) - kept}
    totals["true transcripts"].update(counts, runs=1, edited=bool(mended.edits))
    if given.verbose and mended.edits:
        print("true", each.file.stem, [(e.kind, e.before, e.after) for e in mended.edits])


def times(each: Recording) -> None:
    if not (run := each.subtitles):
        return
    faults = {"2.5 s late": (1, 2.5), "12 s late": (1, 12)}
    if each.audio.seconds >= 60:
        faults["stretched 4 %"] = 1.04, 0
    for fault, (scale, offset) in faults.items():
        cues = [
            replace(cue, start=scale * cue.start + offset, end=scale * cue.end + offset)
            for cue in run.segments
        ]
        mended = repaired(each.audio, replace(run, segments=tuple(cues)), None, each.language)
        starts = defaultdict(list)
        with tempfile.TemporaryDirectory() as scratch:
            for cue in wb.load(mended.save(Path(scratch, "mended.srt"))).segments:
                starts[tuple(cue.text.split())].append(cue.start)
        near = sum(
            any(abs(start - cue.start) <= 0.5 for start in starts[tuple(cue.text.split())])
            for cue in run.segments
        )
        totals[f"times: {fault}"].update({"cues": len(cues), "within 0.5 s": near}, runs=1)
        if given.verbose:
            print("times", each.file.stem, fault, near, "of", len(cues), flush=True)


def failing_clips(scratch: Path):
    """Each clip's file, what its main talker says, and the language."""
    with (given.clips / "audio/MANIFEST.tsv").open(encoding="utf-8") as stream:
        rows = csv.DictReader(stream, delimiter="\t", quoting=csv.QUOTE_NONE)
        texts = {Path(row["path"]).name: row["text"] for row in rows}
    with (given.clips / "cases/loops/SOURCES.tsv").open(encoding="utf-8") as stream:
        for row in csv.DictReader(stream, delimiter="\t"):
            said = " ".join(texts[name] for name in row["main talker"].split())
            yield given.clips / "cases/loops" / row["clip"], said, row["clip"][:2]
    wrong = given.clips / "cases/wrong"
    yield wrong / "quiet-sentence.flac", (wrong / "quiet-sentence.txt").read_text("utf-8"), "en"
    with (wrong / "dense/MANIFEST.tsv").open(encoding="utf-8") as stream:
        for row in csv.DictReader(stream, delimiter="\t", quoting=csv.QUOTE_NONE):
            yield wrong / "dense" / row["path"], row["text"], "zh"
    for row in study_corpus.corpus(given.clips / "audio/MANIFEST.tsv", scratch).itertuples():
        if "two talkers" in row.group:
            yield Path(row.path), row.text, row.language


def failing() -> None:
    """Runs of tiny under TensorRT-LLM's rules (emulated) that loop or lose speech by themselves."""
    with tempfile.TemporaryDirectory() as scratch:
        for file, truth, language in failing_clips(Path(scratch)):
            audio = read_audio(file)
            saved = given.runs / f"{audio.sha256}.trace"
            if not saved.exists():
                how = {"backend": "trtllm", "model": "tiny", "language": language, "device": "cpu"}
                wb.trace(audio, **how).save(saved)
            run = wb.load(saved)
            if GROSS & {finding.kind for finding in wb.inspect(run) if finding.harms_text}:
                compared("runs that fail", file.name, audio, run, truth, language, "tiny")


def speed() -> None:
    """In CPU time, with tiny. The long texts lack every twentieth cue."""
    each = next(one for one in recordings(given.clips) if "weekly" in one.file.stem)
    repaired(Audio(each.audio.samples[: 10 * RATE]), wb.Trace(()), "tiny")  # loads the model

    def seconds(work) -> float:
        listener._listeners.clear()
        start = time.process_time()
        work()
        return time.process_time() - start

    def noisy(audio: Audio, seed: int) -> Audio:
        """With its own faint noise, so that no window is served from a cache."""
        noise = np.random.default_rng(seed).standard_normal(len(audio.samples), np.float32)
        return Audio(audio.samples + noise / 10_000)

    inspecting = mending = 0.0
    for seed in (100, 102):
        one, other = noisy(each.audio, seed), noisy(each.audio, seed + 1)
        mending += seconds(partial(repaired, one, each.subtitles, "tiny"))
        inspecting += seconds(partial(wb.inspect, each.subtitles, audio=other, model="tiny"))
    print(f"a true transcript: {mending / inspecting:.2f} times inspect --audio")
    pool = [one for one in recordings(given.clips) if one.is_clear]
    for minutes in given.minutes:
        samples, cues = [], []
        for turn, one in enumerate(itertools.cycle(pool)):
            at = sum(map(len, samples)) / RATE
            if at >= 60 * minutes:
                break
            samples.append(noisy(one.audio, turn).samples)
            written = one.run("tiny", given.runs).segments
            cues += [replace(cue, start=cue.start + at, end=cue.end + at) for cue in written]
        audio = Audio(np.concatenate(samples))
        run = wb.Trace(tuple(cue for number, cue in enumerate(cues) if number % 20 != 10))
        taken = seconds(partial(repaired, audio, run, "tiny"))
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        print(
            f"{audio.seconds / 60:.0f} minutes: {taken / audio.seconds * 60:.2f} s a minute; "
            f"peak memory {peak:.0f} MB, of which the samples are {audio.samples.nbytes / 1e6:.0f}"
        )


def main() -> None:
    of_each = [part for part in (own, planted, true, times) if part.__name__ in given.only]
    for each in recordings(given.clips) if of_each else ():
        is_natural = each.file.parent.name == "natural"
        if is_natural and (each.file.stem in TUNING) == (given.part == "tuning"):
            for part in of_each:
                part(each)
    for part in (podcast, failing, speed):
        if part.__name__ in given.only:
            part()
    for row, counts in totals.items():
        print(f"{row}: {', '.join(f'{name} {count}' for name, count in counts.items())}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clips", type=Path)
    parser.add_argument("--model", default="base")
    parser.add_argument("--only", default="podcast,own,planted,true,times,failing,speed")
    parser.add_argument("--part", choices=("tuning", "held-out"), default="held-out")
    parser.add_argument("--minutes", type=float, nargs="*", default=(6, 60))
    parser.add_argument("--runs", type=Path, default=Path(tempfile.gettempdir(), "natural-runs"))
    parser.add_argument("--alone", action="store_true", help="do not run faster-whisper again")
    parser.add_argument("--verbose", action="store_true")
    given = parser.parse_args()
    given.runs.mkdir(parents=True, exist_ok=True)
    warnings.simplefilter("ignore")
    main()
