"""`timestamps-drift`: segments whose times are not those of their speech."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from workbench.analysis.evidence import word_table
from workbench.analysis.evidence.times import Mistiming
from workbench.analysis.findings import Finding, clock, located
from workbench.analysis.positions import is_whole, places
from workbench.analysis.symptoms.base import Expected, Mend, register
from workbench.analysis.symptoms.timestamps import TimestampSymptom, untimed
from workbench.text.quoting import quoted
from workbench.traces import Segment, Trace

_DRIFT = 3.0  # seconds
_FEWEST_STEPS = 5  # one token's attention can be anywhere


@register
class TimestampsDrift(TimestampSymptom):
    kind = "timestamps-drift"
    rank = 58
    state = "has timestamps that drift from the speech"
    yields_to = ("loop",)

    def is_part_of(self, finding: Finding, other: Finding) -> bool:
        """A loop puts out the times that follow it, and not those before it."""
        begins_earlier = (finding.character or 0) < (other.character or 0)
        return not begins_earlier and super().is_part_of(finding, other)

    def mend(self, run: Trace, finding: Finding) -> Mend | None:
        """An offset or a drift is undone as a whole, so each cue keeps its lead and its length."""
        fault = finding.details
        if fault.get("shape") in (None, "early"):
            return super().mend(run, finding)

        def true(written: float) -> float:
            return max(0.0, (written - fault["offset"]) / fault["scale"])

        moved = range(fault["first_segment"], fault["last_segment"] + 1)
        times = {
            index: (true(segment.start), true(segment.end))
            for index in moved
            if (segment := run.segments[index]).start is not None and segment.end is not None
        }
        return Mend(times=times) if times else None

    def find(self, run: Trace, expected: Expected) -> Iterator[Finding]:
        if (table := word_table(run)) is None:
            yield from _by_attention(run)
            return
        without_times = {index for index, _, _ in untimed(run)}  # these have their window's
        for fault in table.mistimings:
            if run.segments[fault.first_segment].window in without_times:
                continue
            yield located(
                run,
                self.kind,
                _described(run, fault),
                segments=(fault.first_segment, fault.last_segment),
                details={
                    "by": max(fault.late, key=abs),
                    "segments": fault.last_segment - fault.first_segment + 1,
                    "shape": fault.shape,
                    "first_segment": fault.first_segment,
                    "last_segment": fault.last_segment,
                    "offset": fault.offset,
                    "scale": fault.scale,
                },
            )


def _described(run: Trace, fault: Mistiming) -> str:
    first, last = (f"{abs(by):.1f} s {'late' if by > 0 else 'early'}" for by in fault.late)
    segment = run.segments[fault.first_segment]
    if fault.shape == "early":
        speech = clock((segment.start or 0) - fault.offset, tenths=True)
        return (
            f"{quoted(segment.text)} starts {-fault.offset:.1f} s before its speech, at {speech}."
        )
    if fault.first_segment == fault.last_segment:
        return f"{quoted(segment.text)} is {first}."
    if fault.shape == "offset":
        return f"the times are all {first}."
    how = "stretched" if fault.scale > 1 else "squeezed"
    return f"the times are {how} {fault.scale:.3f} times: they begin {first}, and end up {last}."


def _by_attention(run: Trace) -> Iterator[Finding]:
    """Cross-attention is a second clock: it says where the model listened at each word."""
    if len(run.segments) < 2 or not run.windows:
        return
    heard = _moments(run)
    offsets = [
        (index, offset)
        for index, segment in enumerate(run.segments)
        if (offset := _offset(heard[index], segment)) is not None
    ]
    for side, group in itertools.groupby(offsets, lambda pair: np.sign(pair[1])):
        adrift = list(group)
        worst = max((offset for _, offset in adrift), key=abs)
        if side and len(adrift) > 1 and abs(worst) > _DRIFT:
            yield located(
                run,
                TimestampsDrift.kind,
                f"{len(adrift)} segments are timed up to {abs(worst):.1f} s "
                f"{'later' if worst > 0 else 'earlier'} than the audio that the model "
                "attended to.",
                segments=(adrift[0][0], adrift[-1][0]),
                details={"by": worst, "segments": len(adrift)},
            )


def _moments(trace: Trace) -> dict[int, list[float]]:
    """For each segment, the time in the recording that each of its tokens attended to."""
    owners = [index for index, segment in enumerate(trace.segments) for _ in segment.text]
    whole = "".join(segment.text for segment in trace.segments)
    lead = len(whole) - len(whole.lstrip())
    moments = defaultdict(list)
    for owner, place in dict.fromkeys(zip(owners[lead:], places(trace), strict=False)):
        window = place and trace.windows[place.window]
        steps = window and window.attempt and window.attempt.steps
        if place and window and steps and steps.attention is not None and is_whole(window):
            moments[owner].append(window.start + float(steps.attention[place.step]))
    return moments


def _offset(moments: list[float], segment: Segment) -> float | None:
    """How far a segment lies from the middle half of its tokens' moments; 0 if it meets them."""
    if len(moments) < _FEWEST_STEPS or segment.start is None or segment.end is None:
        return None
    early, late = np.percentile(moments, [25, 75])
    return round(float(max(0, segment.start - late) - max(0, early - segment.end)), 2)
