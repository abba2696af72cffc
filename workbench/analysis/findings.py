"""`Finding`: something noticed, with its span of characters, of seconds and of segments."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from workbench.analysis.positions import (
    characters_of_segments,
    place_of,
    seconds_of_characters,
    segments_between,
    segments_of_characters,
)
from workbench.display import Displayable
from workbench.traces import Trace

_TOUCHING = 2  # characters; a mark and a space may lie between two parts of one fault
_MOST_TIMES = 3  # that one line lists of the findings that it stands for
_BRIEF = 5.0  # seconds; a shorter span is told to a tenth of a second


@dataclass(frozen=True, repr=False)
class Finding(Displayable):
    """Something noticed in a run or a set-up. Positions count from 0, and are None if unknown."""

    kind: str  # as listed in docs/findings.md
    message: str
    character: int | None = None  # where it begins in the text
    window: int | None = None
    attempt: int | None = None
    step: int | None = None  # within the attempt
    seconds: float | None = None  # where it begins in the recording
    details: Mapping[str, Any] = field(default_factory=dict)  # facts particular to the kind
    harms_text: bool = True  # false for a remark, which need not mean that the text is wrong
    until: float | None = None  # where it ends in the recording
    length: int | None = None  # of its characters; 0 for a place at which text is missing
    segment: int | None = None  # the first that it touches
    last_segment: int | None = None

    def meets(self, other: Finding) -> bool:
        """Whether two findings are about the same place, as far as both say where they are."""
        ours, theirs = characters_of(self), characters_of(other)
        if ours and theirs:
            return max(ours[0], theirs[0]) <= min(ours[1], theirs[1]) + _TOUCHING
        return None in (self.window, other.window) or self.window == other.window

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    def __repr__(self) -> str:
        return f"<{self.kind}: {self.message}>"


def characters_of(finding: Finding) -> tuple[int, int] | None:
    """The slice of the text that a finding is about."""
    if finding.character is None:
        return None
    return finding.character, finding.character + (finding.length or 0)


def located(
    run: Trace,
    kind: str,
    what: str,
    *,
    characters: tuple[int, int] | None = None,
    seconds: tuple[float, float] | None = None,
    segments: tuple[int, int] | None = None,
    window: int | None = None,
    step: int | None = None,
    harms_text: bool = True,
    details: Mapping[str, Any] | None = None,
) -> Finding:
    """A finding with every span that follows from those given, and a message that says when.

    `what` goes on from "From 0:12 to 0:19 (cues 3 to 5), ". `characters` is a slice of the text,
    and `segments` are the first and the last. `window` and `step` are of the kept attempt.
    """
    if characters and window is None and (place := place_of(run, characters[0])):
        window, step = place.window, place.step
    if segments and not characters:
        characters = characters_of_segments(run, *segments)
        window = run.segments[segments[0]].window if window is None else window
    if characters and seconds and characters[0] == characters[1]:  # missing text has only a time
        segments = segments or segments_between(run, *seconds)
    if characters:
        segments = segments or segments_of_characters(run, *characters)
        seconds = seconds or seconds_of_characters(run, *characters)
    if window is not None and not seconds:
        seconds = run.windows[window].start, run.windows[window].end
    if seconds and not segments:
        segments = segments_between(run, *seconds)

    start, until = seconds or (None, None)
    first, last = segments or (None, None)
    length = characters[1] - characters[0] if characters else None
    # Earlier releases told these two only in `details`, where programs still look for them.
    released = {"end": until, "length": length}
    finding = Finding(
        kind,
        what,
        character=characters[0] if characters else None,
        window=window,
        attempt=None if window is None else run.windows[window].kept,
        step=step,
        seconds=start,
        details={key: value for key, value in released.items() if value is not None}
        | dict(details or {}),
        harms_text=harms_text,
        until=until,
        length=length,
        segment=first,
        last_segment=last,
    )
    if opening := when(run, finding):
        return replace(finding, message=f"{opening}, {what}")
    return replace(finding, message=what[0].upper() + what[1:])


def as_one(run: Trace, like: Sequence[Finding]) -> Finding:
    """The first of several findings, with spans that reach to the last, and word of the others."""
    first, *others = like
    last, more = others[-1], f"{len(others):,} more like it follow"
    times = [clock(f.seconds) for f in others[:_MOST_TIMES] if f.seconds is not None]
    if times:
        more += f", at {', '.join(times)}"
    if last.seconds is not None and len(others) > _MOST_TIMES:
        more += f" and so on up to {clock(max(last.seconds, last.until or 0))}"
    if not run.windows and last.last_segment is not None and _cues(run, last):
        more += f" (the last in cue {_cue(run, last.last_segment)})"
    message = f"{first.message} {more}."
    return replace(first, message=message, until=last.until, last_segment=last.last_segment)


def when(run: Trace, finding: Finding) -> str:
    """As in "From 48:12 to 1:55:40 (cues 612 to 2838)". Empty for the whole of an untimed text."""
    if finding.seconds is None:
        if finding.character is None or finding.length == len(run.text):
            return ""
        return f"{'From' if finding.length else 'At'} character {finding.character}"
    start, end = finding.seconds, max(finding.seconds, finding.until or 0)
    tenths = end - start < _BRIEF
    first, last = clock(start, tenths), clock(end, tenths)
    times = f"At {first}" if first == last else f"From {first} to {last}"
    place = _step(run, finding) if run.windows else _cues(run, finding)
    return f"{times} ({place})" if place else times


def _step(run: Trace, finding: Finding) -> str:
    parts = []
    if finding.window is not None and len(run.windows) > 1:
        parts.append(f"window {finding.window}")
    if finding.step is not None:
        parts.append(f"step {finding.step}")
    return ", ".join(parts)


def _cues(run: Trace, finding: Finding) -> str:
    if finding.segment is None or finding.last_segment is None:
        return ""
    first, last = _cue(run, finding.segment), _cue(run, finding.last_segment)
    segment = run.segments[finding.segment]
    if segment.start is None or finding.seconds is None:
        return ""  # lines of plain text have no numbers
    if finding.length == 0 and segment.end is not None and segment.end <= finding.seconds:
        return f"after cue {first}"
    if finding.length == 0 and (finding.until or 0) <= segment.start:
        return f"before cue {first}"
    return f"cue {first}" if first == last else f"cues {first} to {last}"


def _cue(run: Trace, segment: int) -> int:
    """As its file numbers it, where that does."""
    number = run.segments[segment].cue
    return segment + 1 if number is None else number


def clock(seconds: float, tenths: bool = False) -> str:
    """A moment of a recording as a player shows it.

    >>> clock(2892), clock(6940), clock(3.26, tenths=True)
    ('48:12', '1:55:40', '0:03.3')
    """
    whole, tenth = divmod(round(seconds * 10), 10) if tenths else (round(seconds), 0)
    hours, minutes = divmod(whole // 60, 60)
    shown = f"{hours}:{minutes:02}:{whole % 60:02}" if hours else f"{minutes}:{whole % 60:02}"
    return f"{shown}.{tenth}" if tenth else shown
