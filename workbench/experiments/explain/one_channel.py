"""Where the channels cancel, no setting can help. The fix is to take one, and that is run."""

from __future__ import annotations

from dataclasses import replace

from workbench.analysis.symptoms import Expected, findings_of
from workbench.analysis.symptoms.word_errors import WordErrors
from workbench.audio import Audio
from workbench.backends.base import Route
from workbench.backends.setup import Setup
from workbench.backends.trace import run_setup
from workbench.experiments.explain.judging import Yardstick
from workbench.experiments.explain.result import Explanation, Fix
from workbench.experiments.explain.trials import Excerpt
from workbench.experiments.explain.whole import Baseline
from workbench.sentences import Sentence

SNIPPET = """\
# The fix: take the first channel, before the engine mixes them. Then transcribe as before.
import av
import numpy as np
import soundfile

with av.open(audio_path) as recording:
    planar = av.AudioResampler("fltp", rate=16000)
    frames = [*recording.decode(audio=0), None]
    first = [piece.to_ndarray()[0] for frame in frames for piece in planar.resample(frame)]
audio_path = "one-channel.wav"
soundfile.write(audio_path, np.concatenate(first), 16000)"""


def on_one_channel(why: Explanation, setup: Setup, audio: Audio, expected: Expected) -> Explanation:
    """`why`, concluded by running `setup` on the first channel of a recording that cancels."""
    assert audio.one_channel is not None
    run = run_setup(setup, audio.one_channel)
    yardstick = Yardstick.of(expected, why.bad.hearing, run.language)
    errors = yardstick.errors(run.text)
    harmful = (f.kind for f in findings_of(run, expected) if f.harms_text)
    baseline = Baseline(why.bad, Excerpt(audio), audio.seconds, Expected(expected.reference))
    whole = baseline.against(run, str(run.evidence)).whole if why.bad.hearing else None
    cures = len(run.text) > len(why.text)
    fix = Fix(
        name="one channel",
        settings={},
        outcome="cure" if cures else "fails",
        judgement=Sentence(
            "With one channel the speech is back." if cures else "It gives no more text."
        ),
        text=run.text,
        cures=None,
        route=str(Route.HOST),
        how=("Give the engine the first channel alone, in place of the mix.",),
        rebuild=None,
        cost=None,
        harm=None,
        harm_to_repeats=None,
        snippet=SNIPPET if cures else None,
        evidence=str(run.evidence),
        right=yardstick.right(run.text),
        error_rate=round(errors.rate or 0, 3) if errors else None,
        judged_against=yardstick.source if errors else None,
        remains=tuple(kind for kind in dict.fromkeys(harmful) if kind != WordErrors.kind),
        whole=whole,
    )
    summary: list[str] = [
        Sentence("The recording is the cause, and no setting: its channels cancel each other."),
        Sentence("Engines mix the channels to mono first, so the speech is gone before decoding."),
    ]
    fixes, rejected = ([fix], []) if cures else ([], [fix])
    return replace(why, verdict="audio", summary=summary, fixes=fixes, rejected=rejected)
