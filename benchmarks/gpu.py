"""Holds the reference decoder on a GPU against itself on the CPU, and gives its time and memory.

    python benchmarks/gpu.py [--shape tiny] [--device cpu]

This needs only torch and numpy: no installation, no download and no audio. The weights are seeded
random numbers in large-v2's shape. It exits with 1 if the two differ by more than rounding.
"""

import argparse
import gc
import resource
import sys
import time
import types
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

if "workbench" not in sys.modules:  # the package's own __init__ needs lazy_loader
    package = sys.modules["workbench"] = types.ModuleType("workbench")
    package.__path__ = [str(Path(__file__).resolve().parents[1] / "workbench")]

from workbench.decoding.reference import ReferenceDecoder
from workbench.decoding.request import Decoded, Request
from workbench.mel import log_mel, pad_mel
from workbench.settings import Settings
from workbench.traces import Evidence
from workbench.vocabulary import MULTILINGUAL, Vocabulary

SHAPES = {"large-v2": (1280, 32, 20), "tiny": (384, 4, 6)}  # width, layers, heads
# The most by which a logit may move. float16, whose 10 bits TF32 shares, moves one by about 0.02.
ROUNDING = {torch.float32: 1e-3, torch.float16: 0.25}
STAMPS = {"without_timestamps": False, "timestamp_rules": True}
CASES = {
    "greedy": [{}],
    "rules that overturn the guesses": [STAMPS | {"no_repeat_ngram_size": 1}],
    "beam 5": [{"beam_size": 5}],
    "sampling, best of 3": [{"temperature": 1, "best_of": 3}],
    "8 variants in lockstep": [{"temperature": 0.2, "seed": seed} for seed in range(8)],
}


@dataclass
class RandomCheckpoint:
    width: int
    layers: int
    heads: int
    folder = "memory"
    layout = MULTILINGUAL
    alignment_heads = ((0, 0), (1, 1))

    @property
    def config(self) -> dict[str, int]:
        sizes = {"layers": self.layers, "attention_heads": self.heads}
        return {f"{side}_{k}": v for side in ("encoder", "decoder") for k, v in sizes.items()}

    def _layers(self) -> Iterator[tuple[str, tuple[int, ...]]]:
        width = self.width
        yield from (("encoder.conv1", (width, 80, 3)), ("encoder.conv2", (width, width, 3)))
        for side, attentions in (("encoder", ["self"]), ("decoder", ["self", "encoder"])):
            yield f"{side}.layer_norm", (width,)
            for name in (f"{side}.layers.{i}" for i in range(self.layers)):
                for kind in attentions:
                    yield f"{name}.{kind}_attn_layer_norm", (width,)
                    yield from ((f"{name}.{kind}_attn.{p}_proj", (width, width)) for p in "qkv")
                    yield f"{name}.{kind}_attn.out_proj", (width, width)
                yield f"{name}.final_layer_norm", (width,)
                yield f"{name}.fc1", (4 * width, width)
                yield f"{name}.fc2", (width, 4 * width)

    def weights(self) -> Iterator[tuple[str, torch.Tensor]]:
        """All are float16 values, as OpenAI's are."""
        random, size = torch.Generator().manual_seed(0), self.layout.size

        def normal(shape: tuple[int, ...], spread: float, mean: float = 0) -> torch.Tensor:
            return torch.normal(mean, spread, shape, generator=random).half()

        for name, shape in self._layers():
            inputs = np.prod(shape[1:])
            yield (
                f"{name}.weight",
                normal(shape, inputs**-0.5) if shape[1:] else normal(shape, 0.1, 1),
            )
            yield f"{name}.bias", normal(shape[:1], 0.1)
        # Large embeddings and a projection of its own keep the output from being one token.
        yield "encoder.embed_positions.weight", normal((1500, self.width), 1)
        yield "decoder.embed_positions.weight", normal((448, self.width), self.layers**0.5)
        yield "decoder.embed_tokens.weight", normal((size, self.width), self.layers**0.5)
        yield "proj_out.weight", normal((size, self.width), 4 * self.width**-0.5)


@dataclass
class Result:
    decoded: list[Decoded]
    logits: np.ndarray  # along the CPU's tokens
    seconds: float


def requests(changes: list[dict], tokens: int) -> list[Request]:
    noise = np.random.default_rng(0).normal(0, 0.1, 160_000).astype(np.float32)
    mel, vocabulary, made = pad_mel(log_mel(noise, 80)), Vocabulary(MULTILINGUAL, None), []
    for settings in (Settings(**change) for change in changes):
        prompt = (50258, 50259, 50359, 50363)[: 3 + settings.without_timestamps]
        heat = settings.temperature[0]
        made.append(Request(settings, vocabulary, mel, 1000, prompt, cap=tokens, temperature=heat))
    return made


def run(
    given: argparse.Namespace, device: str, dtype: torch.dtype, cpu: dict[str, Result] | None = None
) -> tuple[dict[str, Result], float]:
    """Each case's result, and the peak memory in GB."""
    gc.collect()
    if on_gpu := device != "cpu":
        torch.cuda.reset_peak_memory_stats(device)
    reference, results = ReferenceDecoder(RandomCheckpoint(*SHAPES[given.shape]), device, dtype), {}
    for case, changes in CASES.items():
        print(f"{device}, {dtype}: {case}", file=sys.stderr)
        asked = requests(changes, given.tokens)
        if not results and on_gpu:  # the first kernels load slowly
            reference.decode(asked)
            reference.forget()
        start = time.perf_counter()
        decoded = reference.decode(asked)
        reference.steps(asked[0], decoded[0].tokens, Evidence.EMULATED)
        seconds = time.perf_counter() - start
        along = (cpu[case].decoded if cpu else decoded)[0].tokens
        logits = reference.logits(asked[0].mel, asked[0].prompt, along)
        results[case] = Result(decoded, logits, seconds)
    resident = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    return results, (torch.cuda.max_memory_allocated(device) if on_gpu else resident) / 1e9


def main(argv: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda", help="cpu holds the CPU against itself")
    parser.add_argument("--shape", default="large-v2", choices=SHAPES)
    parser.add_argument("--tokens", type=int, default=48, help="the cap of each decode")
    given = parser.parse_args(argv)
    on_gpu = given.device != "cpu"
    if on_gpu and not torch.cuda.is_available():
        parser.error("This torch sees no CUDA device. Try --device cpu.")
    cpu, _ = run(given, "cpu", torch.float32)
    if on_gpu:
        torch.backends.cuda.matmul.allow_tf32 = True  # which the reference must override
    name = torch.cuda.get_device_name(given.device) if on_gpu else "the CPU"
    print(f"{given.shape}'s shape on {name}, torch {torch.__version__}\n")
    print("| precision | case | same tokens | logit error | seconds | on the CPU | peak GB |")
    print("|---|---|--:|--:|--:|--:|--:|")
    faults = 0
    for dtype in (torch.float32, torch.float16)[: 1 + on_gpu]:
        results, peak = run(given, given.device, dtype, cpu)
        for case, ours in results.items():
            pairs = list(zip(ours.decoded, cpu[case].decoded, strict=True))
            same = sum(a.tokens == b.tokens for a, b in pairs)
            error = float(np.abs(ours.logits - cpu[case].logits).max())
            # Random weights are full of near-ties, which float16 may turn.
            faults += not error <= ROUNDING[dtype] or (dtype == torch.float32 and same < len(pairs))
            print(
                f"| {str(dtype).removeprefix('torch.')} | {case} | {same} of {len(pairs)} "
                f"| {error:.0e} | {ours.seconds:.2f} | {cpu[case].seconds:.2f} | {peak:.1f} |"
            )
    print(f"\n{faults} rows differ by more than rounding." if faults else "\nAll agree.")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
