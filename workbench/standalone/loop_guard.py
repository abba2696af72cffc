"""A loop guard for Whisper on TensorRT-LLM's ModelRunnerCpp. Copy this file; it imports nothing.

    from loop_guard import guarded

    outputs = guarded(runner.generate)(batch_input_ids=..., end_id=..., max_new_tokens=96, ...)

The call and its result are those of `generate`. Items that did not loop are left exactly as they
were. Items that did are decoded again, by themselves, under a penalty.

It works on an engine as NVIDIA's README builds it. That rules out more beams (the runner's
max_beam_width is the num_beams it was made with), a longer prompt or cap, and log-probabilities.
"""

from __future__ import annotations

import logging
from collections.abc import Callable, Mapping, Sequence
from typing import Any

# Mildest first. An item goes on to the next only if it still loops or runs into the cap.
RETRIES: tuple[Mapping[str, Any], ...] = (
    {"repetition_penalty": 1.1},
    {"repetition_penalty": 1.2, "no_repeat_ngram_size": 4},
)
# The runner zips these with the batch, so a retry must be given its own items' entries.
_PER_ITEM = (
    "encoder_input_ids",
    "encoder_input_features",
    "encoder_output_lengths",
    "cross_attention_masks",
    "position_ids",
    "bad_words_list",
    "stop_words_list",
    "logits_processor_names",
    "lora_uids",
)
_log = logging.getLogger("loop_guard")


def find_loop(tokens: Sequence[int], capped: bool = False) -> tuple[int, int, int] | None:
    """The onset, period and count of a run that is longer than people say, if there is one.

    A compression-ratio gate misses a short loop after normal text. Periodicity does not.
    """
    for period in range(1, len(tokens) // 3 + 1):
        run = 0  # tokens in a row that equal the one a period earlier
        for end in range(period, len(tokens) + 1):
            if end < len(tokens) and tokens[end] == tokens[end - period]:
                run += 1
                continue
            enough = 4 if capped and end == len(tokens) else 7 if period == 1 else 14
            if run >= max(enough, 2 * period):
                return end - run - period, period, 1 + run // period
            run = 0
    return None


def guarded(
    generate: Callable[..., Any], retries: Sequence[Mapping[str, Any]] = RETRIES
) -> Callable[..., Any]:
    """`generate`, with looping items decoded again. The logger "loop_guard" reports each."""

    def call(batch_input_ids: Sequence[Any], **options: Any) -> Any:
        if options.get("streaming") or options.get("sampling_config") is not None:
            raise ValueError("The loop guard needs sampling options as keywords, and no streaming.")
        if options.get("end_id") is None:
            raise ValueError("The loop guard needs end_id, to see where each output ends.")
        outputs = generate(batch_input_ids, **options)
        looping = [
            item
            for item, prompt in enumerate(batch_input_ids)
            if _fault(outputs, item, len(prompt), options) == "loop"
        ]
        waiting, mended = list(looping), set()
        for retry in retries:
            if not waiting:
                break
            own = {
                k: _entries(options[k], waiting) for k in _PER_ITEM if options.get(k) is not None
            }
            again = generate(_entries(batch_input_ids, waiting), **{**options, **own, **retry})
            for row, item in enumerate(list(waiting)):
                fault = _fault(again, row, len(batch_input_ids[item]), options)
                if fault is None or (fault == "cap" and item not in mended):
                    outputs = _replaced(outputs, item, again, row)
                    mended.add(item)
                if fault is None:
                    waiting.remove(item)
        for item in looping:
            if item in mended:
                _log.info("Item %d looped, and was decoded again.", item)
            else:
                _log.warning("Item %d still loops after %d retries.", item, len(retries))
        return outputs

    return call


def _fault(outputs: Any, item: int, prompt_length: int, options: Mapping[str, Any]) -> str | None:
    """The runner gives no finish reason, and pads its rows, prompt included, with end_id."""
    ids = outputs["output_ids"] if isinstance(outputs, Mapping) else outputs
    tokens = ids[item][0][prompt_length:].tolist()
    if options["end_id"] in tokens:
        tokens = tokens[: tokens.index(options["end_id"])]
    capped = len(tokens) >= options.get("max_new_tokens", 1)
    return "loop" if find_loop(tokens, capped) else "cap" if capped else None


def _entries(values: Any, items: list[int]) -> Any:
    """Some of a batch, which is a list or one stacked tensor."""
    return values[items] if hasattr(values, "shape") else [values[item] for item in items]


def _replaced(outputs: Any, item: int, again: Any, row: int) -> Any:
    """`outputs` with one item's part taken from `again`, under every key."""
    if isinstance(outputs, Mapping):
        return {key: _replaced(value, item, again[key], row) for key, value in outputs.items()}
    if isinstance(outputs, list):
        return [again[row] if index == item else value for index, value in enumerate(outputs)]
    # Always a new tensor: one made in inference mode cannot be written to. And log_probs is only
    # as long as its batch's longest output, so the two can differ in shape.
    shape = [len(outputs), *map(max, outputs.shape[1:], again.shape[1:])]
    merged = outputs.new_zeros(shape)
    merged[tuple(map(slice, outputs.shape))] = outputs
    merged[item] = 0
    merged[(item, *map(slice, again.shape[1:]))] = again[row]
    return merged
