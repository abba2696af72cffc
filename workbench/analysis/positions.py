"""Where things lie in a trace: which step wrote a character, and which frames are loud."""

from __future__ import annotations

import bisect
import codecs
import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np

from workbench.mel import FRAMES_PER_SECOND
from workbench.traces import Segment, Trace, Window
from workbench.vocabulary import Spelling


@dataclass(frozen=True, order=True)
class Place:
    """A step of a window's kept attempt, counted from 0."""

    window: int
    step: int


def shared_length(a: Sequence[object], b: Sequence[object]) -> int:
    """How many items two sequences agree on from their start."""
    pairs = enumerate(zip(a, b, strict=False))
    return next((index for index, (x, y) in pairs if x != y), min(len(a), len(b)))


def spelled(tokens: Sequence[int], spelling: Spelling) -> tuple[str, list[int]]:
    """The text of `tokens`, and for each character the step that wrote its first byte."""
    decoder = codecs.getincrementaldecoder("utf-8")("replace")
    text, steps, opened = "", [], 0
    for step, token in enumerate(tokens):
        for byte in spelling.piece(token):
            if not decoder.getstate()[0]:
                opened = step
            characters = decoder.decode(bytes([byte]))
            if characters:  # two when a byte breaks a character off and is one itself
                text += characters
                steps += [opened] + [step] * (len(characters) - 1)
                opened = step
    rest = decoder.decode(b"", final=True)
    return text + rest, steps + [opened] * len(rest)


_places: WeakKeyDictionary[Trace, list[Place | None]] = WeakKeyDictionary()


def places(trace: Trace) -> list[Place | None]:
    """One entry for each character of `trace.text`; None where the trace has no tokens."""
    if not trace.windows:
        return [None] * len(trace.text)
    if trace not in _places:
        _places[trace] = _placed(trace)
    return _places[trace]


def place_of(trace: Trace, character: int) -> Place | None:
    """Past the end of the text lies the step that ended it."""
    if not trace.windows:
        return None
    if character < len(trace.text):
        return places(trace)[character]
    kept = list(trace.kept())
    ended = kept and kept[-1][2].stop == "eot"
    return Place(kept[-1][0], len(kept[-1][2].tokens)) if ended else None


_starts: WeakKeyDictionary[Trace, list[int]] = WeakKeyDictionary()


def segment_starts(trace: Trace) -> list[int]:
    """The character of `trace.text` at which each segment begins; the first can lie before 0."""
    if trace not in _starts:
        whole = "".join(segment.text for segment in trace.segments)
        lengths = (len(segment.text) for segment in trace.segments[:-1])
        lead = len(whole) - len(whole.lstrip())
        _starts[trace] = list(itertools.accumulate(lengths, initial=-lead))
    return _starts[trace]


def segment_at(trace: Trace, character: int) -> Segment | None:
    found = segments_of_characters(trace, character, character + 1)
    return trace.segments[found[0]] if found else None


def segments_of_characters(trace: Trace, start: int, end: int) -> tuple[int, int] | None:
    """The first and last segment that a slice of the text touches.

    An empty slice belongs to the text before it.
    """
    if not trace.segments:
        return None
    starts = segment_starts(trace)
    last = max(0, bisect.bisect_right(starts, end - 1) - 1)
    return min(last, max(0, bisect.bisect_right(starts, start) - 1)), last


def characters_of_segments(trace: Trace, first: int, last: int) -> tuple[int, int]:
    """The slice of the text that some segments fill, without the space around it."""
    starts = segment_starts(trace)
    opening, closing = trace.segments[first].text, trace.segments[last].text
    start = starts[first] + len(opening) - len(opening.lstrip())
    start = min(max(0, start), len(trace.text))
    return start, min(max(start, starts[last] + len(closing.rstrip())), len(trace.text))


def characters_of_window(trace: Trace, window: int) -> tuple[int, int] | None:
    """The slice of the text that a window wrote, if it wrote any."""
    own = [index for index, segment in enumerate(trace.segments) if segment.window == window]
    return characters_of_segments(trace, own[0], own[-1]) if own else None


def segments_between(trace: Trace, start: float, end: float) -> tuple[int, int] | None:
    """The first and last segment that lie over some of the time between two moments."""
    over = [
        index
        for index, segment in enumerate(trace.segments)
        if segment.start is not None and segment.start < end and start < (segment.end or 0)
    ]
    return (over[0], over[-1]) if over else None


def seconds_of_characters(trace: Trace, start: int, end: int) -> tuple[float, float] | None:
    """When the text says that a slice of it is spoken: by its words' times, or its segments'."""
    if (touched := segments_of_characters(trace, start, end)) is None:
        return None
    first, last = touched
    starts = segment_starts(trace)
    since, _ = _word_times(trace.segments[first], start - starts[first])
    _, until = _word_times(trace.segments[last], end - 1 - starts[last])
    if since is None:
        return None
    return since, max(since, until or 0)


def _word_times(segment: Segment, character: int) -> tuple[float | None, float | None]:
    """Those of the word that holds a character of the segment, or else of the whole segment."""
    reached = 0
    for start, end, word in segment.words:
        if (at := segment.text.find(word.strip(), reached)) < 0:
            break
        reached = at + len(word.strip())
        if character < reached:
            return start, end
    return segment.start, segment.end


def _placed(trace: Trace) -> list[Place | None]:
    found: list[Place | None] = []
    current, text, cursor = None, "", 0
    steps: list[int] = []
    for segment in trace.segments:
        index = segment.window
        attempt = None if index is None else trace.windows[index].attempt
        if index is None or attempt is None or trace.spelling is None:
            found += [None] * len(segment.text)
            continue
        if index != current:
            (text, steps), current, cursor = spelled(attempt.tokens, trace.spelling), index, 0
        # A window can hold text that became no segment, so each segment is looked for.
        start = text.find(segment.text, cursor)
        start = cursor if start < 0 else start
        cursor = start + len(segment.text)
        own: list[Place | None] = [Place(index, step) for step in steps[start:cursor]]
        found += own + [None] * (len(segment.text) - len(own))
    whole = "".join(segment.text for segment in trace.segments)
    lead = len(whole) - len(whole.lstrip())
    return found[lead : lead + len(trace.text)]


# In mel units, of which one is 40 dB.
_BELOW_PEAK = 0.45
_LEAST_SWING = 0.25


def is_whole(window: Window) -> bool:
    """Whether its frames are one stretch of the recording, with no silence filtered out."""
    return abs(window.end - window.start - window.seconds) < 0.03


def loud(window: Window, within: float = _BELOW_PEAK) -> np.ndarray | None:
    """For each frame, whether it is near the level of the window's syllables.

    None if the window has no features, or a level too steady to tell sound from pause.
    """
    if window.mel is None or not is_whole(window) or window.frames < FRAMES_PER_SECOND // 2:
        return None
    level = window.mel[:, : window.frames].astype(np.float32).max(axis=0)
    low, high = np.percentile(level, [5, 95])
    return level > max(high - within, (low + high) / 2) if high - low > _LEAST_SWING else None


def frames_between(window: Window, start: float, end: float) -> slice:
    """The window's frames between two times of the recording."""
    first, last = (max(0, round((t - window.start) * FRAMES_PER_SECOND)) for t in (start, end))
    return slice(first, last)
