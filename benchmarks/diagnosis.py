"""Whether `diagnose` names a planted setting, and what it costs. The tables are in docs/figures.md.

    python benchmarks/diagnosis.py CLIPS [--part tuning] [--each 6] [--only planted,speed]

CLIPS holds audio/ and speech/, each with a MANIFEST.tsv. A planted setting counts as a case only
if it raises the error rate against the corpus's text by 20 points. `diagnose` is not given that
text, except where the fault is wrong words and nothing else.
"""

import argparse
import itertools
import tempfile
import time
import warnings
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
from joined import Clip, clips

import workbench as wb
from workbench.audio import Audio, read_audio
from workbench.backends.faster_whisper.loading import whisper_model
from workbench.checkpoints import open_checkpoint
from workbench.decoding.model import Whisper
from workbench.decoding.reference import reference_for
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
    return wb.trace(audio, model=given.model, listen=False, **options).text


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


PARTS = {part.__name__: part for part in (planted, speed)}
parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("clips", type=Path)
parser.add_argument("--model", default="tiny")
parser.add_argument("--part", default="held-out", choices=("tuning", "held-out"))
parser.add_argument("--only", default=",".join(PARTS))
parser.add_argument("--seed", type=int, default=2, help="draws the clips and the set-ups")
parser.add_argument("--each", type=int, default=6, help="cases of each kind")
given = parser.parse_args()
warnings.simplefilter("ignore")
with listening(lambda *_: None):
    for name in given.only.split(","):
        PARTS[name]()
