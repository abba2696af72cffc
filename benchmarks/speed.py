"""What looking inside costs, as ratios measured in one run. Prints the table of docs/figures.md.

    python benchmarks/speed.py --model tiny --clip CLEAN.wav --loop LOOPING.wav

The two sides of each ratio take turns, on the same threads, and the median time of each counts.
Models are loaded beforehand, and every cache of features is emptied before each turn.
"""

import argparse
import itertools
import os
import statistics
import subprocess
import sys
import tempfile
import time
import zipfile
from pathlib import Path

import torch

import workbench as wb
from workbench.audio import Audio, read_audio
from workbench.backends.faster_whisper.loading import whisper_model
from workbench.checkpoints import open_checkpoint
from workbench.decoding import chunking
from workbench.decoding.reference import reference_for
from workbench.decoding.transcription import drive

GREEDY = {"beam_size": 1, "temperature": 0, "without_timestamps": True}
THREADS = torch.get_num_threads()


class Bench:
    def __init__(self, given: argparse.Namespace) -> None:
        self.given, self.checkpoint = given, open_checkpoint(given.model)
        self.reference = reference_for(self.checkpoint, "cpu")
        self.engine = whisper_model(self.checkpoint, "cpu", "float32", THREADS)
        self.clip, self.loop = read_audio(given.clip), read_audio(given.loop)

    def forget(self) -> None:
        self.reference.forget()
        chunking.mels.clear()

    def medians(self, *works, rounds: int | None = None) -> list[float]:
        times = [[] for _ in works]
        for _ in range(rounds or self.given.rounds):
            for work, spent in zip(works, times, strict=True):
                self.forget()
                start = time.perf_counter()
                work()
                spent.append(time.perf_counter() - start)
        return [statistics.median(spent) for spent in times]

    def trace(self, audio: Audio, language: str = "en", **options) -> wb.Trace:
        run = {"backend": "faster-whisper", "model": self.given.model, "device": "cpu"}
        run |= {"language": language, "compute_type": "float32", "cpu_threads": THREADS}
        run["listen"] = False  # listening.py prices the screen
        return wb.trace(audio, **run | GREEDY | options)

    def plain(self, audio: Audio, language: str = "en") -> list[int]:
        segments, _ = self.engine.transcribe(audio.samples, language, **GREEDY)
        return [token for segment in segments for token in segment.tokens]

    def tracing(self):
        from transformers import WhisperFeatureExtractor, WhisperForConditionalGeneration

        folder = self.checkpoint.folder
        model = WhisperForConditionalGeneration.from_pretrained(folder, attn_implementation="eager")
        extractor = WhisperFeatureExtractor.from_pretrained(folder)

        def transformers():
            mel = extractor(self.clip.samples, sampling_rate=16000, return_tensors="pt")
            wanted = {"output_logits": True, "output_attentions": True}
            model.generate(
                mel.input_features, language="en", return_dict_in_generate=True, **wanted
            )

        works = (
            lambda: self.plain(self.clip),
            lambda: self.trace(self.clip, emulate=True).tokens,
            lambda: self.trace(self.clip, replay=False).tokens,
            transformers,
        )
        tokens = [work() for work in works]
        assert tokens[0] == tokens[1] == tokens[2]
        plain, emulated, recorded, theirs = self.medians(*works)
        yield (
            "greedy reference trace, all default signals",
            "plain faster-whisper",
            f"{emulated / plain:.2f}×",
        )
        yield (
            "the same",
            "transformers with logits and attentions",
            f"{theirs / emulated:.1f}× faster",
        )
        yield (
            "recording faster-whisper, `replay=False`",
            "the same call, not recorded",
            f"{recorded / plain:.2f}×",
        )

    def variants(self):
        base = wb.Settings(language=self.given.language, max_new_tokens=96)
        names = ("suppress_tokens", "suppress_blank", "repetition_penalty", "no_repeat_ngram_size")
        grid = itertools.product([(), (-1,)], [False, True], [1, 1.1], [0, 3])
        variants = [base.replace(**dict(zip(names, values, strict=True))) for values in grid]
        tokens = {}

        def decode(batches):
            runs = []
            for batch in batches:
                self.forget()
                runs += [self.reference.transcription(self.loop, s) for s in batch]
                drive([run.requests() for run in runs[-len(batch) :]], self.reference.decode)
            tokens[len(batches)] = [run.windows[0].attempts[0].tokens for run in runs]

        together, apart = self.medians(
            lambda: decode([variants]), lambda: decode([[v] for v in variants]), rounds=3
        )
        assert tokens[1] == tokens[16]
        yield (
            "16 greedy variants on one encoding",
            "one by one, from scratch",
            f"{apart / together:.1f}× faster",
        )

    def commands(self):
        with tempfile.TemporaryDirectory() as folder:
            run = self.trace(self.clip, emulate=True)
            file = run.save(Path(folder) / "run.trace")
            commands = [["inspect", file], ["check", "--model", self.given.model], ["--help"]]
            processes = [["-c", "import torch"], *(["-m", "workbench", *c] for c in commands)]
            quietly = {"stdout": subprocess.DEVNULL, "check": True}
            base, *times = self.medians(
                *(lambda p=p: subprocess.run([sys.executable, *p], **quietly) for p in processes),
                rounds=3,
            )
            with zipfile.ZipFile(file) as archive:
                size = file.stat().st_size - archive.getinfo("mel.npy").compress_size
        ratios = ", ".join(f"{spent / base:.2f}×" for spent in times)
        yield "`inspect`, `check`, `--help` as processes", "`import torch`", ratios
        steps = len(run.tokens) + 1
        yield (
            f"trace file, beside the spectrogram ({steps} steps)",
            "",
            f"{size / steps:.0f}",
        )

    def memory(self):
        weights = sum(4 * weight.numel() for _, weight in self.checkpoint.weights()) / 1e6
        # The kernel's own high-water mark: ru_maxrss would count this process's memory as well.
        code = "import sys, workbench.cli as c; c.main(sys.argv[1:]);"
        code += "print(open('/proc/self/status').read())"
        for backend in ("trtllm", "faster-whisper") if sys.platform == "linux" else ():
            command = ["trace", self.given.clip, "--backend", backend, "--model", self.given.model]
            status = subprocess.check_output([sys.executable, "-c", code, *command], text=True)
            peak = int(status.split("VmHWM:")[1].split()[0]) * 1024 / 1e6
            yield (
                f"peak memory of a trace on `{backend}`",
                f"the weights, {weights:.0f} MB",
                f"+{peak - weights:.0f} MB",
            )


def main() -> None:
    parts = ("tracing", "variants", "commands", "memory")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="tiny")
    parser.add_argument("--clip", default=wb.bundled("one-talker"), help="clear English speech")
    parser.add_argument("--loop", default=wb.bundled("two-talkers"), help="loops on this model")
    parser.add_argument("--language", default="en", help="of the looping clip")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    given = parser.parse_args()
    bench = Bench(given)
    print(f"{THREADS} threads, load average {os.getloadavg()[0]:.1f}\n")
    print(f"| work | against | {given.model} |\n|---|---|--:|")
    for part in given.only:
        for row in getattr(bench, part)():
            print(f"| {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    main()
