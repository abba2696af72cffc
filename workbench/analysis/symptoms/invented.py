"""Words that nobody said: over silence or noise, or among real speech."""

from __future__ import annotations

from collections.abc import Iterator

from workbench.analysis.agreement import LEAST, agreement
from workbench.analysis.findings import Finding, located
from workbench.analysis.symptoms.base import (
    NO_CONTEXT,
    NO_PROMPT,
    NO_TIMESTAMPS,
    SILENCERS,
    TIMESTAMPS,
    Expected,
    Mark,
    Symptom,
    register,
)
from workbench.text.quoting import quoted
from workbench.text.words import counted, size, spoken_words, words_of
from workbench.traces import Trace
from workbench.traces.hearing import Hearing

_SHORTEST_SPEECH = 0.1  # seconds
_SURE = 0.6  # Whisper's usual no_speech_threshold
_DETECTOR = "a voice detector hears no speech"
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

    def amount(self, run: Trace, expected: Expected) -> float:
        return sum(finding.length or 0 for finding in self.find(run, expected))

    def find(self, run: Trace, expected: Expected) -> Iterator[Finding]:
        if run.hearing is None:
            return
        found = agreement(run.text, run.hearing)
        if found.is_unrelated():
            whole = range(len(found.heard))
            message = f"the text is not of this recording: it reads {quoted(run.text)}, and the "
            message += f"audio says {quoted(found.quote(whole))}."
            yield located(
                run,
                self.kind,
                message,
                characters=(0, len(run.text)),
                seconds=found.seconds(whole),
                details={"text": run.text, "whole": True},
            )
            return
        for written, stretch, dependence in found.invented:
            start, end = found.seconds_of(written, stretch)
            there = [found.passages[j] for j in stretch.heard]
            # Where the model makes out little, only words beyond the amount of speech are sure.
            doubtful = not all(passage.clear for passage in there) or not found.can_judge
            if doubtful and (stretch.surplus > -2 * LEAST or not found.can_judge):
                continue
            first, last = found.characters(written)
            text, words = run.text[first:last], found.written[written.start : written.stop]
            message = f"{quoted(text, 120)} ({counted(words)}) is not in the audio: "
            message += "a second listening does not hear it"
            if dependence is not None:
                message += ", and the model finds it about as likely over silence"
                message += f" (the audio adds {dependence:+.1f} nats a token; to speech, about +4)"
            details = {
                "text": text,
                "dependence": dependence and round(dependence, 2),
            }
            yield located(
                run,
                self.kind,
                f"{message}.",
                characters=(first, last),
                seconds=(start, end),
                details=details,
            )


@register
class NoSpeech(Symptom):
    kind = "no-speech"
    rank = 30
    state = "writes text where nobody speaks"
    noun = "the text over silence"
    unspoken = True
    mark = Mark.UNSPOKEN
    remedies = SILENCERS

    def find(self, run: Trace, expected: Expected) -> Iterator[Finding]:
        for index, window, attempt in run.kept():
            own = [n for n, segment in enumerate(run.segments) if segment.window == index]
            text, doubt = "".join(run.segments[n].text for n in own), attempt.no_speech_prob
            # Whisper's own probability is high on crosstalk, and near zero on turbo.
            if run.hearing:
                silent, reason = _is_silent(run.hearing, window.start, window.end), _DETECTOR
            elif window.speech is not None:
                silent, reason = window.speech < _SHORTEST_SPEECH, _DETECTOR
            else:
                silent, reason = (doubt or 0) > _SURE, _MODEL
            if text.strip() and silent:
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

    def _in_transcript(self, run: Trace) -> Iterator[Finding]:
        if run.hearing:
            seconds = 0.0, run.audio.seconds if run.audio else 0.0
            if spoken_words(run.text) and _is_silent(run.hearing, *seconds):
                what = _message(run.text, _DETECTOR, None)
                yield located(run, self.kind, what, characters=(0, len(run.text)), seconds=seconds)
            return
        for index, segment in enumerate(run.segments):
            if (doubt := segment.no_speech_prob or 0) <= _SURE:
                continue
            words = words_of(segment.text)
            sparse = size(words) < (segment.end or 0) - (segment.start or 0)
            if words and (sparse or doubt > 0.9):
                what, details = _message(segment.text, _MODEL, doubt), {"no_speech_prob": doubt}
                yield located(run, self.kind, what, segments=(index, index), details=details)


def _is_silent(hearing: Hearing, start: float, end: float) -> bool:
    """Music can pass for a moment of voice, in which the model then makes out no words."""
    voiced = hearing.voiced(start, end)
    clear = (passage for passage in hearing.passages if passage.clear)
    said = any(start <= word[0] <= end for passage in clear for word in passage.words)
    return voiced < 2 * _SHORTEST_SPEECH or (not said and voiced < (end - start) / 6)


def _message(text: str, reason: str, doubt: float | None) -> str:
    odds = "" if doubt is None else f" (no-speech probability {doubt:.2f})"
    return f"{quoted(text)} was written where {reason}{odds}."
