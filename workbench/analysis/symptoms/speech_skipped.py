"""`speech-skipped`: speech that a window held, and that no segment reports."""

from __future__ import annotations

import bisect
from collections.abc import Iterator, Sequence

import numpy as np

from workbench.analysis.positions import frames_between, loud
from workbench.analysis.symptoms.base import (
    TIMESTAMPS,
    Expected,
    Finding,
    Symptom,
    in_window,
    register,
)
from workbench.decoding.segments import reported
from workbench.mel import FRAMES_PER_SECOND
from workbench.text.scripts import quoted
from workbench.traces import Segment, Trace, Window

_LEAST = 2.0  # seconds of speech; timestamps themselves can be a second out
_SYLLABLE = 41  # frames around a loud one that may be speech too


@register
class SpeechSkipped(Symptom):
    kind = "speech-skipped"
    rank = 45
    state = "skips speech"
    remedies = (TIMESTAMPS,)

    def find(self, run: Trace, expected: Expected) -> Iterator[Finding]:
        owners = [segment.window or 0 for segment in run.segments]
        for index, window in enumerate(run.windows):
            following = run.windows[index + 1 : index + 2]
            if following and following[0].start == window.start:
                continue  # decoded again as a whole
            near = slice(
                bisect.bisect_left(owners, index - 2), bisect.bisect_right(owners, index + 2)
            )
            covered = _covered(window, run.segments[near])
            dropped = _dropped_text(run, window) if covered[-_SYLLABLE:].mean() < 0.5 else ""
            if following and following[0].start < window.end - 0.02 and not covered.all():
                dropped = ""  # the next window hears it again, and answers for it
            seconds = _unreported(window, covered)
            if not dropped and seconds < _LEAST:
                continue
            start, end = _longest_gap(window, covered)
            where = in_window(index, len(run.windows))
            if dropped:
                message = f"{quoted(dropped)} was decoded{where} and then dropped, because no "
                message += f"timestamp closes it: {start:g} to {end:g} s have no text."
            else:
                message = f"At least {seconds:.1f} s of speech{where} are in no segment; "
                message += f"{start:g} to {end:g} s have no text."
                if window.kept is None:
                    message += " The window was dropped as silence."
                elif window.attempts[window.kept].stop == "unknown" and end > window.end - 0.02:
                    message += " The server may have dropped text that has no closing timestamp."
            details = {
                "end": end,
                "speech_seconds": round(seconds, 2) or None,
                "text": dropped or None,
            }
            yield Finding("speech-skipped", message, None, index, window.kept, None, start, details)


def _covered(window: Window, segments: Sequence[Segment]) -> np.ndarray:
    """For each 10 ms from the window's start to its end, whether a segment lies over it."""
    covered = np.zeros(max(1, round((window.end - window.start) * FRAMES_PER_SECOND)), bool)
    for segment in segments:
        if segment.start is None or segment.end is None:
            return ~np.zeros_like(covered)
        covered[frames_between(window, segment.start, segment.end)] = True
    return covered


def _unreported(window: Window, covered: np.ndarray) -> float:
    """A lower bound: the speech that a detector heard, less all sound under the segments."""
    if not window.speech:
        return 0.0
    bare = int((~covered).sum()) / FRAMES_PER_SECOND
    if (sound := loud(window, within=1.0)) is not None:
        sound = np.convolve(sound, np.ones(_SYLLABLE), "same") > 0
        covered = covered[: len(sound)] & sound[: len(covered)]
    return min(bare, max(0.0, window.speech - int(covered.sum()) / FRAMES_PER_SECOND))


def _dropped_text(trace: Trace, window: Window) -> str:
    attempt, settings, spelling = window.attempt, trace.settings, trace.spelling
    if attempt is None or settings is None or spelling is None:
        return ""
    layout = spelling.layout
    if layout.no_timestamps in window.prompt:
        return ""
    pieces, _ = reported(window.prompt, attempt.tokens, window.frames, settings, layout)
    return spelling.decode(attempt.tokens[sum(len(piece.tokens) for piece in pieces) :]).strip()


def _longest_gap(window: Window, covered: np.ndarray) -> tuple[float, float]:
    edges = np.flatnonzero(np.diff([1, *covered.astype(int), 1])).reshape(-1, 2)
    first, last = max(edges.tolist(), key=lambda gap: gap[1] - gap[0], default=(0, 0))
    return (
        round(window.start + first / FRAMES_PER_SECOND, 2),
        round(window.start + last / FRAMES_PER_SECOND, 2),
    )
