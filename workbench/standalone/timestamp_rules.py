"""Whisper's timestamp rules, for one row of logits in numpy or torch. Copy this file freely."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any


def apply_timestamp_rules(
    row: Any, generated: Sequence[int], eot: int, first_timestamp: int, latest_opening: int = 50
) -> None:
    """Mask, in place, every token that would break the timestamp grammar.

    `generated` excludes the prompt. `latest_opening` is in steps of 20 ms.
    """
    row[first_timestamp - 1] = -math.inf  # <|notimestamps|>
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
