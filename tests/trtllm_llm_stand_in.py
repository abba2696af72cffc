"""A stand-in for `LLM`, TensorRT-LLM's PyTorch backend, on the runner's stand-in.

It holds a caller to docs/source/models/encoder-decoder.md at commit 0153934, and to the names in
tensorrt_llm/sampling_params.py at commit 000a01d. Its sampler has the penalties and the ban.
"""

import contextlib
import sys
import tempfile
import types
from dataclasses import dataclass

import numpy as np

from tests import trtllm_stand_in as runner
from workbench.checkpoints import open_checkpoint
from workbench.mel import log_mel


@dataclass(kw_only=True)
class KvCacheConfig:
    enable_block_reuse: bool = True
    free_gpu_memory_fraction: float = 0.9
    cross_kv_cache_fraction: float | None = None


@dataclass(kw_only=True)
class SchedulerConfig:
    use_python_scheduler: bool = False


@dataclass(kw_only=True)
class SamplingParams:
    max_tokens: int = 32
    n: int = 1
    best_of: int | None = None
    use_beam_search: bool = False
    top_k: int | None = None
    top_p: float | None = None
    seed: int | None = None
    temperature: float | None = None
    repetition_penalty: float | None = None
    presence_penalty: float | None = None
    frequency_penalty: float | None = None
    length_penalty: float | None = None
    no_repeat_ngram_size: int | None = None


class LLM(contextlib.AbstractContextManager):
    def __init__(
        self,
        model,
        *,
        backend="pytorch",
        attn_backend="TRTLLM",
        dtype="auto",
        max_batch_size=2048,
        max_beam_width=1,
        max_input_len=1024,
        max_num_tokens=8192,
        enable_chunked_prefill=False,
        kv_cache_config=None,
        scheduler_config=None,
    ):
        if not (kv_cache_config and kv_cache_config.cross_kv_cache_fraction):
            raise ValueError("cross_kv_cache_fraction is required for an encoder-decoder model")
        assert (backend, attn_backend, enable_chunked_prefill) == ("pytorch", "TRTLLM", False)
        assert min(max_input_len, max_num_tokens) >= 1500
        self.checkpoint = open_checkpoint(model)
        with tempfile.TemporaryDirectory() as folder:
            limits = {"max_seq_len": 448, "max_beam_width": max_beam_width}
            engine = runner.write_engine(folder, model, **limits)

            def first_step(request_id, logits, token_ids, stream, client_id):
                if len(token_ids[0]) == self.opening:
                    logits[..., self.checkpoint.config["begin_suppress_tokens"]] = -np.inf

            self.runner = runner.load(
                engine, max_beam_width=max_beam_width, logits_processor_map={"blank": first_step}
            )

    def __exit__(self, *exception):
        self.runner = None

    def generate(self, inputs, sampling_params, use_tqdm=True):
        ((wave, rate),), given = inputs["multi_modal_data"]["audio"], sampling_params
        if rate != 16_000 or len(wave) > 480_000:
            raise ValueError("Whisper takes one clip of up to 30 s, at 16 kHz")
        if not inputs["prompt"].startswith("<|startoftranscript|>"):
            raise ValueError("The prompt must begin with <|startoftranscript|>")
        prompt = self.checkpoint.vocabulary.encode(inputs["prompt"])
        self.opening, cap = len(prompt), min(given.max_tokens, 448 - len(prompt))
        mel = log_mel(np.pad(wave, (0, 480_000 - len(wave))), self.checkpoint.mel_bins)
        options = runner.example_call([mel], prompt) | vars(given) | {"max_new_tokens": cap}
        outputs = self.runner.generate(
            **options | {"num_beams": given.best_of if given.use_beam_search else 1},
            random_seed=given.seed,
            bad_words_list=[[[token] for token in self.checkpoint.config["suppress_tokens"]]],
            logits_processor_names=["blank"],
        )
        tokens = runner.generated(outputs, prompt=prompt)
        ended = len(tokens) < cap
        output = types.SimpleNamespace(
            token_ids=tokens + [runner.EOT] * ended, finish_reason="stop" if ended else "length"
        )
        return types.SimpleNamespace(outputs=[output])


def install(monkeypatch):
    runner.install(monkeypatch).llmapi = sys.modules[__name__]
    monkeypatch.setitem(sys.modules, "tensorrt_llm.llmapi", sys.modules[__name__])
