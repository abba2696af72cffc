"""From findings to edits. The text is inspected, mended and inspected again, until nothing changes.

So a loop needs no mend but to be taken out: the next round finds the speech that is then missing.
And new words are held to all that the original's are.
"""

from __future__ import annotations

import bisect
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from workbench.analysis import thresholds
from workbench.analysis.evidence import WordTable, word_table
from workbench.analysis.findings import Finding, clock
from workbench.analysis.inspection import Inspection
from workbench.analysis.symptoms import SYMPTOMS
from workbench.analysis.symptoms.base import Mend
from workbench.plugins.repair.draft import Draft, DraftCue, Edit, TimedWord, opened
from workbench.text.words import size, words_of
from workbench.traces import Trace
from workbench.traces.spans import covered, joined

_MOST_ROUNDS = 6  # a loop takes three: to go, to be replaced, and to be checked
_REPLACED = 0.5  # of the speech under a doubted text must be heard well, for that text to go


def evidence_of(found: Inspection) -> tuple[Trace, WordTable]:
    """The text that was held against the audio, and the evidence on its words."""
    assert found.run is not None
    table = word_table(found.run)
    assert table is not None
    return found.run, table


class Mending:
    """`inspect` holds a text against the audio, and remembers what it has heard."""

    def __init__(self, draft: Draft, inspect: Callable[[Trace], Inspection]) -> None:
        self.draft, self.inspect = draft, inspect
        self.edits: list[Edit] = []
        self._doubted: set[Edit] = set()  # these stand only if better words take the place
        self._spared: set[int] = set()  # the original's pieces, for which none were heard
        self._refused: set[float] = set()  # the times of heard words that failed a check

    def finish(self, found: Inspection) -> Inspection:
        """Mend what `found` shows in the original, and all that follows. Gives what is left."""
        cues = self.draft.cues([])
        for _ in range(_MOST_ROUNDS):
            changed = self._mend(found, cues) or self._close_seams(found, cues)
            if not (changed or self._withdraw(found)):
                break
            cues = self.draft.cues(self.edits)
            found = self.inspect(self.draft.as_trace(cues))
        else:
            if self._withdraw(found):
                found = self.inspect(self.draft.as_trace(self.draft.cues(self.edits)))
        self.edits.sort(key=lambda edit: edit.seconds)
        return found

    def _mend(self, found: Inspection, cues: Sequence[DraftCue]) -> bool:
        """Whether anything was changed."""
        run, table = evidence_of(found)
        text = _Placed(cues)
        changed = False
        for finding in found:
            mend = SYMPTOMS[finding.kind].mend(run, finding) if finding.harms_text else None
            if mend is None:
                continue
            if mend.times:
                changed |= self._move(finding, mend, cues)
            elif mend.words:
                changed |= self._put_in(finding, mend, text, table)
            else:
                changed |= self._take_out(finding, mend, text, table)
        self.edits = [edit for edit in self.edits if edit._cut or edit._words or edit._times]
        return changed

    def _move(self, finding: Finding, mend: Mend, cues: Sequence[DraftCue]) -> bool:
        segments = [cue.segment for cue in cues]
        parted = {a for a, b in itertools.pairwise(segments) if a == b}
        moved = {
            number: times
            for number, times in mend.times.items()
            if segments[number] is not None and segments[number] not in parted
        }
        if not moved:
            return False
        first, last = min(moved), max(moved)
        start, end = moved[first][0], moved[last][1]
        before, after = _span(cues[first].start, cues[last].end), _span(start, end)
        times = {segment: moved[n] for n in moved if (segment := segments[n]) is not None}
        self.edits.append(
            Edit(finding.kind, start, end, before, after, finding.message, _times=times)
        )
        return True

    def _take_out(self, finding: Finding, mend: Mend, text: _Placed, table: WordTable) -> bool:
        pieces = text.between(*mend.characters)
        own = [piece.index for piece in pieces if piece.index is not None]
        if not own:  # our own new words are at fault
            self._refused.update(piece.seconds for piece in pieces)
            for edit in self.edits:
                self._set(
                    edit, edit._cut, [word for word in edit._words if not _among(word, pieces)]
                )
            return bool(pieces)
        is_shown = mend.is_shown or _is_graded_wrong(table, *mend.characters)
        if not is_shown and self._spared.intersection(own):
            return False
        cut = range(own[0], own[-1] + 1)
        edit = self._edit_at(finding, cut)
        whole = range(min(cut.start, edit._cut.start), max(cut.stop, edit._cut.stop))
        if not is_shown and not edit._words:
            self._doubted.add(edit)
        self._set(edit, whole, edit._words)
        return True

    def _put_in(self, finding: Finding, mend: Mend, text: _Placed, table: WordTable) -> bool:
        if not (words := self._fit_to_write(mend.words, table)):
            return False
        gap = text.gap_at(mend.characters[0], len(self.draft.pieces))
        return self._add(self._edit_at(finding, gap), words)

    def _close_seams(self, found: Inspection, cues: Sequence[DraftCue]) -> bool:
        """Text that was taken out can have stood for a few words, too few to make a finding."""
        _, table = evidence_of(found)
        text, changed = _Placed(cues), False
        for mismatch in table.mismatches:
            if mismatch.written or mismatch.surplus >= thresholds.FEW_WORDS:
                continue
            start, end = table.seconds(mismatch.heard)
            gone = text.gap_at(table.characters(mismatch.written)[0], len(self.draft.pieces))
            for edit in self.edits:
                is_here = bool(edit._cut) and edit._cut.start in gone
                if is_here and edit.seconds < end and start < edit.until:
                    words = self._fit_to_write(table.timed_words(mismatch.heard), table)
                    changed |= self._add(edit, words)
                    break
        return changed

    def _fit_to_write(
        self, timed: Sequence[tuple[float, float, str]], table: WordTable
    ) -> list[TimedWord]:
        """Of these heard words, those that were heard well, in the text's own style."""
        heard = [TimedWord(word, start, end) for start, end, word in timed]
        return [
            TimedWord(self.draft.style.written(word.text), word.seconds, word.until)
            for phrase in _phrases(_spaces_first(heard))
            if _is_heard_well(table, phrase)
            for word in opened(phrase)
            if word.seconds not in self._refused
        ]

    def _add(self, edit: Edit, words: Sequence[TimedWord]) -> bool:
        """Whether any of them was new to the edit."""
        known = {word.seconds for word in edit._words}
        words = [word for word in words if word.seconds not in known]
        self._set(edit, edit._cut, sorted([*edit._words, *words], key=lambda word: word.seconds))
        return bool(words)

    def _edit_at(self, finding: Finding, pieces: range) -> Edit:
        """One place has one edit: that which is there already, or else a new one."""
        start, end = finding.seconds or 0.0, finding.until or finding.seconds or 0.0
        for edit in self.edits:
            touches = edit._cut.start <= pieces.stop and pieces.start <= edit._cut.stop
            meets = (
                edit.seconds - thresholds.PAUSE <= end and start <= edit.until + thresholds.PAUSE
            )
            if touches and meets and not edit._times:
                edit.seconds, edit.until = min(start, edit.seconds), max(end, edit.until)
                return edit
        place = range(pieces.stop, pieces.stop)
        self.edits.append(Edit(finding.kind, start, end, "", "", finding.message, _cut=place))
        return self.edits[-1]

    def _set(self, edit: Edit, cut: range, words: Sequence[TimedWord]) -> None:
        if edit._times:
            return
        if words and self.draft.opens_sentence(cut.start):
            words = [replace(words[0], text=self.draft.style.opening(words[0].text)), *words[1:]]
        edit._cut, edit._words = cut, tuple(words)
        edit.before = self.draft.text_of(cut)
        edit.after = "".join(word.text for word in words).strip()

    def _withdraw(self, found: Inspection) -> bool:
        """Put back each doubted text for which too little was heard. Whether there was any."""
        _, table = evidence_of(found)
        withdrawn = False
        for edit in [edit for edit in self.edits if edit in self._doubted]:
            phrases = joined((p[0].seconds, p[-1].until) for p in _phrases(edit._words))
            voiced = table.spoken(edit.seconds, edit.until)
            if not phrases or covered(phrases, edit.seconds, edit.until) < _REPLACED * voiced:
                self.edits.remove(edit)
                self._spared.update(edit._cut)
                withdrawn = True
        return withdrawn


class _Placed:
    """The pieces of a draft, by their characters in its text."""

    def __init__(self, cues: Sequence[DraftCue]) -> None:
        self.pieces = [piece for cue in cues for piece in cue.pieces]
        text = "".join(piece.text for piece in self.pieces)
        offset = len(text.lstrip()) - len(text)
        self.starts = []  # of each piece's first letter or mark
        for piece in self.pieces:
            self.starts.append(offset + len(piece.text) - len(piece.text.lstrip()))
            offset += len(piece.text)

    def between(self, start: int, end: int) -> list[TimedWord]:
        return self.pieces[
            bisect.bisect_left(self.starts, start) : bisect.bisect_left(self.starts, end)
        ]

    def gap_at(self, character: int, count: int) -> range:
        """The original's pieces that are gone from this place, of which it has `count`."""
        at = bisect.bisect_left(self.starts, character)
        before = (p.index + 1 for p in reversed(self.pieces[:at]) if p.index is not None)
        after = (p.index for p in self.pieces[at:] if p.index is not None)
        return range(next(before, 0), next(after, count))


def _among(word: TimedWord, pieces: Sequence[TimedWord]) -> bool:
    return pieces[0].seconds <= word.seconds <= pieces[-1].seconds


def _span(start: float, end: float) -> str:
    return f"{clock(start, tenths=True)} to {clock(end, tenths=True)}"


def _spaces_first(words: Sequence[TimedWord]) -> list[TimedWord]:
    """The listener puts a space after a word, and a cue's pieces have it before the next."""
    moved, space = [], ""
    for word in words:
        bare = word.text.strip()
        space = " " if space or word.text.startswith(" ") else ""
        moved.append(TimedWord(space + bare, word.seconds, word.until))
        space = " " if word.text.endswith(" ") else ""
    return moved


def _phrases(words: Sequence[TimedWord]) -> Iterator[Sequence[TimedWord]]:
    pauses = [
        index
        for index in range(1, len(words))
        if words[index].seconds - words[index - 1].until > thresholds.PAUSE
    ]
    if words:
        yield from (words[a:b] for a, b in itertools.pairwise([0, *pauses, len(words)]))


def _is_heard_well(table: WordTable, phrase: Sequence[TimedWord]) -> bool:
    """Whether the model makes these words out, and would not write them with no audio as well."""
    heard = range(
        bisect.bisect_left(table.moments, phrase[0].seconds),
        bisect.bisect_right(table.moments, phrase[-1].until),
    )
    if not heard:
        return False
    is_clear = 2 * sum(table.passages[index].clear for index in heard) > len(heard)
    logprob = math.fsum(table.logprobs[index] for index in heard) / len(heard)
    depends = table.heard_words_owe(heard, thresholds.OWED_LITTLE)
    is_scrap = size(words_of("".join(word.text for word in phrase))) < thresholds.FEW_WORDS
    least = thresholds.SURE if is_scrap else thresholds.MADE_OUT
    return is_clear and depends and logprob > least


def _is_graded_wrong(table: WordTable, start: int, end: int) -> bool:
    grades = [row.grade for row in table.written_rows(start, end)]
    return 2 * grades.count("wrong") > len(grades)
