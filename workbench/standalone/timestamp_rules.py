"""Whisper's timestamp rules, and logits processors that apply them. Copy this file freely.

vLLM registers processors at start-up, so a running server must be restarted with one:

    vllm serve MODEL --logits-processors timestamp_rules:TimestampRulesV2  # 0.35; model runner V2
    vllm serve MODEL --logits-processors timestamp_rules:TimestampRulesV1  # 0.32; model runner V1

They act on every request whose prompt lacks <|notimestamps|>. A request can pass, in `vllm_xargs`
or `extra_args`: `timestamp_rules` (0 or 1), `max_initial_timestamp` (seconds), and
`suppress_tokens` (ids to forbid, which vLLM's transcription endpoint has no field for).

For TensorRT-LLM, see `TrtllmTimestampRules`.
"""

from __future__ import annotations

import contextlib
import math
from collections.abc import Mapping, Sequence
from importlib import import_module
from typing import Any

# By the size of the vocabulary: end-of-text, and <|0.00|>.
_SPECIAL_IDS = {51864: (50256, 50363), 51865: (50257, 50364), 51866: (50257, 50365)}
_MULTILINGUAL_EOT = 50257


def apply_timestamp_rules(
    row: Any,
    generated: Sequence[int] | None,
    eot: int,
    first_timestamp: int,
    latest_opening: int = 50,
) -> None:
    """Mask, in place, every token that would break the timestamp grammar.

    `generated` excludes the prompt; see `history`. `latest_opening` is in steps of 20 ms.
    """
    row[first_timestamp - 1] = -math.inf  # <|notimestamps|>
    if generated is None:
        return
    if not generated:
        row[:first_timestamp] = -math.inf
        row[first_timestamp + latest_opening + 1 :] = -math.inf
        return
    if generated[-1] < first_timestamp:  # inside a segment, which must end after it began
        latest = next((t for t in reversed(generated) if t >= first_timestamp), 0)
        row[first_timestamp : latest + 1] = -math.inf
    elif len(generated) == 1 or generated[-2] >= first_timestamp:  # a segment has just opened
        row[first_timestamp:] = -math.inf
    else:  # a segment has just closed: open the next, or stop
        row[:eot] = -math.inf
        row[first_timestamp : generated[-1]] = -math.inf

    # The mass of "a timestamp comes now" is spread over many tokens, so they vote together.
    stamps = row[first_timestamp:]
    if (peak := float(stamps.max())) > -math.inf:
        together = peak + math.log(float((math.e ** (stamps - peak)).sum()))
        if together > float(row[:first_timestamp].max()):
            row[:first_timestamp] = -math.inf


def history(
    prompt: Sequence[int], output: Sequence[int], eot: int, first_timestamp: int
) -> list[int] | None:
    """What the rules count as generated: the output, and segments that the prompt has opened.

    A prompt may stop short of its language or task. Then this is None until the model has written
    those: made to start with a timestamp there, it writes no text.
    """
    lead = next((i for i, t in enumerate(output) if not eot < t < first_timestamp), len(output))
    prompt, output = [*prompt, *output[:lead]], output[lead:]
    first_task = first_timestamp - 6
    if not output and eot == _MULTILINGUAL_EOT and eot < prompt[-1] < first_task:
        return None
    start = max((i + 1 for i, t in enumerate(prompt) if eot < t < first_timestamp), default=0)
    opened = start < len(prompt) and prompt[start] >= first_timestamp
    return [*(prompt[start:] if opened else ()), *output]


class RequestRules:
    """One request's rules, called with its prompt ids, its output ids and one row of logits."""

    def __init__(self, vocab_size: int, arguments: Mapping[str, Any] | None = None) -> None:
        if vocab_size not in _SPECIAL_IDS:
            raise ValueError(f"No Whisper model has {vocab_size} tokens: {list(_SPECIAL_IDS)} do.")
        self.size, (self.eot, self.first_timestamp) = vocab_size, _SPECIAL_IDS[vocab_size]
        arguments = arguments or {}
        self.on = arguments.get("timestamp_rules", 1)
        latest = arguments.get("max_initial_timestamp", 1.0)
        banned = arguments.get("suppress_tokens", [])
        if self.on not in (0, 1):
            raise ValueError(f"timestamp_rules must be 0 or 1, not {self.on!r}.")
        if not isinstance(latest, (int, float)) or not 0 <= latest <= 30:
            raise ValueError(f"max_initial_timestamp must be 0 to 30 seconds, not {latest!r}.")
        if not isinstance(banned, list) or not all(type(t) is int and t >= 0 for t in banned):
            raise ValueError("suppress_tokens must be a list of token ids.")
        self.latest_opening = round(latest / 0.02)
        # An id past the end would stop the whole engine, and cannot be chosen anyway.
        self.banned = [token for token in banned if token < vocab_size]

    def __call__(self, prompt: Sequence[int], output: Sequence[int], logits: Any) -> Any:
        row, first = logits[: self.size], self.first_timestamp  # engines pad the vocabulary
        if self.banned:
            row[self.banned] = -math.inf
        if self.on and first - 1 not in prompt:
            generated = history(prompt, output, self.eot, first)
            apply_timestamp_rules(row, generated, self.eot, first, self.latest_opening)
        return logits


class TrtllmTimestampRules:
    """A logits post-processor for TensorRT-LLM's `ModelRunnerCpp`, for greedy search and sampling.

        rules = TrtllmTimestampRules(vocab_size=51865)
        runner = ModelRunnerCpp.from_dir(..., logits_processor_map={"timestamps": rules})
        runner.generate(..., logits_processor_names=["timestamps"] * batch_size)

    Give `prompt_length` if text follows the task tokens in the prompt. `arguments` are
    `max_initial_timestamp` and `suppress_tokens`.
    """

    def __init__(
        self,
        vocab_size: int,
        num_beams: int = 1,
        prompt_length: int | None = None,
        **arguments: Any,
    ) -> None:
        self._refuse_beams(num_beams)
        self.rules, self.prompt_length = RequestRules(vocab_size, arguments), prompt_length

    @staticmethod
    def _refuse_beams(beams: int) -> None:
        if beams > 1:
            raise ValueError(
                "Timestamp rules need num_beams=1: under beam search TensorRT-LLM hands a "
                "processor each slot's tokens, which are not that beam's history."
            )

    def __call__(
        self,
        req_id: int,
        logits: Any,
        token_ids: Sequence[Sequence[int]],
        stream_ptr: int | None,
        client_id: int | None = None,
    ) -> None:
        self._refuse_beams(max(len(token_ids), logits.shape[1]))
        (tokens,) = token_ids
        end = self.prompt_length or self._after_task_tokens(list(tokens))
        stream: Any = contextlib.nullcontext()
        if stream_ptr is not None and getattr(logits, "is_cuda", False):
            import torch

            stream = torch.cuda.stream(torch.cuda.ExternalStream(stream_ptr))
        with stream:
            self.rules(tokens[:end], tokens[end:], logits[0, 0])

    def _after_task_tokens(self, tokens: list[int]) -> int:
        end = tokens.index(self.rules.eot + 1)  # <|startoftranscript|>
        while end < len(tokens) and self.rules.eot < tokens[end] < self.rules.first_timestamp:
            end += 1
        return end


class _Vllm:
    def __init__(self, vllm_config: Any, *rest: Any, **named: Any) -> None:
        super().__init__(vllm_config, *rest, **named)  # type: ignore[call-arg]
        self.vocab_size = vllm_config.model_config.get_vocab_size()
        RequestRules(self.vocab_size)  # the wrong kind of model fails at start-up

    @classmethod
    def validate_params(cls, sampling_params: Any) -> None:
        RequestRules(max(_SPECIAL_IDS), sampling_params.extra_args)

    def rules_for(self, params: Any) -> RequestRules | None:
        # The server detects the language with a request that allows language ids only.
        if params.allowed_token_ids:
            return None
        rules = RequestRules(self.vocab_size, params.extra_args)
        return rules if rules.on or rules.banned else None


class _V1(_Vllm):
    def is_argmax_invariant(self) -> bool:
        return False

    def new_req_logits_processor(self, params: Any) -> RequestRules | None:
        return self.rules_for(params)


class _V2(_Vllm):
    def __init__(self, vllm_config: Any, req_states: Any) -> None:
        super().__init__(vllm_config, req_states)
        if vllm_config.speculative_config is not None:
            raise ValueError("Timestamp rules cannot follow speculative decoding's draft tokens.")
        self.states = req_states
        self.slots: dict[int, RequestRules | None] = {}

    def add_request(self, req_idx: int, sampling_params: Any) -> bool:
        self.slots[req_idx] = self.rules_for(sampling_params)
        return self.slots[req_idx] is not None

    def apply(self, logits: Any, ctx: Any) -> Any:
        rows = zip(ctx.expanded_idx_mapping.tolist(), ctx.pos.tolist(), strict=True)
        for row, (slot, position) in enumerate(rows):
            if rules := self.slots.get(slot):
                tokens = self.states.all_token_ids.gpu[slot, : position + 1].tolist()
                end = int(self.states.prompt_len.np[slot])
                rules(tokens[:end], tokens[end:], logits[row])
        return logits


_VLLM_CLASSES = {
    "TimestampRulesV1": (_V1, "vllm.v1.sample.logits_processor", "AdapterLogitsProcessor"),
    "TimestampRulesV2": (_V2, "vllm.v1.worker.gpu.sample.logits_processor", "LogitsProcessor"),
}


def __getattr__(name: str) -> type:
    """vLLM wants a subclass of its own class, and few versions have both: make it on demand."""
    if name not in _VLLM_CLASSES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    methods, module, parent = _VLLM_CLASSES[name]
    try:
        base = getattr(import_module(module), parent)
    except ImportError as error:
        (other,) = _VLLM_CLASSES.keys() - {name}
        raise ImportError(f"{name} needs {module}. On this vLLM, try {other}.") from error
    globals()[name] = made = type(name, (methods, base), {"__module__": __name__})
    return made
