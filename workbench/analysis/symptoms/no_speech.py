"""`no-speech`: text written over silence or noise."""

from __future__ import annotations

from collections.abc import Iterator

from workbench.analysis.positions import segment_starts
from workbench.analysis.symptoms.base import (
    SILENCERS,
    Expected,
    Finding,
    Symptom,
    in_window,
    register,
)
from workbench.text.scripts import quoted
from workbench.text.words import size, spoken_words, words_of
from workbench.traces import Trace
from workbench.traces.hearing import Hearing

_SHORTEST_SPEECH = 0.1  # seconds
_SURE = 0.6  # Whisper's usual no_speech_threshold
_DETECTOR = "a voice detector hears no speech"
_MODEL = "the model itself expects no speech"


@register
class NoSpeech(Symptom):
    kind = "no-speech"
    rank = 30
    state = "writes text where nobody speaks"
    noun = "the text over silence"
    unspoken = True
    remedies = SILENCERS

    def find(self, run: Trace, expected: Expected) -> Iterator[Finding]:
        starts = segment_starts(run)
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
                details = {"no_speech_prob": doubt, "speech_seconds": window.speech}
                details |= {"end": window.end, "length": len(text)}
                message = _message(text, in_window(index, len(run.windows)), reason, doubt)
                character = max(0, starts[own[0]])
                yield Finding(
                    self.kind, message, character, index, window.kept, 0, window.start, details
                )
        if not run.windows:
            yield from self._in_transcript(run, starts)

    def _in_transcript(self, run: Trace, starts: list[int]) -> Iterator[Finding]:
        if run.hearing:
            seconds = run.audio.seconds if run.audio else 0.0
            if spoken_words(run.text) and _is_silent(run.hearing, 0, seconds):
                details = {"end": seconds, "length": len(run.text)}
                yield Finding(
                    self.kind,
                    _message(run.text, "", _DETECTOR, None),
                    0,
                    seconds=0.0,
                    details=details,
                )
            return
        for start, segment in zip(starts, run.segments, strict=False):
            doubt, words = segment.no_speech_prob or 0, words_of(segment.text)
            sparse = size(words) < (segment.end or 0) - (segment.start or 0)
            if words and doubt > (_SURE if sparse else 0.9):
                details = {
                    "end": segment.end or 0,
                    "length": len(segment.text),
                    "no_speech_prob": doubt,
                }
                message = _message(segment.text, "", _MODEL, doubt)
                yield Finding(
                    self.kind, message, max(0, start), seconds=segment.start, details=details
                )


def _is_silent(hearing: Hearing, start: float, end: float) -> bool:
    """Music can pass for a moment of voice, in which the model then makes out no words."""
    voiced = hearing.voiced(start, end)
    clear = (passage for passage in hearing.passages if passage.clear)
    said = any(start <= word[0] <= end for passage in clear for word in passage.words)
    return voiced < 2 * _SHORTEST_SPEECH or (not said and voiced < (end - start) / 6)


def _message(text: str, where: str, reason: str, doubt: float | None) -> str:
    odds = "" if doubt is None else f" (no-speech probability {doubt:.2f})"
    return f"{quoted(text)} was written{where} where {reason}{odds}."
