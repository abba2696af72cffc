"""Words that nobody said: over silence or noise, or among real speech."""

from __future__ import annotations

import re
from collections.abc import Iterator

from workbench.analysis import thresholds
from workbench.analysis.evidence import Reason, Stretch, WordTable, word_table
from workbench.analysis.findings import Finding, located
from workbench.analysis.positions import characters_of_segments
from workbench.analysis.symptoms.base import (
    NO_CONTEXT,
    NO_PROMPT,
    NO_TIMESTAMPS,
    SILENCERS,
    TIMESTAMPS,
    Expected,
    Mark,
    Mend,
    Symptom,
    register,
)
from workbench.text.quoting import quoted
from workbench.text.repeats import find_repeats
from workbench.text.words import counted, size, words_of
from workbench.traces import Trace

_SHORTEST_SPEECH = 0.1  # seconds
_SURE = 0.6  # Whisper's usual no_speech_threshold
_CERTAIN = 0.9  # a no-speech probability that counts however dense the text is
_DETECTOR = "a voice detector hears no speech"
_NOBODY = "neither a voice detector nor a second listening finds speech"
_MARKS = re.compile(r"\s*[.,…!?。，、][\s.,…!?。，、]*")
_WHY = {
    Reason.OVER_SILENCE: "nobody speaks there",
    Reason.OVER_SOUND: "there is only music or noise there",
    Reason.NO_ROOM: "other words account for all of the speech there",
}
_MODEL = "the model itself expects no speech"


@register
class Invented(Symptom):
    kind = "invented"
    needs = "audio"
    rank = 42
    state = "writes words that nobody said"
    noun = "the invented text"
    unspoken = reads_support = True
    mark = Mark.UNSPOKEN
    yields_to = ("loop", "no-speech", "language-mismatch", "prompt-echo", "vocabulary-mismatch")
    remedies = (*SILENCERS, TIMESTAMPS, NO_TIMESTAMPS, NO_PROMPT, NO_CONTEXT)

    def mend(self, run: Trace, finding: Finding) -> Mend | None:
        return None if finding.details.get("whole") else Mend.taking_out(finding)

    def amount(self, run: Trace, expected: Expected) -> float:
        return sum(finding.length or 0 for finding in self.find(run, expected))

    def find(self, run: Trace, expected: Expected) -> Iterator[Finding]:
        if (table := word_table(run)) is None:
            return
        if table.unrelated:
            whole = range(len(table.heard))
            yield located(
                run,
                self.kind,
                f"the text is not of this recording: it reads {quoted(run.text)}, and the audio "
                f"says {quoted(table.quote(whole))}.",
                characters=(0, len(run.text)),
                seconds=table.seconds(whole),
                details={"text": run.text, "whole": True},
            )
            return
        found = [_unsaid(run, table, each) for each in table.stretches if each.reason in _WHY]
        found += _wordless(run, table)
        yield from sorted(found, key=lambda finding: finding.character or 0)


def _unsaid(run: Trace, table: WordTable, stretch: Stretch) -> Finding:
    first, last = table.characters(stretch.written)
    text, owed = run.text[first:last], table.owed(stretch.written)
    words = table.written[stretch.written.start : stretch.written.stop]
    what = f"{quoted(text, 120)} ({counted(words)}) was not said: {_WHY[stretch.reason]}."
    if owed is not None and owed < thresholds.OWED_LITTLE:
        what += " The model finds these words about as likely with no audio at all."
    return located(
        run,
        Invented.kind,
        what,
        characters=(first, last),
        seconds=stretch.seconds,
        details={"text": text, "dependence": owed and round(owed, 2)},
    )


def _wordless(run: Trace, table: WordTable) -> Iterator[Finding]:
    """Segments of nothing but punctuation. A note or a bracket is a subtitler's own mark."""
    for index, segment in enumerate(run.segments):
        if segment.start is None or segment.end is None or not _MARKS.fullmatch(segment.text):
            continue
        if table.is_silent(segment.start, segment.end):
            what = f"{quoted(segment.text)} has no words, and stands where nobody speaks."
            details = {"text": segment.text.strip(), "dependence": None}
            yield located(run, Invented.kind, what, segments=(index, index), details=details)


@register
class NoSpeech(Symptom):
    kind = "no-speech"
    rank = 30
    state = "writes text where nobody speaks"
    noun = "the text over silence"
    unspoken = reads_support = True
    mark = Mark.UNSPOKEN
    remedies = SILENCERS

    def find(self, run: Trace, expected: Expected) -> Iterator[Finding]:
        for index, window, attempt in run.kept():
            own = [n for n, segment in enumerate(run.segments) if segment.window == index]
            text, doubt = "".join(run.segments[n].text for n in own), attempt.no_speech_prob
            if not text.strip():
                continue
            # Whisper's own probability is high on crosstalk, and near zero on turbo.
            if table := word_table(run):
                characters = characters_of_segments(run, own[0], own[-1])
                silent, reason = _is_silent(table, characters, window.start, window.end), _NOBODY
            elif window.speech is not None:
                silent = window.speech < _SHORTEST_SPEECH and not _is_confident(
                    text, attempt.avg_logprob
                )
                reason = _DETECTOR
            else:
                silent = (doubt or 0) > _SURE and not _is_confident(text, attempt.avg_logprob)
                reason = _MODEL
            if silent:
                yield located(
                    run,
                    self.kind,
                    _message(text, reason, doubt),
                    segments=(own[0], own[-1]),
                    seconds=(window.start, window.end),
                    step=0,
                    details={"no_speech_prob": doubt, "speech_seconds": window.speech},
                )
        if not run.windows:
            yield from self._in_transcript(run)

    def mend(self, run: Trace, finding: Finding) -> Mend | None:
        return Mend.taking_out(finding)

    def _in_transcript(self, run: Trace) -> Iterator[Finding]:
        if table := word_table(run):
            whole = 0, len(run.text)
            if table.written and _is_silent(table, whole, *table.span):
                what = _message(run.text, _NOBODY, None)
                yield located(run, self.kind, what, characters=whole, seconds=table.span)
            return
        for index, segment in enumerate(run.segments):
            if (doubt := segment.no_speech_prob or 0) <= _SURE:
                continue
            if _is_confident(segment.text, segment.avg_logprob):
                continue
            words = words_of(segment.text)
            sparse = size(words) < (segment.end or 0) - (segment.start or 0)
            if words and (sparse or doubt > _CERTAIN):
                what, details = _message(segment.text, _MODEL, doubt), {"no_speech_prob": doubt}
                yield located(run, self.kind, what, segments=(index, index), details=details)


def _is_silent(table: WordTable, characters: tuple[int, int], start: float, end: float) -> bool:
    """No witness finds speech, and the text's own words do not depend on the audio either."""
    written = table.written_between(*characters)
    has_some_voice = table.spoken(start, end) >= thresholds.UNTOLD_VOICE
    least = thresholds.OWED_LITTLE if has_some_voice else thresholds.OWED
    depends = (table.owed(written) or 0.0) >= least
    if depends and table.amount(written) >= thresholds.FEW_WORDS:
        return False
    return table.is_silent(start, end)


def _is_confident(text: str, avg_logprob: float | None) -> bool:
    """With no audio to ask, a confident line outweighs a detector, as in Whisper's own gate.

    A word or two do not, and nor does a loop: over silence the model is sure of those as well.
    """
    is_a_line = size(words_of(text)) >= thresholds.FEW_WORDS and not find_repeats(text)
    return is_a_line and avg_logprob is not None and avg_logprob > thresholds.SURE


def _message(text: str, reason: str, doubt: float | None) -> str:
    odds = "" if doubt is None else f" (no-speech probability {doubt:.2f})"
    return f"{quoted(text)} was written where {reason}{odds}."
