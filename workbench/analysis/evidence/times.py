"""Each segment's own times, held against when its words are heard."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from workbench.analysis import thresholds
from workbench.analysis.evidence.witnesses import Witnesses
from workbench.text.words import spoken_words, words_of

_MOST_CUES = 300  # of which every pair is used to fit a line
_FEWEST_FOR_A_DRIFT = 3  # cues


@dataclass(frozen=True)
class HeardCue:
    """A timed segment whose words were heard."""

    segment: int
    speech_starts: float
    speech_ends: float
    late: float  # seconds by which it starts after its speech
    lingers: float  # seconds by which it ends after its speech
    opens_clearly: bool  # with a word that was heard, and no "um". Else its speech starts earlier

    @property
    def miss(self) -> float:
        """By how much both ends are off in the same direction. To lead and linger is no miss."""
        return min(self.late, self.lingers, key=abs) if self.late * self.lingers > 0 else 0.0


@dataclass(frozen=True)
class Mistiming:
    """Segments that stand at `scale * t + offset`, where their speech is at `t`.

    Of an "early" one, only the start is off.
    """

    shape: Literal["offset", "drift", "early"]
    first_segment: int
    last_segment: int
    offset: float
    scale: float
    late: tuple[float, float]  # seconds, where the speech starts and where it ends


def cues(found: Witnesses) -> list[HeardCue]:
    timed = []
    for segment, some in itertools.groupby(range(len(found.written)), found.segment_of.__getitem__):
        words = list(some)
        heard = [index for index in words if index in found.anchors]
        if (times := found.segment_times(words[0])) is None or 2 * len(heard) < len(words):
            continue
        if found.amount(heard) <= thresholds.CHANCE_WORDS:
            continue
        start, end = found.written_times[words[0]][0], found.written_times[words[-1]][1]
        has_filler = _opens_with_a_filler(found.segments[segment].text)
        opens_clearly = words[0] in found.anchors and not has_filler
        timed.append(HeardCue(segment, start, end, times[0] - start, times[1] - end, opens_clearly))
    return timed


def _opens_with_a_filler(text: str) -> bool:
    spoken = spoken_words(text)
    return bool(spoken) and words_of(text)[0].start < spoken[0].start


def mistimings(found: Witnesses) -> list[Mistiming]:
    """One for each fault: of the whole text, of a run of cues, or of one cue."""
    timed, last = cues(found), len(found.segments) - 1
    if whole := _common_fault(timed, 0, last):
        return [whole]
    faults = []
    for run in _runs(timed):
        first_segment = 0 if run[0] is timed[0] else run[0].segment
        last_segment = last if run[-1] is timed[-1] else run[-1].segment
        if fault := _common_fault(run, first_segment, last_segment):
            faults.append(fault)
    for cue in timed:
        is_known = any(each.first_segment <= cue.segment <= each.last_segment for each in faults)
        if not is_known and cue.late < -thresholds.FAR_OFF and _starts_bare(found, cue):
            late = round(cue.late, 2)
            faults.append(Mistiming("early", cue.segment, cue.segment, late, 1.0, (late, late)))
    return sorted(faults, key=lambda fault: fault.first_segment)


def _starts_bare(found: Witnesses, cue: HeardCue) -> bool:
    """Whether a cue shows for long with nobody speaking. Else its first words may be misheard."""
    voiced = found.hearing.voiced(cue.speech_starts + cue.late, cue.speech_starts)
    return -cue.late - voiced > thresholds.FAR_OFF and voiced < thresholds.UNTOLD_VOICE


def _runs(timed: Sequence[HeardCue]) -> Iterator[list[HeardCue]]:
    """Cues in a row that miss their speech alike. One that does not is passed over."""
    run: list[HeardCue] = []
    passed = False
    for cue in timed:
        is_off = (
            abs(cue.miss) >= thresholds.OFF_AT_BOTH_ENDS and abs(cue.late) >= thresholds.IN_LINE
        )
        usual = np.median([each.late for each in run[-3:]]) if run else cue.late
        if is_off and abs(cue.late - usual) <= thresholds.OFF:
            run, passed = [*run, cue], False
        elif run and not passed and not is_off:
            passed = True
        else:
            if run:
                yield run
            run, passed = [cue] if is_off else [], False
    if run:
        yield run


def _common_fault(timed: Sequence[HeardCue], first: int, last: int) -> Mistiming | None:
    """The offset or the drift that most of these cues follow, if it is large enough to be one."""
    if not timed:
        return None
    moments = np.array([cue.speech_starts for cue in timed])
    late, lingers, until = np.array([(cue.late, cue.lingers, cue.speech_ends) for cue in timed]).T
    clear = np.array([cue.opens_clearly for cue in timed])
    if clear.sum() < _FEWEST_FOR_A_DRIFT:
        clear[:] = True
    slope = _slope(moments[clear], late[clear], lingers[clear])
    offset = float(np.median((late - slope * moments)[clear]))
    fitted = slope * moments + offset
    # Moved back, a cue starts with its speech, or somewhat before it and still holds it.
    leads = (late <= fitted) & (fitted - late < thresholds.FAR_OFF)
    holds_speech = leads & (fitted - lingers < thresholds.IN_LINE)
    in_line = (np.abs(late - fitted) <= thresholds.IN_LINE) | holds_speech
    if in_line.mean() < thresholds.MOSTLY_IN_LINE:
        return None
    ends = round(float(fitted[0]), 2), round(slope * timed[-1].speech_ends + offset, 2)
    worst = max(ends, key=abs)
    # The ends must be off too: people's cues may all lead, but then they do not end early.
    ending = worst + np.median(lingers - fitted - slope * (until - moments))
    is_all = first == 0 and len(timed) > 1
    least = thresholds.OFF if is_all or len(timed) >= thresholds.MANY_CUES else thresholds.FAR_OFF
    if abs(worst) < least or ending * np.sign(worst) < least - thresholds.IN_LINE:
        return None
    shape: Literal["drift", "offset"] = "drift" if slope else "offset"
    return Mistiming(shape, first, last, round(offset, 2), round(1 + slope, 6), ends)


def _slope(moments: np.ndarray, late: np.ndarray, lingers: np.ndarray) -> float:
    """The median slope between pairs of cues (Theil and Sen); 0 if an offset fits as well."""
    if len(moments) < _FEWEST_FOR_A_DRIFT:
        return 0.0
    step = 1 + len(moments) // _MOST_CUES
    apart = moments[::step, None] - moments[::step]
    far = apart > np.ptp(moments) / 4
    if not far.any():
        return 0.0
    slopes = [(each[::step, None] - each[::step])[far] / apart[far] for each in (late, lingers)]
    slope = float(np.median(np.concatenate(slopes)))

    def spread(values: np.ndarray) -> float:
        return float(np.mean(np.minimum(np.abs(values - np.median(values)), thresholds.OFF)))

    is_better = spread(late - slope * moments) < thresholds.BETTER_FIT * spread(late)
    return slope if is_better and abs(slope) * np.ptp(moments) >= thresholds.IN_LINE else 0.0
