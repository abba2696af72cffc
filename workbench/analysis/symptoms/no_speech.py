"""`no-speech`: text written over silence or noise."""

from collections.abc import Iterator

from workbench.analysis.symptoms.base import (
    SILENCERS,
    Expected,
    Finding,
    Symptom,
    in_window,
    register,
)
from workbench.text.scripts import quoted
from workbench.traces import Trace

_SHORTEST_SPEECH = 0.1  # seconds
_SURE = 0.6  # Whisper's usual no_speech_threshold


@register
class NoSpeech(Symptom):
    kind = "no-speech"
    rank = 30
    state = "writes text where nobody speaks"
    unspoken = True
    remedies = SILENCERS

    def find(self, run: Trace, expected: Expected) -> Iterator[Finding]:
        for index, window, attempt in run.kept():
            text = "".join(s.text for s in run.segments if s.window == index).strip()
            doubt = attempt.no_speech_prob
            # Whisper's own probability is high on crosstalk too, so the detector decides if it ran.
            if window.speech is not None:
                silent, reason = (
                    window.speech < _SHORTEST_SPEECH,
                    "a voice detector hears no speech",
                )
            else:
                silent, reason = (doubt or 0) > _SURE, "the model itself expects no speech"
            if text and silent:
                odds = "" if doubt is None else f" (no-speech probability {doubt:.2f})"
                yield Finding(
                    "no-speech",
                    f"{quoted(text)} was written{in_window(index, len(run.windows))} "
                    f"where {reason}{odds}.",
                    window=index,
                    attempt=window.kept,
                    step=0,
                    seconds=window.start,
                    details={"no_speech_prob": doubt, "speech_seconds": window.speech},
                )
