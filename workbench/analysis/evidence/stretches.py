"""Grades each difference between a text and its audio: shown to be wrong, or only unconfirmed.

The listener is Whisper and the voice detector is Silero. Both miss real speech, so the silence of
either proves nothing alone.
"""

from __future__ import annotations

import itertools
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import Enum, auto

import numpy as np
from rapidfuzz.distance import Indel

from workbench.analysis import thresholds
from workbench.analysis.agreement import Mismatch
from workbench.analysis.evidence.witnesses import Seconds, Witnesses
from workbench.analysis.text_differences import is_respelled
from workbench.analysis.thresholds import FEW_WORDS, NEARBY_WORDS
from workbench.text.words import Word, size, weight
from workbench.traces.spans import between, covered, joined, without

_REPLY = re.compile(r"\b(?:yeah|yep|okay|kay|mm+(?:-?hm+)?|uh-huh)\b|嗯", re.IGNORECASE)


class Reason(Enum):
    OVER_SILENCE = auto()  # written where nobody speaks
    OVER_SOUND = auto()  # the same, over music or noise
    NO_ROOM = auto()  # written where other words account for all of the voice
    DOUBLED = auto()  # written twice, and said once
    MISSING = auto()  # heard clearly, and not written
    UNCONFIRMED = auto()  # the only one that does not show the text to be wrong


@dataclass(frozen=True)
class Stretch:
    """Words of the text and of the second listening, by their indices, and what is against them."""

    reason: Reason
    written: range
    heard: range
    seconds: Seconds


def stretches(found: Witnesses) -> list[Stretch]:
    judged = [each for mismatch in found.mismatches for each in _judged(found, mismatch)]
    return sorted([*judged, *_untold(found, judged)], key=lambda stretch: stretch.seconds)


def is_respelling(found: Witnesses, mismatch: Mismatch) -> bool:
    written = found.text[slice(*found.characters(mismatch.written))]
    return is_respelled(written, found.quote(mismatch.heard))


def _judged(found: Witnesses, mismatch: Mismatch) -> Iterator[Stretch]:
    wrong = list(_unsaid(found, mismatch))
    yield from wrong
    gone = {index for stretch in wrong for index in stretch.written}
    left = [index for index in mismatch.written if index not in gone]
    surplus = mismatch.surplus + found.amount(list(gone))
    if surplus >= FEW_WORDS and mismatch.heard:
        parts = _missing_parts(found, mismatch, _without(mismatch, left, surplus))
        if shown := [part for part in parts if _is_shown_missing(found, mismatch, part)]:
            for part in shown:
                yield Stretch(Reason.MISSING, part.written, part.heard, found.seconds(part.heard))
            return
    doubted = [i for i in left if i not in found.agreed and not is_likely(found, i)]
    if max(surplus, found.amount(doubted)) >= FEW_WORDS and not is_respelling(found, mismatch):
        rest = _without(mismatch, left, surplus)
        times = [found.written_times[index] for index in left]
        times += [found.heard_times[index] for index in rest.heard]
        seconds = min(start for start, _ in times), max(end for _, end in times)
        yield Stretch(Reason.UNCONFIRMED, rest.written, rest.heard, seconds)


def _without(mismatch: Mismatch, left: Sequence[int], surplus: float) -> Mismatch:
    end = mismatch.written.stop
    return Mismatch(
        range(left[0], left[-1] + 1) if left else range(end, end), mismatch.heard, surplus
    )


def _missing_parts(found: Witnesses, mismatch: Mismatch, rest: Mismatch) -> list[Mismatch]:
    """The runs of heard words that nothing in the text stands for, each with its place."""
    segments = [each for each in found.unheard_segments(mismatch) if each[0].start in rest.written]
    if rest.written and sum(len(words) for words, _ in segments) == len(rest.written):
        # Whole segments stand here, such as a translation. What they lack lies between them.
        times = joined(
            (start - thresholds.OFF, end + thresholds.OFF) for _, (start, end) in segments
        )
        parts: list[tuple[int, range]] = []
        for phrase in _phrases(found, rest.heard):
            start, end = found.seconds(phrase)
            if covered(times, start, end) < (end - start) / 2:
                later = (words.start for words, seconds in segments if seconds[0] > start)
                at = next(later, rest.written.stop)
                if parts and parts[-1][0] == at and parts[-1][1].stop == phrase.start:
                    phrase = range(parts.pop()[1].start, phrase.stop)
                parts.append((at, phrase))
        sized = [
            Mismatch(range(at, at), heard, size(found.heard[heard.start : heard.stop]))
            for at, heard in parts
        ]
        if enough := [part for part in sized if part.surplus >= FEW_WORDS]:
            return enough
    part = found.missing_part(rest)
    written = [i for i in rest.written if found.agreed.get(i, -1) in part.heard]
    is_scattered = part.surplus < thresholds.MANY_WORDS and len(written) > 1
    return [] if is_scattered else [part]


def _phrases(found: Witnesses, heard: range) -> Iterator[range]:
    pauses = (j for j in heard[1:] if found.moments[j] - found.moments[j - 1] > thresholds.PAUSE)
    return itertools.starmap(range, itertools.pairwise([heard.start, *pauses, heard.stop]))


def is_likely(found: Witnesses, index: int) -> bool:
    """Whether the model finds a written word in the audio when asked, if not by itself."""
    logprob = found.written_logprobs.get(index, -np.inf)
    return logprob > thresholds.MADE_OUT and found.written_dependence[index] >= thresholds.OWED


def _unsaid(found: Witnesses, mismatch: Mismatch) -> Iterator[Stretch]:
    """The written words of a mismatch that are shown not to have been said."""
    if not mismatch.written:
        return
    nothing = range(mismatch.heard.start, mismatch.heard.start)
    unheard = list(found.unheard_segments(mismatch))
    if _is_doubled(found, mismatch):
        seconds = unheard[0][1] if len(unheard) == 1 else _seconds(found, mismatch.written)
        yield Stretch(Reason.DOUBLED, mismatch.written, nothing, seconds)
        return
    gone: set[int] = set()
    for words, seconds in unheard:
        if reason := _over_no_voice(found, words, seconds):
            gone.update(words)
            yield Stretch(reason, words, nothing, seconds)
    for is_gone, some in itertools.groupby(mismatch.written, gone.__contains__):
        if is_gone or not (words := _owing_least(found, list(some))):
            continue
        if _is_timed_under_another(found, words):
            continue
        reason = None
        is_enough = len(words) == len(mismatch.written) or found.amount(words) >= FEW_WORDS
        # In crosstalk, words that have no time of their own may lie under their neighbours.
        if is_enough and (_stands_alone(found, words) or _is_orderly(found, mismatch)):
            reason = _over_no_voice(found, words, found.around(mismatch))
        if reason is None and _has_no_room(found, mismatch, words):
            reason = Reason.NO_ROOM
        if reason:
            yield Stretch(reason, words, nothing, _seconds(found, words))


def _is_timed_under_another(found: Witnesses, words: range) -> bool:
    """Whether the text itself says that these words overlap the segment before theirs."""
    segment, times = found.segment_of[words[0]], found.segment_times(words[0])
    before = found.segments[segment - 1].end if segment and times else None
    return bool(times and before and times[1] <= before)


def _seconds(found: Witnesses, written: range) -> Seconds:
    return found.written_times[written[0]][0], found.written_times[written[-1]][1]


def _owing_least(found: Witnesses, written: Sequence[int]) -> range:
    """The run of words that owes least to the audio. Misheard words can flank invented ones."""
    if found.amount(written) < FEW_WORDS:
        return range(written[0], written[-1] + 1)
    best, total, first = (0.0, 0, 0), 0.0, written[0]
    for index in written:
        lack = thresholds.OWED - found.written_dependence.get(index, 0.0)
        total += weight(found.written[index].key) * np.clip(lack, -thresholds.OWED, thresholds.OWED)
        if total <= 0:
            total, first = 0.0, index + 1
        best = max(best, (total, first, index + 1))
    start, stop = best[1:]
    # An invented sentence goes as a whole, though a word at its edge may chance to fit.
    if start - 1 in written and not found.breaks_before(start) and found.breaks_before(start - 1):
        start -= 1
    if stop in written and not found.breaks_before(stop) and found.breaks_before(stop + 1):
        stop += 1
    return range(start, stop)


def _stands_alone(found: Witnesses, words: range) -> bool:
    return found.breaks_before(words.start) and found.breaks_before(words.stop)


def _over_no_voice(found: Witnesses, words: range, seconds: Seconds) -> Reason | None:
    """Here one word is enough, if it stands by itself."""
    (start, end), amount = seconds, found.amount(words)
    if amount < FEW_WORDS and not _stands_alone(found, words):
        return None
    voiced = covered(found.speech, start, end)
    needed = thresholds.ROOM * thresholds.WORD_SECONDS * amount
    if voiced > min(max(needed, thresholds.NO_VOICE), thresholds.SILENT_SHARE * (end - start)):
        return None
    if end - start < thresholds.SILENT_PAUSE:
        return None
    owes_little = (found.owed(words) or 0.0) < thresholds.OWED_LITTLE
    if covered(found.hearing.sound, start, end) < needed:
        return Reason.OVER_SILENCE if owes_little else None
    if _is_sung_nearby(found, start, end):
        return None
    reach = thresholds.ALONE
    is_label = len(words) == 1 and not covered(found.speech, start - reach, end + reach)
    return Reason.OVER_SOUND if owes_little or is_label else None


def _is_sung_nearby(found: Witnesses, start: float, end: float) -> bool:
    """Whether the detector is known to miss words in this kind of sound."""
    reach = thresholds.SAME_SONG
    sound = between(found.hearing.sound, start - reach, end + reach)
    return sum(covered(found.speech, *span) for span in sound) > thresholds.UNTOLD_VOICE


def _has_no_room(found: Witnesses, mismatch: Mismatch, words: range) -> bool:
    """Whether other words account for the voice where these would have been said."""
    amount, owed = found.amount(words), found.owed(words)
    # The less sure the listener is of the words around, the more it can miss among them.
    is_enough = amount * _sureness_around(found, mismatch) >= FEW_WORDS
    if not is_enough or (owed or 0.0) >= thresholds.OWED_LITTLE:
        return False
    others = found.amount(mismatch.written) - amount
    if owed is not None and _is_clear(found, mismatch.heard):
        others = max(others, size(found.heard[mismatch.heard.start : mismatch.heard.stop]))
    heard = [found.heard[index] for index in mismatch.heard]
    voiced = covered(found.speech, *found.around(mismatch))
    if _is_sung_nearby(found, *found.around(mismatch)):
        voiced = covered(joined([*found.speech, *found.hearing.sound]), *found.around(mismatch))
    spare = max(voiced / thresholds.WORD_SECONDS, size(heard)) - others
    return (
        spare < thresholds.ROOM * amount
        and _is_orderly(found, mismatch)
        and not _has_moved(found, mismatch, [found.written[index].key for index in words], "heard")
    )


def _sureness_around(found: Witnesses, mismatch: Mismatch) -> float:
    """The mean probability of the heard words near a mismatch; 1 if there are none."""
    first, stop = mismatch.heard.start - NEARBY_WORDS, mismatch.heard.stop + NEARBY_WORDS
    logprobs = found.logprobs[max(0, first) : stop]
    return float(np.exp(logprobs).mean()) if len(logprobs) else 1.0


def _is_doubled(found: Witnesses, mismatch: Mismatch) -> bool:
    """People repeat themselves, and Whisper leaves that out. But a repeat takes time."""
    words, count = mismatch.written, len(mismatch.written)
    if mismatch.heard or count == 1 or found.amount(words) <= thresholds.CHANCE_WORDS:
        return False
    at = mismatch.heard.start
    copies = ((range(max(0, at - count), at), words.start), (range(at, at + count), words.stop))
    keys = "".join(found.written[index].key for index in words)
    for heard, seam in copies:
        copy = "".join(word.key for word in found.heard[heard.start : heard.stop])
        if Indel.normalized_similarity(keys, copy) < thresholds.ALIKE:
            continue
        if not found.breaks_before(seam) and found.amount(words) < thresholds.DOUBLED_IN_A_SENTENCE:
            continue
        joints = range(heard.start, min(heard.stop, len(found.heard)) + 1)
        pauses = (found.around(Mismatch(words, range(joint, joint), 0)) for joint in joints)
        spare = max(covered(found.speech, *pause) for pause in pauses)
        needed = thresholds.ROOM * thresholds.WORD_SECONDS * found.amount(words)
        if spare < needed and (found.owed(words) or 0.0) < thresholds.OWED:
            return _is_orderly(found, mismatch)
    return False


def _is_clear(found: Witnesses, heard: Sequence[int]) -> bool:
    """Whether the listener is sure of these words, and they depend on the audio."""
    if not heard or not all(found.passages[index].clear for index in heard):
        return False
    sure = np.mean([found.logprobs[index] for index in heard]) > thresholds.SURE
    return bool(sure and found.heard_words_owe(heard, thresholds.OWED))


def _is_shown_missing(found: Witnesses, mismatch: Mismatch, missing: Mismatch) -> bool:
    heard = missing.heard
    if not heard:
        return False
    words = found.heard[heard.start : heard.stop]
    voiced = covered(found.speech, *found.seconds(heard))
    is_faint = all(found.passages[index].faint for index in heard)
    if is_faint and size(words) > thresholds.FASTEST * voiced:
        return False
    if _has_moved(found, mismatch, [word.key for word in words], "written"):
        return False
    if not found.written:
        return _is_clear(found, heard) or voiced >= thresholds.UNTOLD_VOICE
    logprob = np.mean([found.logprobs[index] for index in heard])
    # A set phrase is likely with no audio too, so the audio has less to add to it.
    least_owed = thresholds.OWED_LITTLE if logprob > thresholds.BEYOND_DOUBT else thresholds.OWED
    if not found.heard_words_owe(heard, least_owed):
        return False
    is_long = missing.surplus >= thresholds.MANY_WORDS and voiced >= thresholds.UNTOLD_VOICE
    if is_long and found.can_judge and not is_faint:
        return True
    keeps_step = found.can_judge and _is_orderly(found, mismatch)
    least = thresholds.MADE_OUT if keeps_step else thresholds.BEYOND_DOUBT
    return bool(logprob > least and all(found.passages[index].clear for index in heard))


def _nearby(found: Witnesses, mismatch: Mismatch) -> list[Mismatch]:
    return found.mismatches_between(
        mismatch.written.start - NEARBY_WORDS, mismatch.written.stop + NEARBY_WORDS
    )


def _is_orderly(found: Witnesses, mismatch: Mismatch) -> bool:
    """Whether text and listener keep step around a mismatch, as they do with one speaker."""
    return disorder(found, mismatch) <= thresholds.ORDERLY


def disorder(found: Witnesses, mismatch: Mismatch) -> float:
    others = [
        each
        for each in _nearby(found, mismatch)
        if each is not mismatch and not _is_opposite_fault(each, mismatch)
    ]
    before, after = mismatch.written.start, len(found.written) - mismatch.written.stop
    words = max(NEARBY_WORDS, min(before, NEARBY_WORDS) + min(after, NEARBY_WORDS))
    # A long slip says no more than a short one, and a word that is split in two says nothing.
    slips = (np.clip(abs(each.surplus) - 0.5, 0, FEW_WORDS) for each in others)
    return float((sum(slips) + FEW_WORDS * _unheard_replies(found, mismatch)) / words)


def _is_opposite_fault(other: Mismatch, mismatch: Mismatch) -> bool:
    """A lost phrase is no excuse for an invented one nearby, nor the other way round."""
    is_one_sided = not (other.written and other.heard) and abs(other.surplus) >= FEW_WORDS
    return is_one_sided and other.surplus * mismatch.surplus < 0


def _unheard_replies(found: Witnesses, mismatch: Mismatch) -> int:
    """A "yeah" that the listener passes over is a second speaker, of whom it misses more."""
    written = _with_neighbours(found.text, found.written, mismatch.written)
    heard = _with_neighbours(found.heard_text, found.heard, mismatch.heard)
    return max(0, len(_REPLY.findall(written)) - len(_REPLY.findall(heard)))


def _with_neighbours(text: str, words: Sequence[Word], own: range) -> str:
    first, stop = own.start - NEARBY_WORDS, own.stop + NEARBY_WORDS
    start = words[first].start if first > 0 else 0
    return text[start : words[stop].start if stop < len(words) else len(text)]


def _has_moved(found: Witnesses, mismatch: Mismatch, keys: Sequence[str], side: str) -> bool:
    """Whether the other side has these words close by. Overlapping turns can go in either order."""
    words = getattr(found, side)
    loose = Counter(
        words[index].key for each in _nearby(found, mismatch) for index in getattr(each, side)
    )
    shared = Counter(keys) & loose
    return sum(map(weight, shared.elements())) >= thresholds.MOVED * sum(map(weight, keys))


def _untold(found: Witnesses, judged: Sequence[Stretch]) -> Iterator[Stretch]:
    """Voice for which neither the text nor the listener has a word. A sung word may be long."""
    voice = without(found.hearing.voice, found.hearing.sound)
    for pause in without([found.span], joined([*found.heard_times, *found.written_times])):
        if covered(voice, *pause) < thresholds.UNTOLD_VOICE:
            continue
        spans = between(voice, *pause)
        start, end = spans[0][0], spans[-1][1]
        if not any(start < each.seconds[1] and each.seconds[0] < end for each in judged):
            at = sum(until <= start for _, until in found.written_times)
            yield Stretch(Reason.UNCONFIRMED, range(at, at), range(0), (start, end))
