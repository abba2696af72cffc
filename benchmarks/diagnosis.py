"""Whether `diagnose` names the setting at fault, and what it costs. See docs/figures.md.

    python benchmarks/diagnosis.py CLIPS [--part tuning] [--each 6] [--only defaults,luck,speed]

CLIPS holds audio/, speech/ and natural/, each with a MANIFEST.tsv. In `defaults` the user passes
nothing but the language, and an engine's own default is at fault; in `planted` the user passes a
harmful option. A case counts only if that setting costs 15 (defaults) or 20 (planted) points of
error rate against the corpus's text. `diagnose` is not given that text, except where a planted
fault is wrong words and nothing else.
"""

import argparse
import itertools
import tempfile
import time
import warnings
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from joined import Clip, clips, joined, some
from precision import loops, mixes

import workbench as wb
from workbench.analysis.symptoms.base import TIMESTAMPS
from workbench.audio import RATE, Audio, read_audio
from workbench.backends import backend_named
from workbench.backends.faster_whisper.loading import whisper_model
from workbench.backends.setup import Setup
from workbench.checkpoints import open_checkpoint
from workbench.decoding.model import Whisper
from workbench.decoding.reference import reference_for
from workbench.experiments.explain.trials import SHORT
from workbench.experiments.runner import run_all
from workbench.listening import listener
from workbench.progress import listening
from workbench.text.scoring import error_counts

RUNS = [
    {"backend": "trtllm"},
    {"backend": "faster-whisper", "emulate": True, "beam_size": 1, "temperature": 0},
]
HARMLESS = [{"suppress_blank": True}, {"max_new_tokens": 105}, {"suppress_tokens": [-1, 7]}]
HARMLESS += [{"compression_ratio_threshold": 3.0}, {"padding": "waveform"}]
OTHER = {"en": "zh", "zh": "en", "de": "zh", "es": "en"}
PLANTS = {
    "wrong language": lambda clip, other: {"language": OTHER[clip.language]},
    "translated": lambda clip, other: {"task": "translate"},
    "cut by the cap": lambda clip, other: {"max_new_tokens": 8},
    "loop": lambda clip, other: {"padding": "none"},
    "wrong tokenizer": lambda clip, other: {"vocabulary": "tiny.en"},
    "dropped by the gate": lambda clip, other: {"no_speech_threshold": 0.0},
    "dropped by the voice filter": lambda clip, other: {
        "vad_filter": True,
        "vad_parameters": {"min_speech_duration_ms": 5000},
    },
    "never ends": lambda clip, other: {"suppress_tokens": [50257]},
    "invented": lambda clip, other: {"prefix": other.text[:40]},
    "wrong words": lambda clip, other: {"presence_penalty": -2.0},
}
HARMFUL = 0.15  # the error rate that a default must cost
UNSEEN_DELAY = 13 * RATE // 1000  # longer than any of the copies that `diagnose` draws
UNSEEN_COPIES = 10
tally: dict[str, Counter] = defaultdict(Counter)
passes, encode = Counter(), Whisper.encode
Whisper.encode = lambda *given: passes.update(n=1) or encode(*given)


def forget() -> None:
    reference_for(open_checkpoint(given.model), "cpu").forget()
    listener._listeners.clear()
    passes.clear()


def rate(clip: Clip, text: str) -> float:
    return error_counts(clip.text, text, clip.language, fold_chinese=True).rate


def text_of(audio: Audio, options: dict) -> str:
    return wb.trace(audio, listen=False, replay=False, **{"model": given.model} | options).text


def report(kind: str, clip: Clip, why: wb.Explanation, **counts: bool) -> None:
    tally[kind].update(cases=1, passes=passes["n"], **counts)
    fix = why.fixes[0].name if why.fixes else None
    print(f"  {kind}, {clip.file.name}: {why.symptom}, {why.verdict}, {why.cause}, {fix}, {counts}")


def planted() -> None:
    random, pools = np.random.default_rng(given.seed), clips(given.clips, given.part)
    short = {k: [c for c in pool if 3 < c.audio.seconds < 13] for k, pool in pools.items()}
    turns = itertools.cycle(pool for pool in short.values() if len(pool) > 1)

    def drawn() -> tuple[Clip, Clip, dict]:
        pool = next(turns)
        clip, other = (pool[index] for index in random.permutation(len(pool))[:2])
        options = RUNS[random.integers(len(RUNS))] | {"language": clip.language}
        for index in random.permutation(len(HARMLESS))[:3]:
            options |= HARMLESS[index]
        return clip, other, options

    for _ in range(given.each):
        for kind, plant in PLANTS.items():
            for _ in range(6):
                clip, other, options = drawn()
                harm = plant(clip, other)
                try:
                    bad = rate(clip, text_of(clip.audio, options | harm))
                except wb.InputError:  # this engine has no such option
                    continue
                if bad >= rate(clip, text_of(clip.audio, options)) + 0.2:
                    break
            else:
                continue
            forget()
            said = clip.text if kind == "wrong words" else None
            why = wb.diagnose(clip.audio, model=given.model, reference=said, **options | harm)
            named, cause = bool(set(why.cause) & set(harm)), set(why.cause)
            better = bool(why.fixes) and rate(clip, why.fixes[0].text) < bad
            report(kind, clip, why, named=named, wrong=bool(cause - set(harm)), better=better)
        clip, _, options = drawn()
        if rate(clip, text_of(clip.audio, options)) < 0.3:
            forget()
            why = wb.diagnose(clip.audio, model=given.model, **options)
            report("(nothing is wrong)", clip, why, wrong=why.verdict != "no-failure")
        clip, _, options = drawn()
        samples = clip.audio.samples
        noise = random.standard_normal(len(samples), np.float32) * samples.std() * 2
        forget()
        why = wb.diagnose(Audio(samples + noise), model=given.model, reference=clip.text, **options)
        helps = bool(why.fixes) and rate(clip, why.fixes[0].text) < rate(clip, why.text)
        report("(buried in noise)", clip, why, wrong=bool(why.cause) and not helps)
    print("| planted | cases | named | a wrong cause | first fix helps | encoder passes |")
    for kind, n in tally.items():
        cells = (n["cases"], n["named"], n["wrong"], n["better"], round(n["passes"] / n["cases"]))
        print(f"| {kind} | {' | '.join(str(int(cell)) for cell in cells)} |")


class Case(NamedTuple):
    name: str
    audio: Audio
    text: str
    language: str
    options: dict
    remedy: dict  # the default, as it should have been
    natural: bool = False


def natural(name: str, seconds: float | None = None) -> tuple[Audio, str]:
    """A recording and its transcript, or those of its cues that end within so many seconds."""
    file = given.clips / "natural" / f"{name}.opus"
    audio = read_audio(file)
    if seconds is None:
        return audio, file.with_suffix(".txt").read_text("utf-8")
    cues = [cue for cue in wb.load(file.with_suffix(".srt")).segments if cue.end <= seconds]
    return Audio(audio.samples[: round(cues[-1].end * RATE)]), " ".join(cue.text for cue in cues)


def default_cases() -> dict[str, Iterator[Case]]:
    pools, trtllm = clips(given.clips, given.part), {"backend": "trtllm"}
    foreign = [
        clip for three in zip(pools["de"], pools["es"], pools["zh"], strict=False) for clip in three
    ]
    speeches = ["en_archive_obama", "en_archive_johnson", "en_mfa_monologue", "en_harper_0002_both"]
    speeches += ["en_archive_inouye", "en_archive_kennedy"]

    def language() -> Iterator[Case]:
        for clip in foreign:
            remedy = {"language": clip.language}
            yield Case(clip.file.name, clip.audio, clip.text, clip.language, trtllm, remedy)

    def first_window() -> Iterator[Case]:
        for name in speeches:
            yield Case(name, *natural(name), "en", trtllm, {"chunking": "sequential"}, True)

    def cap() -> Iterator[Case]:
        # Its tokenizer is right for the large-v3 that it was written for, and is made so here.
        options = trtllm | {"profile": "triton", "vocabulary": None}
        for name in ("en_obama_weekly_address", *reversed(speeches)):
            yield Case(name, *natural(name, 29), "en", options, {"max_new_tokens": 110}, True)

    def one_language() -> Iterator[Case]:
        for name, code in zip(speeches, itertools.cycle(("es", "de")), strict=False):
            (audio, text), then = natural(name, 29), pools[code][:2]
            parts = [np.pad(audio.samples, (0, 30 * RATE - len(audio.samples)))]
            audio = Audio(np.concatenate([*parts, *(clip.audio.samples for clip in then)]))
            text = " ".join([text, *(clip.text for clip in then)])
            options = {"backend": "faster-whisper"}
            yield Case(f"{name}+{code}", audio, text, code, options, {"multilingual": True}, True)

    def no_filter() -> Iterator[Case]:
        for file in sorted((given.clips / "audio/nonspeech").iterdir()):
            audio = Audio(read_audio(file).samples[: 20 * RATE])
            yield Case(file.name, audio, "", "en", trtllm, {"vad_filter": True}, True)

    def prompt() -> Iterator[Case]:
        options = trtllm | {"profile": "example-dataset", "model": "tiny.en"}
        for clip in pools["en"]:
            remedy = {"always_task_tokens": False}
            yield Case(clip.file.name, clip.audio, clip.text, "en", options, remedy)

    def untimed() -> Iterator[Case]:
        random, remedy = np.random.default_rng(given.seed), dict(TIMESTAMPS)
        for number in range(4 * given.each):
            parts = some(pools["zh"], random, 20)
            audio, text = joined(parts, random, quietest=6)[0], "".join(c.text for c in parts)
            yield Case(f"joined {number}", audio, text, "zh", trtllm | {"language": "zh"}, remedy)

    return {
        "English is assumed": language(),
        "only the first 30 s are decoded": first_window(),
        "a cap of 50 tokens": cap(),
        "the language is detected once": one_language(),
        "no voice filter, over music or animals": no_filter(),
        "task tokens for an English-only model": prompt(),
        "no timestamps, so it stops early": untimed(),
    }


def errors_of(case: Case, text: str) -> float:
    if not case.text:
        return float(bool(text))
    return error_counts(case.text, text, case.language, fold_chinese=True).rate


def errors_with(case: Case, changes: dict, delay: int = 0) -> float:
    audio = Audio(np.pad(case.audio.samples, (delay, 0)))
    return errors_of(case, text_of(audio, case.options | changes))


def is_true_cause(case: Case, why: wb.Explanation, names: tuple[str, ...]) -> bool:
    """The known one; or another, whose change helps as much on a copy that `diagnose` never saw."""
    if set(names) & set(case.remedy):
        return True
    engine = backend_named(case.options["backend"])
    changes = {c.name: engine.kind(c.name).parse(c.other) for c in why.culprits if c.name in names}
    return errors_with(case, changes, UNSEEN_DELAY) <= errors_with(case, {}, UNSEEN_DELAY) - HARMFUL


def defaults() -> None:
    counts: dict[str, Counter] = defaultdict(Counter)
    for kind, cases in default_cases().items():
        if given.kinds and not any(words in kind for words in given.kinds.split(",")):
            continue
        harmed = (c for c in cases if errors_with(c, {}) >= errors_with(c, c.remedy) + HARMFUL)
        for case in itertools.islice(harmed, given.each):
            why = wb.diagnose(case.audio, **{"model": given.model} | case.options)
            sets = why.alternatives or ([why.cause] if why.cause else [])
            true = [is_true_cause(case, why, names) for names in sets]
            before = after = errors_of(case, why.text)
            for fix in why.fixes[:1]:
                # The guard is no setting, and of a long recording a fix's text is an excerpt.
                as_it_is = fix.on_retry or case.audio.seconds <= SHORT
                after = errors_of(case, fix.text) if as_it_is else errors_with(case, fix.settings)
            seen = {
                "named": any(true),
                "wrong": not all(true),
                "better": after < before,
                "worse": after > before,
            }
            for row in (
                (kind, "all", "of those, natural recordings") if case.natural else (kind, "all")
            ):
                counts[row].update(cases=1, **seen)
            fixes = [fix.name for fix in why.fixes]
            print(
                f"  {kind}, {case.name}: {why.symptom}, {why.verdict}, {why.cause}, {fixes}, "
                f"{before:.0%} to {after:.0%}, {seen}",
                flush=True,
            )
    print("| the default | cases | named | a wrong cause | first fix helps | makes it worse |")
    for kind, n in counts.items():
        cells = (n[column] for column in ("cases", "named", "wrong", "better", "worse"))
        print(f"| {kind} | {' | '.join(str(int(cell)) for cell in cells)} |")


def loops_on_unseen_copies(audio: Audio, options: dict) -> int:
    delays = (UNSEEN_DELAY + 37 * step for step in range(UNSEEN_COPIES))
    setup = Setup.of(model=given.model, **options)
    done = run_all([(setup, Audio(np.pad(audio.samples, (delay, 0)))) for delay in delays])
    return sum(loops(each.trace) for each in done)


def luck() -> None:
    """Loops with no known cause: whatever is named must hold on copies that were never drawn."""
    options, engine = {"backend": "trtllm", "language": "zh"}, backend_named("trtllm")

    def stop(headline: str) -> None:
        raise KeyboardInterrupt

    setup = Setup.of(model=given.model, **options)
    made = mixes(given.clips / "audio/MANIFEST.tsv", "zh", 32)
    for audio, done in zip(made, run_all([(setup, each) for each in made]), strict=True):
        if not loops(done.trace):
            continue
        why = wb.diagnose(audio, model=given.model, on_verdict=stop, **options)
        print(f"{audio.name}: {why.symptom}, {why.verdict}. {' '.join(why.summary)}", flush=True)
        if why.verdict != "setting":
            continue
        print(f"  as it is: {loops_on_unseen_copies(audio, options)} of {UNSEEN_COPIES} loop")
        values = {c.name: engine.kind(c.name).parse(c.other) for c in why.culprits}
        for names in why.alternatives or [why.cause]:
            change = {name: values[name] for name in names}
            print(f"  with {change}: {loops_on_unseen_copies(audio, options | change)}", flush=True)


def speed() -> None:
    """CPU time against one plain greedy faster-whisper decode, with both models loaded."""
    engine = whisper_model(open_checkpoint(given.model), "cpu", "float32", 1)
    wb.trace(wb.bundled("noise"), backend="trtllm", model=given.model)
    for path in (
        given.clips / "cases/loops/zh-tail.flac",
        given.clips / "audio/zh/fleurs_zh_010.wav",
    ):
        audio, times = read_audio(path), [time.process_time()]
        list(engine.transcribe(audio.samples, language="zh", beam_size=1, temperature=0)[0])
        forget()
        times.append(time.process_time())
        why = wb.diagnose(
            audio,
            backend="trtllm",
            model=given.model,
            language="zh",
            on_verdict=lambda _, times=times: times.append(time.process_time()),
        )
        end = time.process_time()
        with tempfile.TemporaryDirectory() as folder:
            wb.report(why, Path(folder) / "report.html")
        plain = times[1] - times[0]
        costs = (times[-1] - times[1], end - times[1], time.process_time() - end)
        ratios = " | ".join(f"{cost / plain:.1f}×" for cost in costs)
        print(f"| {path.stem} | {why.verdict} | {ratios} | {passes['n']} | {plain:.1f} s |")


PARTS = {part.__name__: part for part in (defaults, planted, luck, speed)}
parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("clips", type=Path)
parser.add_argument("--model", default="tiny")
parser.add_argument("--part", default="held-out", choices=("tuning", "held-out"))
parser.add_argument("--only", default=",".join(PARTS))
parser.add_argument("--seed", type=int, default=2, help="draws the clips and the set-ups")
parser.add_argument("--each", type=int, default=6, help="cases of each kind")
parser.add_argument("--kinds", help="of the defaults: words of their names, with commas between")
given = parser.parse_args()
warnings.simplefilter("ignore")
with listening(lambda *_: None):
    for name in given.only.split(","):
        PARTS[name]()
