"""Where a recording has something to hear, cut into phrases. No Whisper model is needed."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from workbench.audio import RATE
from workbench.decoding.voice import Levelled, Span, speech_spans
from workbench.mel import WINDOW_SAMPLES
from workbench.progress import pulse
from workbench.traces.spans import joined, without

Group = tuple[Span, ...]  # phrases that are heard in one window

_DETECTOR = {"min_silence_duration_ms": 150, "speech_pad_ms": 0}
_KEEN = {**_DETECTOR, "threshold": 0.35}  # Silero's usual threshold is 0.5
_BLOCK = 120 * RATE  # given to the voice detector at once
_MARGIN = RATE // 4  # of quiet, kept on each side of a phrase
# A phrase grows across pauses to the first length, and never past the second.
_SHORT, _LONG = 3 * RATE, 12 * RATE
_FRAME = RATE // 10
_AS_LOUD = 10 ** (-10 / 20)  # of the speech's level. A room is quieter; a singer or a radio is not
_INAUDIBLE = 10 ** (-80 / 20)
_SHORTEST_SOUND = 6 * _FRAME  # a breath or a click is shorter
_FAINT = 10 ** (-15 / 20)  # of the loudest phrase's level


class Phrases:
    def __init__(self, samples: np.ndarray) -> None:
        self.samples, self.levelled = samples, Levelled(samples)

    @cached_property
    def voice(self) -> list[Span]:
        """Levelling brings out a quiet voice, but blurs one among laughter. So both are tried."""
        spans: list[Span] = []
        for at in range(0, len(self.samples), _BLOCK):
            plain = self.samples[at : at + _BLOCK]
            plain = plain * np.float32(0.5 / max(float(np.abs(plain).max()), 1e-5))
            found = speech_spans(self.levelled[at : at + _BLOCK], _DETECTOR)
            spans += [(at + start, at + end) for start, end in found + speech_spans(plain, _KEEN)]
            pulse()
        return joined(spans)

    @cached_property
    def sound(self) -> list[Span]:
        """What is as loud as speech, and no voice to the detector: music, noise, song or radio."""
        frames = self.samples[: len(self.samples) // _FRAME * _FRAME].reshape(-1, _FRAME)
        if not len(frames):
            return []
        levels = np.sqrt(np.einsum("ij,ij->i", frames, frames) / _FRAME)
        spoken = [level for a, b in self.voice for level in levels[a // _FRAME : b // _FRAME]]
        usual = np.median(spoken) if spoken else np.percentile(levels, 90)
        seconds = np.lib.stride_tricks.sliding_window_view(np.pad(levels, 4, mode="edge"), 9)
        loud = np.median(seconds, axis=1) > max(_AS_LOUD * usual, _INAUDIBLE)
        edges = np.flatnonzero(np.diff([0, *loud.astype(int), 0])).reshape(-1, 2) * _FRAME
        unvoiced = without([(start, end) for start, end in edges.tolist()], self.voice)
        return [(start, end) for start, end in unvoiced if end - start >= _SHORTEST_SOUND]

    @cached_property
    def spans(self) -> list[Span]:
        """Long enough to be understood alone, and short enough to have one speaker."""
        phrases: list[Span] = []
        audible = joined([*self.voice, *self.sound])
        for start, end in (part for span in audible for part in self._split(span)):
            if phrases and end - phrases[-1][0] <= _LONG:
                first, last = phrases[-1]
                pause, shorter = start - last, min(end - start, last - first)
                if pause < _MARGIN or (shorter < _SHORT and pause < 3 * _MARGIN):
                    start = phrases.pop()[0]
            phrases.append((start, end))
        pauses = ((before[1] + after[0]) // 2 for before, after in itertools.pairwise(phrases))
        limits = [0, *pauses, len(self.samples)]
        return [
            (max(start - _MARGIN, limits[index]), min(end + _MARGIN, limits[index + 1]))
            for index, (start, end) in enumerate(phrases)
        ]

    def _split(self, span: Span) -> list[Span]:
        """What goes on too long is cut at its quietest tenth of a second, outside a voice."""
        (start, end), parts = span, []
        while end - start > _LONG:
            first, last = start + _SHORT, min(end - _SHORT, start + _LONG)
            frames = self.levelled[first : last - (last - first) % _FRAME].reshape(-1, _FRAME)
            power = (frames**2).sum(axis=1)
            middles = first + _FRAME * np.arange(len(frames)) + _FRAME // 2
            unvoiced = np.zeros(len(frames), bool)
            for begin, stop in without([(first, last)], self.voice):
                unvoiced |= (begin <= middles) & (middles < stop)
            cut = int(middles[np.lexsort((power, ~unvoiced))[0]])
            parts.append((start, cut))
            start = cut
        return [*parts, (start, end)]

    def is_faint(self, group: Group) -> bool:
        return max(map(self.levelled.loudness, group)) < _FAINT * self._loudest

    @cached_property
    def _loudest(self) -> float:
        return max(map(self.levelled.loudness, self.voice), default=0.0)


def packed(phrases: Sequence[Span]) -> list[Group]:
    """As many in each window as fit, with a second to spare."""
    groups: list[Group] = []
    for phrase in phrases:
        if groups and sum(b - a for a, b in (*groups[-1], phrase)) <= WINDOW_SAMPLES - RATE:
            groups[-1] += (phrase,)
        else:
            groups.append((phrase,))
    return groups
