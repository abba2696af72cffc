"""`loop`: a token or a phrase that repeats more than people do."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from workbench.analysis.findings.finding import Finding, finder, in_window, quoted
from workbench.analysis.places import places, spelled
from workbench.analysis.repeats import find_repeats
from workbench.analysis.signals import repetition
from workbench.traces import Trace
from workbench.vocabulary import Spelling

_SILENT_REPEATS = 20


@dataclass(frozen=True)
class TokenLoop:
    """A loop within one attempt: steps `onset` up to `end`, in rounds of `period` tokens."""

    onset: int
    end: int
    period: int
    count: int
    unit: str


def token_loops(tokens: Sequence[int], spelling: Spelling, capped: bool = False) -> list[TokenLoop]:
    text, steps = spelled(tokens, spelling)
    loops = []
    for run in find_repeats(text, (len(text),) if capped else ()):
        end = steps[run.end] if run.end < len(steps) else len(tokens)
        onset, end = steps[run.start], max(end, steps[run.end - 1] + 1)
        loops.append(
            TokenLoop(onset, end, _period(tokens[onset:end], run.count), run.count, run.unit)
        )
    return loops or _invisible_loops(tokens, spelling)


def _period(tokens: Sequence[int], count: int) -> int:
    """Tokens a round. The first round is often spelled differently from the rest."""
    periods, _ = repetition(tokens, max(tokens) + 1)
    return int(periods[-1]) or max(1, round(len(tokens) / count))


def _invisible_loops(tokens: Sequence[int], spelling: Spelling) -> list[TokenLoop]:
    """A run of spaces or special tokens leaves no trace in the text."""
    blank = [not spelling.piece(token).strip() for token in tokens]
    if sum(blank) < _SILENT_REPEATS:
        return []
    periods, counts = repetition(tokens, max(tokens) + 1)
    last = len(counts) - 1 - int(counts[::-1].argmax())
    period, count = int(periods[last]), int(counts[last])
    onset = last + 1 - period * count
    if count < _SILENT_REPEATS or not all(blank[onset : last + 1]):
        return []
    unit = "".join(map(spelling.label, tokens[onset : onset + period]))
    return [TokenLoop(onset, last + 1, period, count, unit)]


@finder("loop", rank=20, state="loops")
def find(trace: Trace) -> Iterator[Finding]:
    text, where = trace.text, places(trace)
    ends = {place.window: i + 1 for i, place in enumerate(where) if place}
    caps = tuple(ends[i] for i, _, attempt in trace.kept() if attempt.stop == "cap" and i in ends)
    looping: set[int] = set()
    for run in find_repeats(text, caps):
        first, last = where[run.start], where[run.end - 1]
        details = {"unit": run.unit, "count": run.count, "period": len(run.unit), "end": run.end}
        message = f"{quoted(run.unit)} repeats {run.count} times from character {run.start}"
        if first is None or last is None:
            yield Finding(
                "loop", f"{message}.", run.start, None, None, None, _time(trace, run.start), details
            )
            continue
        looping.update(range(first.window, last.window + 1))
        window = trace.windows[first.window]
        assert window.attempt is not None
        message += f" (step {first.step}{in_window(first.window, len(trace.windows))})"
        details["last_window"] = last.window
        if last.window == first.window:
            details["token_period"] = _period(
                window.attempt.tokens[first.step : last.step + 1], run.count
            )
        else:
            message += f" into window {last.window}"
        details["reaches_cap"] = any(run.end <= cap <= run.end + 2 for cap in caps)
        message += ", until the token cap cuts it off." if details["reaches_cap"] else "."
        seconds = _time(trace, run.start)
        yield Finding(
            "loop", message, run.start, first.window, window.kept, first.step, seconds, details
        )

    for index, window, attempt in trace.kept():
        if trace.spelling and index not in looping:
            for loop in _invisible_loops(attempt.tokens, trace.spelling):
                yield Finding(
                    "loop",
                    f"{quoted(loop.unit)} repeats {loop.count} times from step {loop.onset}"
                    f"{in_window(index, len(trace.windows))}, and writes no text.",
                    window=index,
                    attempt=window.kept,
                    step=loop.onset,
                    seconds=window.start,
                    details={"unit": loop.unit, "count": loop.count, "token_period": loop.period},
                )


def _time(trace: Trace, character: int) -> float | None:
    """The start of the segment that holds this character."""
    whole = "".join(segment.text for segment in trace.segments)
    character += len(whole) - len(whole.lstrip())
    for segment in trace.segments:
        if (character := character - len(segment.text)) < 0:
            return segment.start
    return None
