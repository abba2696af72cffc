"""How well a text is held against its audio. The tables are in docs/figures.md.

    python benchmarks/listening.py CLIPS --model base [--part tuning] [--only planted,own]

CLIPS holds audio/ and speech/, each with a MANIFEST.tsv. The truth is the corpora's own texts, and
AMI's word times. The other corpora have no word times: those are model-labelled, by forcing the
true text through CTranslate2's aligner on whisper-small.
"""

import argparse
import csv
import itertools
import time
import warnings
from collections import Counter, defaultdict
from functools import cache
from pathlib import Path

import numpy as np
from joined import Clip, clips, joined, some, spelled

import workbench as wb
from workbench.audio import Audio, read_audio
from workbench.backends.faster_whisper.loading import whisper_model
from workbench.checkpoints import open_checkpoint
from workbench.decoding.reference import reference_for
from workbench.listening import listener
from workbench.text.scoring import error_counts
from workbench.text.words import gaps, grouped, size, spoken_words
from workbench.traces import Segment

LOSS = {"speech-skipped", "truncated", "loop", "language-mismatch", "no-speech"}
RUNS = [
    {"backend": "trtllm", "max_new_tokens": 224},
    {"backend": "faster-whisper", "emulate": True, "beam_size": 1, "temperature": 0},
    {"backend": "vllm"},
]
tally: dict[str, Counter] = defaultdict(Counter)


def count(row: str, hit: object, about: object = "", wanted: bool = True) -> None:
    tally[row].update(hits=bool(hit), of=1)
    if given.verbose and bool(hit) != wanted:
        print(f"  {row}: {about}", flush=True)


def harmful(findings) -> list:
    return [finding for finding in findings if finding.harms_text]


def inspected(text: str, audio: Audio) -> list:
    return harmful(
        wb.inspect(wb.Trace((Segment(None, None, text),)), audio=audio, model=given.model)
    )


@cache
def unit_times(clip: Clip) -> list[float]:
    """When each unit of the true text starts, and when the last ends."""
    checkpoint = open_checkpoint("small")
    model, layout = whisper_model(checkpoint, "cpu", "int8"), checkpoint.layout
    lead = "" if clip.language == "zh" else " "
    parts = [checkpoint.vocabulary.encode(lead + unit.lower()) for unit in clip.units]
    mel = model.feature_extractor(clip.audio.samples)[:, :3000]
    encoded = model.encode(np.pad(mel, ((0, 0), (0, 3000 - mel.shape[1]))))
    prompt = [layout.sot, layout.language(clip.language), layout.transcribe]
    (found,) = model.model.align(encoded, prompt, [list(itertools.chain(*parts))], mel.shape[1])
    first = {token: frame / 50 for token, frame in reversed(found.alignments)}
    times = [first[at] for at in itertools.accumulate(map(len, parts), initial=0)]
    return [max(times[0], times[1] - 0.5), *times[1:]]  # the aligner starts at 0, in the silence


def planted(pools: dict[str, list[Clip]], random: np.random.Generator) -> None:
    """True texts: untouched, with words dropped, and with words of another clip put in."""
    for language, pool in pools.items():
        length = 8 if language == "zh" else 5
        for _ in range(given.recordings):
            parts = some(pool, random, random.uniform(15, 45))
            audio, starts = joined(parts, random)
            units = [unit for clip in parts for unit in clip.units]
            # For each place in the text: when the unit before it ends, and when the next starts.
            spans = [
                (at + a, at + b)
                for c, at in zip(parts, starts, strict=True)
                for a, b in itertools.pairwise(unit_times(c))
            ]
            found = inspected(spelled(units, language), audio)
            count("true texts with a harmful finding", found, found, wanted=False)
            for _ in range(2):
                at = int(random.integers(len(units) - length + 1))
                found = inspected(spelled(units[:at] + units[at + length :], language), audio)
                start, end = spans[at][0], spans[at + length - 1][1]
                found = [f for f in found if f.kind == "speech-skipped"]
                about = (units[at : at + length], round(start, 1), round(end, 1), found)
                count(
                    "dropped words found",
                    any(f.seconds < end and start < f.details["end"] for f in found),
                    about,
                )
                # The aligner lets a word begin in the pause before it, so either end will do.
                count(
                    "dropped words found and placed within 1 s",
                    any(
                        start - 1 <= f.seconds <= max(start + 1, spans[at][1])
                        and abs(f.details["end"] - end) <= 1
                        for f in found
                    ),
                    about,
                )

                others = [c for c in pool if c not in parts and len(c.units) >= length] or pools[
                    "en"
                ][:1]
                source = others[random.integers(len(others))].units
                first, at = (
                    int(random.integers(len(source) - length + 1)),
                    int(random.integers(len(units) + 1)),
                )
                extra = source[first : first + length]
                found = inspected(spelled(units[:at] + extra + units[at:], language), audio)
                found = [f for f in found if f.kind == "invented"]
                early = spans[at - 1][1] if at else 0
                late = spans[at][1] if at < len(units) else audio.seconds
                about = (extra, units[max(0, at - 2) : at + 2], round(early, 1), found)
                count("invented words found", found, about)
                count(
                    "invented words found and placed within 1 s",
                    any(early - 1 <= f.seconds <= late + 1 for f in found),
                    about,
                )


def longest_loss(truth: str, text: str) -> float:
    """In words, net of what stands in their place."""
    said, written = spoken_words(truth), spoken_words(text)
    found = gaps([w.key for w in said], [w.key for w in written])
    per_word = size(said) / len(said) if truth.isascii() or " " in truth else 1
    return (
        max(
            (size(said[a.start : a.stop]) - size(written[b.start : b.stop]) for a, b in found),
            default=0,
        )
        / per_word
    )


def own(pools: dict[str, list[Clip]], random: np.random.Generator) -> None:
    """The model's own runs on dense recordings at mixed levels."""
    for language, pool in pools.items():
        for _ in range(given.recordings):
            parts = some(pool, random)
            audio, _ = joined(parts, random, 36)
            truth = spelled([unit for clip in parts for unit in clip.units], language)
            for options in RUNS:
                run = wb.trace(audio, model=given.model, language=language, **options)
                lost, errors = (
                    longest_loss(truth, run.text),
                    error_counts(truth, run.text, language, fold_chinese=True),
                )
                for way, found in (
                    ("screen", wb.inspect(run)),
                    ("audio", wb.inspect(run, audio=audio)),
                ):
                    found = harmful(found)
                    if lost >= 4.9:
                        count(
                            f"own runs that lose 5 words, found ({way})",
                            LOSS & {f.kind for f in found},
                            (truth, run.text),
                        )
                    elif lost < 3 and errors.rate < 0.25 and errors.insertions < 4:
                        count(
                            f"good own runs with a harmful finding ({way})",
                            found,
                            (found, truth),
                            wanted=False,
                        )


def languages(pools: dict[str, list[Clip]], random: np.random.Generator) -> None:
    for language, pool in pools.items():
        for clip in pool[: given.recordings]:
            wrong = str(
                random.choice([code for code in ("en", "zh", "de", "es", "fr") if code != language])
            )
            faults = [{"language": wrong}, {"language": language, "task": "translate"}]
            for options in faults[: 1 + (language != "en")]:
                run = wb.trace(clip.audio, backend="trtllm", model=given.model, **options)
                if error_counts(clip.text, run.text, language, fold_chinese=True).rate < 0.5:
                    continue  # it wrote the spoken language all the same
                bare = inspected(run.text, clip.audio)
                for way, found in (
                    ("screen", wb.inspect(run)),
                    ("audio", wb.inspect(run, audio=clip.audio)),
                    ("the text alone, with its audio", bare),
                ):
                    count(
                        f"wrong language or task, found ({way})",
                        "language-mismatch" in {f.kind for f in harmful(found)},
                        (language, options, run.text[:80], found),
                    )


def meetings(pools: object, random: object) -> None:
    """Whole runs are counted: does one lose 5 words of one speaker in a row, and is it flagged?"""
    words = defaultdict(lambda: defaultdict(list))
    with (given.clips / "speech/meetings/WORDS.tsv").open(encoding="utf-8") as stream:
        for row in csv.DictReader(stream, delimiter="\t", quoting=csv.QUOTE_NONE):
            words[row["path"]][row["speaker"]].append(row["word"])
    for (path, speakers), options in itertools.product(words.items(), RUNS):
        audio = read_audio(given.clips / "speech" / path)
        run = wb.trace(audio, model=given.model, language="en", **options)
        written, loses = [w.key for w in spoken_words(run.text)], False
        for said in speakers.values():
            spoken = spoken_words(" ".join(w for w in said if "_" not in w))  # no spelled letters
            keys = [word.key for word in spoken]
            loses |= any(len(a) - len(b) >= 5 for a, b in grouped(gaps(keys, written), spoken, 1.3))
        attempts = [attempt for _, _, attempt in run.kept()]
        flags = {
            "audio": LOSS & {f.kind for f in harmful(wb.inspect(run, audio=audio))},
            "screen": LOSS & {f.kind for f in harmful(wb.inspect(run))},
            "Whisper's thresholds": any(
                a.compression_ratio > 2.4 or a.avg_logprob < -1 or a.no_speech_prob > 0.6
                for a in attempts
            ),
        }
        for way, flagged in flags.items():
            if loses:
                count(f"meetings, recall ({way})", flagged, (path, options))
            if flagged:
                count(f"meetings, precision ({way})", loses, (path, options))


def speed(pools: dict[str, list[Clip]], random: np.random.Generator) -> None:
    """CPU time against plain greedy faster-whisper, from cold caches, on healthy speech."""
    checkpoint = open_checkpoint(given.model)
    engine, reference = (
        whisper_model(checkpoint, "cpu", "float32", 1),
        reference_for(checkpoint, "cpu"),
    )

    def timed(work, *arguments, **options) -> tuple[float, object]:
        reference.forget(), listener._listeners.clear()
        start = time.process_time()
        result = work(*arguments, **options)
        return time.process_time() - start, result

    def plain(audio: Audio, language: str) -> str:
        segments, _ = engine.transcribe(
            audio.samples, language=language, beam_size=1, temperature=0
        )
        return "".join(segment.text for segment in segments)

    seconds = Counter()
    wb.trace(pools["en"][0].audio, model=given.model, **RUNS[1])
    for clip in (clip for pool in pools.values() for clip in pool[:5]):
        cost, text = timed(plain, clip.audio, clip.language)
        seconds.update(plain=cost, inspect=timed(inspected, text, clip.audio)[0])
        seconds.update(
            trace=timed(wb.trace, clip.audio, model=given.model, language=clip.language, **RUNS[1])[
                0
            ]
        )
    print(f"| default emulated trace | {seconds['trace'] / seconds['plain']:.2f}× |")
    print(f"| inspect --audio | {seconds['inspect'] / seconds['plain']:.2f}× |", flush=True)
    for minutes in given.minutes:
        parts = []
        while sum(clip.audio.seconds + 0.35 for clip in parts) < 60 * minutes:
            parts += [pools["en"][index] for index in random.permutation(len(pools["en"]))]
        audio, _ = joined(parts, random, 12)
        reset_peak()
        before = memory("VmRSS")
        cost, found = timed(inspected, " ".join(clip.text for clip in parts), audio)
        print(
            f"| {audio.seconds / 60:.0f} minutes | {60 * cost / audio.seconds:.2f} s a minute "
            f"| +{memory('VmHWM') - before} MB | {len(found)} findings |",
            flush=True,
        )


def reset_peak() -> None:
    Path("/proc/self/clear_refs").write_text("5")


def memory(name: str) -> int:
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) >> 10 for line in lines if line.startswith(name))


PARTS = {part.__name__: part for part in (planted, own, languages, meetings, speed)}
parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("clips", type=Path)
parser.add_argument("--model", default="tiny")
parser.add_argument("--part", default="held-out", choices=("tuning", "held-out"))
parser.add_argument("--only", default=",".join(PARTS))
parser.add_argument("--recordings", type=int, default=8, help="for each language")
parser.add_argument("--minutes", type=float, nargs="*", default=[6, 60])
parser.add_argument("--verbose", action="store_true", help="print each miss")
given = parser.parse_args()
warnings.simplefilter("ignore")
for name in given.only.split(","):
    PARTS[name](clips(given.clips, given.part), np.random.default_rng(0))
for row, counts in sorted(tally.items()):
    print(f"| {row} | {counts['hits']} of {counts['of']} | {counts['hits'] / counts['of']:.0%} |")
