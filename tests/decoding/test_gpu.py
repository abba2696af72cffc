"""What happens on a GPU, as far as a CPU can show it. benchmarks/gpu.py is for a real one."""

import subprocess
import sys

import pytest
import torch

import workbench as wb
from tests import trtllm_stand_in as stand_in
from tests.material import PLAIN, ROOT, emulated, real
from workbench.backends.faster_whisper import loading
from workbench.decoding import model, reference
from workbench.decoding.precision import exact_float32
from workbench.decoding.speed import ArrayCache

TALK = wb.bundled("one-talker")
FULL = "CUDA out of memory. Tried to allocate 20.00 MiB."


@pytest.fixture
def gpu(monkeypatch):
    """A "GPU" that computes on the CPU, and is full after `gpu.room` decoder passes."""

    class Crowded(model.Whisper):
        room = 0

        def __init__(self, checkpoint, device, *precision):
            self.crowded = device != "cpu"
            self.take()
            super().__init__(checkpoint, "cpu", *precision)

        def take(self):
            Crowded.room -= self.crowded
            if self.crowded and Crowded.room < 0:
                raise torch.cuda.OutOfMemoryError(FULL)

        def decode(self, *arguments):
            self.take()
            return super().decode(*arguments)

    monkeypatch.setattr(reference, "Whisper", Crowded)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    reference._loaded.cache_clear()
    yield Crowded
    reference._loaded.cache_clear()


@pytest.mark.parametrize(("room", "beams"), [(0, 1), (4, 1), (4, 3)])
def test_a_run_that_fills_the_gpu_goes_on_on_the_cpu_with_the_same_tokens(gpu, room, beams):
    gpu.room, options = room, {"max_new_tokens": 10, "beam_size": beams}
    with pytest.warns(match="goes on on the CPU: CUDA out of memory"):
        run = emulated(TALK, device="auto", **options)
    assert run.tokens == emulated(TALK, **options).tokens


def test_a_device_that_was_named_is_not_left(gpu):
    with pytest.raises(wb.EngineError, match=r"on cuda: CUDA out of memory\. Try device cpu"):
        emulated(TALK, device="cuda")


@pytest.mark.parametrize(("device", "words"), [("auto", "on the CPU"), ("cuda", "not replayed")])
def test_a_measured_run_outlives_a_replay_that_fills_the_gpu(clean, gpu, tmp_path, device, words):
    call = stand_in.example_call([clean.windows[0].mel]) | {"max_new_tokens": 5}
    with pytest.warns(match=words), wb.capture(stand_in.ModelRunnerCpp, device=device) as runs:
        stand_in.load(stand_in.write_engine(tmp_path)).generate(**call)
    assert (runs[0].evidence, runs[0].tokens) == ("measured", clean.tokens[:5])
    assert (runs[0].windows[0].attempt.steps.attention is None) == (device == "cuda")


def test_a_traced_engine_keeps_its_tokens_when_the_replay_fails(monkeypatch):
    def fail(*arguments):
        raise MemoryError

    monkeypatch.setattr(reference.ReferenceDecoder, "steps", fail)
    with pytest.warns(match="not replayed: MemoryError"):
        run = real(TALK, **PLAIN, max_new_tokens=8)
    assert run.evidence == "measured" and run.text and "not replayed" in run.notes[-1]


@pytest.mark.parametrize("libraries", [True, False])
def test_ctranslate2_gets_a_gpu_only_if_it_has_the_libraries_to_use_it(monkeypatch, libraries):
    def load(name, **_):
        if not libraries:
            raise OSError(name)

    monkeypatch.setattr(loading.ctranslate2, "get_cuda_device_count", lambda: 1)
    monkeypatch.setattr(loading.ctypes, "CDLL", load)
    if libraries:
        assert loading.device_for("auto") == "cuda"
    else:
        with pytest.warns(match="not .*cublas.*runs on the CPU"):
            assert real(TALK, **PLAIN, device="auto", max_new_tokens=4, replay=False).text


@pytest.fixture
def matmul():
    """torch's switches for TF32, put back afterwards. monkeypatch would try to delete them."""
    switches = torch.backends.cuda.matmul
    yield switches
    switches.allow_tf32 = False


def test_the_model_computes_without_tf32_and_leaves_the_switches_as_they_were(matmul, monkeypatch):
    def switches():
        return torch.backends.cuda.matmul.allow_tf32, torch.backends.cudnn.allow_tf32

    seen, gelu = set(), torch.nn.functional.gelu
    monkeypatch.setattr(torch.nn.functional, "gelu", lambda x: seen.add(switches()) or gelu(x))
    matmul.allow_tf32 = True
    emulated(wb.bundled("noise"), max_new_tokens=2, pad_waveform_to=7)
    assert (seen, switches()) == ({(False, False)}, (True, True))


@pytest.mark.skipif(not hasattr(torch.backends.cudnn, "conv"), reason="needs torch 2.9")
def test_tf32_that_was_asked_for_through_torchs_newer_switches_is_put_back_too(matmul):
    matmul.fp32_precision = "tf32"
    with exact_float32, exact_float32:
        assert not torch.backends.cuda.matmul.allow_tf32
    assert torch.backends.cuda.matmul.fp32_precision == "tf32"


def test_a_cache_keeps_the_latest_arrays_that_fit():
    cache = ArrayCache(100)
    for key in "abac":
        cache.computed(key, lambda: torch.zeros(10))
    assert list(cache) == ["a", "c"]
    assert len(cache.computed("d", lambda: torch.zeros(99))) == 99 and list(cache) == ["d"]


def test_the_gpu_command_needs_only_torch_and_numpy():
    code = """
import runpy, sys, numpy, torch
class Bare:
    def find_spec(self, name, *_):
        if name.split(".")[0] not in {*sys.stdlib_module_names, "torch", "numpy", "workbench"}:
            raise ModuleNotFoundError(name)
sys.meta_path.insert(0, Bare())
sys.modules.pop("tqdm", None)
sys.argv = ["gpu.py", "--device", "cpu", "--shape", "tiny", "--tokens", "4"]
runpy.run_path("benchmarks/gpu.py", run_name="__main__")
"""
    done = subprocess.run([sys.executable, "-c", code], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0 and "| beam 5 | 1 of 1 |" in done.stdout, done.stderr
