"""A strict stand-in for TensorRT-LLM's `ModelRunnerCpp`, which needs an NVIDIA GPU.

Names, defaults, checks and output shapes follow tensorrt_llm/runtime/model_runner_cpp.py at
1.3.0rc5 (commit 65b31db), and in `RunnerUpTo018` at 0.17.0 (commit 71213f7). The decoding layers
follow cpp/tensorrt_llm/layers, and share no code with the workbench's rules or search. The logits
come from real Whisper weights, on the CPU and without the recipe's int8 rounding.

    install(monkeypatch)  # `from tensorrt_llm.runtime import ModelRunnerCpp` now gives this one
    runner = load(write_engine(tmp_path), logits_processor_map={"guard": guard})
    out = runner.generate(**example_call([mel]), logits_processor_names=["guard"])
"""

import contextlib
import inspect
import itertools
import json
import os
import sys
import types
from pathlib import Path

import torch

from workbench.checkpoints import open_checkpoint
from workbench.decoding.model import Cache
from workbench.decoding.reference import reference_for

PROMPT = [50258, 50259, 50359, 50363]
EOT = 50257
STREAM = 0x5EED
_SAMPLING = {
    "num_beams": 1,
    "top_k": None,
    "top_p": None,
    "temperature": None,
    "min_tokens": 1,
    "repetition_penalty": 1.0,
    "presence_penalty": 0.0,
    "frequency_penalty": 0.0,
    "length_penalty": 0.0,
    "no_repeat_ngram_size": None,
    "random_seed": None,
    "num_return_sequences": None,
}
# The real runner takes these too. They fail here, so that no test can rely on them unawares.
_NOT_MODELLED = (
    *("top_p_min", "top_p_reset_ids", "top_p_decay", "beam_search_diversity_rate", "min_p"),
    *("prompt_ignore_length", "early_stopping", "beam_width_array"),
)


def write_engine(
    folder, model="tiny", *, logits_dtype="float16", version="1.3.0rc5", quant_algo="W8A16", **build
):
    """An engine directory as the example's README builds it. `build` changes decoder limits."""
    shape = open_checkpoint(model).config
    size = shape["vocab_size"]
    for part in ("encoder", "decoder"):
        pretrained = {
            "dtype": "float16",
            "vocab_size": size,
            "hidden_size": shape["d_model"],
            "num_hidden_layers": shape[f"{part}_layers"],
            "num_attention_heads": shape[f"{part}_attention_heads"],
            "quantization": {"quant_algo": quant_algo},
        }
        limits = {"max_batch_size": 8}
        limits["plugin_config"] = {"paged_kv_cache": True, "remove_input_padding": True}
        if part == "encoder":
            pretrained |= {"architecture": "WhisperEncoder", "n_mels": shape["num_mel_bins"]}
            pretrained |= {"num_languages": size - 51765 - (size >= 51865)}
            limits |= {"max_input_len": 3000, "max_seq_len": 3000, "max_beam_width": 1}
        else:
            pretrained |= {"architecture": "DecoderModel", "model_type": "whisper"}
            pretrained |= {"logits_dtype": logits_dtype, "max_position_embeddings": 448}
            limits |= {"max_input_len": 14, "max_seq_len": 114, "max_beam_width": 4}
            limits |= {"max_encoder_input_len": 3000} | build
        config = {"version": version, "pretrained_config": pretrained, "build_config": limits}
        (Path(folder) / part).mkdir(parents=True, exist_ok=True)
        (Path(folder) / part / "config.json").write_text(json.dumps(config))
        (Path(folder) / part / "rank0.engine").write_text(str(model))
    return Path(folder)


def load(engine_dir, kind=None, **changes):
    """A runner, made as NVIDIA's example makes it, but with the recipe's whole beam width."""
    options = {"is_enc_dec": True, "max_input_len": 3000, "max_output_len": 96, "max_beam_width": 4}
    options |= {"kv_cache_free_gpu_memory_fraction": 0.9, "cross_kv_cache_fraction": 0.5}
    return (kind or ModelRunnerCpp).from_dir(str(engine_dir), **options | changes)


def example_call(mels, prompt=PROMPT):
    """The arguments of the example's call of `generate`, for mels of shape [bins, frames]."""
    features = [torch.as_tensor(mel).T.half() for mel in mels]
    return {
        "batch_input_ids": [torch.tensor(prompt, dtype=torch.int32) for _ in mels],
        "encoder_input_features": features,
        "encoder_output_lengths": [len(feature) // 2 for feature in features],
        "max_new_tokens": 96,
        "end_id": EOT,
        "pad_id": EOT,
        "num_beams": 1,
        "output_sequence_lengths": True,
        "return_dict": True,
    }


def generated(outputs, item=0, prompt=PROMPT):
    """The ids that the best sequence of one item added to the prompt."""
    return outputs["output_ids"][
        item, 0, len(prompt) : outputs["sequence_lengths"][item, 0]
    ].tolist()


def install(monkeypatch, *, processors=True, version=None):
    """Make `tensorrt_llm` importable. Without `processors` it is 0.18.1, which installs none."""
    version = version or ("1.3.0rc5" if processors else "0.18.1")
    package, runtime = types.ModuleType("tensorrt_llm"), types.ModuleType("tensorrt_llm.runtime")
    package.__version__, package.runtime = version, runtime
    runtime.ModelRunnerCpp = ModelRunnerCpp if processors else RunnerUpTo018
    monkeypatch.setitem(sys.modules, "tensorrt_llm", package)
    monkeypatch.setitem(sys.modules, "tensorrt_llm.runtime", runtime)

    def external_stream(stream_ptr, device=None):
        assert stream_ptr == STREAM
        return contextlib.nullcontext()

    monkeypatch.setattr(torch.cuda, "ExternalStream", external_stream)
    monkeypatch.setattr(torch.cuda, "stream", lambda stream: stream)
    return package


class ModelRunnerCpp:
    logs = False  # whether to write to descriptor 1, as the C++ logger does at its default level

    @classmethod
    def from_dir(
        cls,
        engine_dir,
        *,
        rank=0,
        max_batch_size=None,
        max_input_len=None,
        max_output_len=None,
        max_beam_width=None,
        kv_cache_free_gpu_memory_fraction=None,
        cross_kv_cache_fraction=None,
        debug_mode=False,
        kv_cache_enable_block_reuse=False,
        is_enc_dec=False,
        logits_processor_map=None,
        device_ids=None,
        is_orchestrator_mode=False,
        gather_generation_logits=False,
    ):
        folder = Path(engine_dir)
        if not is_enc_dec:
            raise RuntimeError(f"File does not exist: {folder / 'config.json'}")
        for part, name in itertools.product(
            ("encoder", "decoder"), ("config.json", "rank0.engine")
        ):
            if not (folder / part / name).is_file():
                raise RuntimeError(f"File does not exist: {folder / part / name}")
        if cross_kv_cache_fraction is None:
            raise RuntimeError("Must set crossKvCacheFraction for encoder-decoder model")
        encoder, decoder = (
            json.loads((folder / part / "config.json").read_text())
            for part in ("encoder", "decoder")
        )
        limits, self = decoder["build_config"], cls()
        assert rank == 0
        self.max_batch_size = max_batch_size or limits["max_batch_size"]
        self.max_beam_width = max_beam_width or limits["max_beam_width"]
        assert self.max_batch_size <= limits["max_batch_size"]
        assert self.max_beam_width <= limits["max_beam_width"]
        self.max_input_len = max_input_len or encoder["build_config"]["max_input_len"]
        self.max_seq_len = limits["max_seq_len"]  # max_output_len is ignored
        self.vocab_size = self.vocab_size_padded = decoder["pretrained_config"]["vocab_size"]
        self.hidden_size = decoder["pretrained_config"]["hidden_size"]
        self.num_layers = decoder["pretrained_config"]["num_hidden_layers"]
        self.dtype = torch.float16
        self._logits_dtype = getattr(torch, decoder["pretrained_config"]["logits_dtype"])
        self._bins, self._gathers = encoder["pretrained_config"]["n_mels"], gather_generation_logits
        self._processors = {} if is_orchestrator_mode else dict(logits_processor_map or {})
        self._weights = (folder / "decoder" / "rank0.engine").read_text()
        self._request_ids, self._limits = itertools.count(1), limits
        algorithm = str(decoder["pretrained_config"]["quantization"]["quant_algo"])
        mode = {f"has_int{bits}_weights": algorithm.startswith(f"W{bits}") for bits in (4, 8)}
        self.model_config = types.SimpleNamespace(quant_mode=types.SimpleNamespace(**mode))
        if self.logs:
            os.write(1, b"[TensorRT-LLM][INFO] Loaded engine size: 1 MiB\n")
        return self

    def generate(
        self,
        batch_input_ids,
        *,
        encoder_input_features=None,
        encoder_output_lengths=None,
        cross_attention_masks=None,
        sampling_config=None,
        streaming=False,
        stopping_criteria=None,
        logits_processor_names=None,
        max_new_tokens=1,
        end_id=None,
        pad_id=None,
        bad_words_list=None,
        stop_words_list=None,
        return_dict=False,
        output_sequence_lengths=False,
        output_generation_logits=False,
        output_log_probs=False,
        output_cum_log_probs=False,
        **kwargs,
    ):
        if stopping_criteria is not None:
            raise RuntimeError("Stopping criteria is not supported in C++ session.")
        if sampling_config is not None:
            raise UnboundLocalError("sampling_config_list")
        if output_generation_logits and not self._gathers:
            raise RuntimeError("Return generation logits needs gather_generation_logits")
        if (
            streaming
            or stop_words_list
            or output_generation_logits
            or kwargs.keys() & _NOT_MODELLED
        ):
            raise NotImplementedError("The stand-in does not model this argument.")
        prompts = [ids.tolist() for ids in batch_input_ids]
        config = _sampling(kwargs)  # every other name is dropped without a word
        self._check(prompts, config, max_new_tokens)
        nothing = [None] * len(prompts)
        lists = [nothing if x is None else x for x in (bad_words_list, logits_processor_names)]
        decodes = []
        # As in the real runner, a short list silently drops the requests beyond it.
        for i, (prompt, bad_words, name) in enumerate(zip(prompts, *lists, strict=False)):
            if name is not None and name not in self._processors:
                raise RuntimeError(f"LogitsPostProcessor {name} not found.")
            if not all(isinstance(word, list) for word in bad_words or ()):
                raise TypeError("Request(): bad_words must be a list of lists of ids")
            mel = self._mel(encoder_input_features[i], encoder_output_lengths[i])
            request = (prompt, mel, bad_words or [], self._processors.get(name))
            decodes.append(_Decode(self, config, max_new_tokens, end_id, *request))
        ids = [next(self._request_ids) for _ in decodes]
        with torch.inference_mode():
            results = [decode.run(id_) for decode, id_ in zip(decodes, ids, strict=True)]

        shape = (len(results), config.num_return_sequences or config.num_beams)
        output_ids = torch.full((*shape, self.max_seq_len), end_id, dtype=torch.int32)
        lengths, totals = torch.zeros(shape, dtype=torch.int32), torch.zeros(shape)
        for i, sequences in enumerate(results):
            for j, (tokens, score) in enumerate(sequences[: shape[1]]):
                lengths[i, j], totals[i, j] = len(tokens), score if output_log_probs else 0.0
                output_ids[i, j, : len(tokens)] = torch.tensor(tokens)
        if not return_dict:
            return output_ids
        outputs = {"output_ids": output_ids}
        if not all(map(torch.is_tensor, batch_input_ids)):  # it calls size(0) on each
            raise TypeError("'int' object is not callable")
        if output_sequence_lengths:
            outputs["sequence_lengths"] = lengths
        if output_log_probs:  # renormalised within the top 1, and so of no use
            outputs["log_probs"] = torch.zeros((*shape, int(lengths.max()) - len(prompts[0])))
        if output_cum_log_probs:
            outputs["cum_log_probs"] = totals
        return outputs

    def _check(self, prompts, config, max_new_tokens):
        longest = max(map(len, prompts))
        for what, value, limit in (
            ("Input batch size", len(prompts), self.max_batch_size),
            ("Maximum input length", longest, self.max_input_len),
            (
                "Maximum input length + maximum new tokens",
                longest + max_new_tokens,
                self.max_seq_len,
            ),
            ("Num beams", config.num_beams, self.max_beam_width),
            ("Token id", max(map(max, prompts)), self.vocab_size - 1),
        ):
            if value > limit:
                raise RuntimeError(
                    f"{what} ({value}) exceeds the engine or specified limit ({limit})"
                )
        # The runner lets this through, and TensorRT then refuses the shape.
        each, most = self._limits["max_input_len"], self._limits["max_batch_size"]
        if self._limits["plugin_config"]["remove_input_padding"]:
            fits = sum(map(len, prompts)) <= most * max(each, self._limits["max_beam_width"])
        else:
            fits = longest <= each
        if not fits:
            raise RuntimeError("Tensor 'input_ids' has invalid shape")

    def _mel(self, features, output_length):
        features = features.contiguous()
        if features.dtype != self.dtype or features.shape[1:] != (self._bins,):
            raise RuntimeError(f"input_features must be float16 [frames, {self._bins}]")
        if len(features) > 3000 or output_length != len(features) // 2:
            raise RuntimeError("The encoder takes up to 3000 frames, and gives half as many")
        return features.T.float().numpy()


class RunnerUpTo018(ModelRunnerCpp):
    """For an encoder-decoder, `from_dir` returns before it has installed any processor."""

    @classmethod
    def from_dir(cls, engine_dir, **options):
        inspect.signature(cls.from_dir).bind(engine_dir, **options)
        if options.get("max_beam_width") is None:
            raise TypeError("ExecutorConfig(): incompatible type for max_beam_width")
        return super().from_dir(engine_dir, **options | {"logits_processor_map": None})

    _full = inspect.signature(ModelRunnerCpp.from_dir.__func__)
    _kept = [p for p in _full.parameters.values() if "gather" not in p.name]  # noqa: RUF012
    from_dir.__func__.__signature__ = _full.replace(parameters=_kept)

    def generate(self, batch_input_ids, *, sampling_config=None, **options):
        dropped = {"min_p", "prompt_ignore_length", "beam_width_array", "output_generation_logits"}
        if sampling_config is not None:
            own = {"beam_width": "num_beams", "seed": "random_seed"}
            options = {k: v for k, v in options.items() if k not in _SAMPLING}
            options |= {own.get(k, k): v for k, v in vars(sampling_config).items()}
        kept = {name: value for name, value in options.items() if name not in dropped}
        return _generate(self, batch_input_ids, **kept)


_generate = ModelRunnerCpp.generate


def _sampling(kwargs):
    """cpp/tensorrt_llm/runtime/samplingConfig.h and executor/samplingConfig.cpp."""
    given = {k: v for k, v in kwargs.items() if k in _SAMPLING and v is not None}
    for name, value in given.items():
        whole = name in ("num_beams", "top_k", "no_repeat_ngram_size", "random_seed")
        if not isinstance(value, int if whole else int | float):
            raise TypeError(f"SamplingConfig(): incompatible type for {name}")
    config = types.SimpleNamespace(**_SAMPLING | given)
    if config.no_repeat_ngram_size is not None and config.no_repeat_ngram_size <= 0:
        raise RuntimeError("Assertion failed: noRepeatNgramSize.value() > 0")
    if config.repetition_penalty <= 0 or config.num_beams < 1 or (config.temperature or 0) < 0:
        raise RuntimeError("Assertion failed: a sampling value is out of range")
    assert config.num_beams == 1 or (config.num_return_sequences or 1) <= config.num_beams
    if config.temperature == 0:
        config.top_k, config.top_p = config.top_k and 1, config.top_p and 1.0
    config.temperature = config.temperature or 1.0
    config.top_k = min(config.top_k or (0 if config.top_p else 1), 1024)
    return config


class _Decode:
    """One request. A sequence is its tokens, prompt included, and its cumulative score."""

    def __init__(self, runner, config, cap, end_id, prompt, mel, bad_words, processor):
        self.reference = reference_for(open_checkpoint(runner._weights), "cpu")
        self.config, self.cap, self.end_id, self.dtype = config, cap, end_id, runner._logits_dtype
        self.prompt, self.mel, self.bad_words, self.processor = prompt, mel, bad_words, processor

    def run(self, request_id):
        self.request_id = request_id
        if self.config.num_beams > 1:
            return self._beams()
        random = torch.Generator()
        seed = self.config.random_seed
        random.manual_seed(random.seed() if seed is None else seed)
        return [self._sample(random) for _ in range(self.config.num_return_sequences or 1)]

    def _start(self, rows):
        encodings = [self.reference.encoding(self.mel)] * rows
        self.cache = Cache(self.reference.model, encodings, rows, len(self.prompt) + self.cap)

    def _logits(self, fed, shown):
        model = self.reference.model
        logits = torch.from_numpy(model.logits(model.decode(fed, self.cache)[:, -1]))
        logits = logits.to(self.dtype)[None]
        if self.processor:  # what it returns is ignored
            self.processor(self.request_id, logits, [list(ids) for ids in shown], STREAM, None)
        return logits[0].float()

    def _layers(self, row, tokens):
        """The penalty layer, then the ban layer."""
        config = self.config
        if config.temperature != 1:
            row = row / (config.temperature + 1e-6)
        seen, counts = torch.tensor(tokens).unique(return_counts=True)
        values, penalty = row[seen], config.repetition_penalty
        values = torch.where(values < 0, values * penalty, values / penalty)
        row[seen] = values - config.presence_penalty - config.frequency_penalty * counts
        if config.min_tokens > 1 and len(tokens) - len(self.prompt) < config.min_tokens:
            row[self.end_id] = -torch.inf
        row = row.to(self.dtype).float()
        size = config.no_repeat_ngram_size
        grams = [tokens[i : i + size] for i in range(len(tokens) - size + 1)] if size else []
        for *opening, last in (*grams, *self.bad_words):
            if opening == tokens[len(tokens) - len(opening) :]:
                row[last] = -torch.inf
        return row

    def _sample(self, random):
        self._start(1)
        tokens, fed, total = list(self.prompt), self.prompt, 0.0
        for _ in range(self.cap):
            row = self._layers(self._logits([fed], [tokens])[0], tokens).log_softmax(0)
            token = int(row.argmax())
            if self.config.top_k != 1:
                best = row.topk(self.config.top_k or len(row))
                weights = best.values.softmax(0)
                weights[weights.cumsum(0) - weights > (self.config.top_p or 1.0)] = 0
                token = int(best.indices[torch.multinomial(weights, 1, generator=random)])
            if token == self.end_id:  # neither it nor its log-probability is kept
                break
            tokens, fed, total = [*tokens, token], [token], total + float(row[token])
        return tokens, total

    def _beams(self):
        width = self.config.num_beams
        self._start(width)
        live = [(self.prompt, 0.0 if beam == 0 else -torch.inf) for beam in range(width)]
        fed, finished = [self.prompt] * width, []
        slots = [list(self.prompt) for _ in live]  # appended to by slot, and never re-parented
        for step in range(1, self.cap + 1):
            rows = self._logits(fed, slots).log_softmax(1)
            totals = [self._layers(row, t) + s for row, (t, s) in zip(rows, live, strict=True)]
            best = torch.cat(totals).topk(2 * width)
            following, parents = [], []
            for rank, (score, index) in enumerate(zip(*(x.tolist() for x in best), strict=True)):
                parent, token = divmod(index, rows.shape[1])
                if token == self.end_id and rank < width:
                    finished.append((live[parent][0], score, step))
                elif token != self.end_id and len(following) < width:
                    following.append(([*live[parent][0], token], score))
                    parents.append(parent)
            if len(finished) >= width:
                break
            live, fed = following, [tokens[-1:] for tokens, _ in following]
            slots = [slot + token for slot, token in zip(slots, fed, strict=True)]
            self.cache.branch(parents)
        else:
            finished += [(tokens, score, self.cap) for tokens, score in live]
        finished.sort(key=lambda f: -f[1] / f[2] ** self.config.length_penalty)
        return [(tokens, score) for tokens, score, _ in finished]
