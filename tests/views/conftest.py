from dataclasses import replace

import numpy as np
import pytest

import workbench as wb
from tests.material import emulated, shared, transcript
from workbench.audio import read_audio
from workbench.backends.base import Change
from workbench.backends.setup import Setup
from workbench.experiments.explain.result import Count, Culprit, Fix
from workbench.sentences import Sentence
from workbench.settings.privacy import assignments


@pytest.fixture(scope="session")
def long_run():
    """Three windows. The first loops and is retried."""
    parts = [read_audio(wb.bundled(name)).samples for name in ("two-talkers", "one-talker")]
    ends = np.cumsum([0, *(len(part) / 16000 for part in parts)])
    return emulated(
        np.concatenate(parts),
        chunking="sequential",
        clip_timestamps=[0, ends[1], ends[1], ends[1] + 4, ends[1] + 4, ends[2]],
        temperature=[0, 0.4, 0.8],
        compression_ratio_threshold=2.4,
    )


@pytest.fixture(scope="session")
def beamed():
    return emulated(wb.bundled("two-talkers"), beam_size=4)


@pytest.fixture(scope="session")
def timed():
    """The looping clip with timestamps, which shift its words, and with beams."""
    rules = {"without_timestamps": False, "timestamp_rules": True}
    return emulated(wb.bundled("two-talkers"), beam_size=4, **rules)


@pytest.fixture(scope="session")
def skipping():
    return emulated(shared("cases/wrong/quiet-sentence.flac"), language="en", listen=True)


@pytest.fixture(scope="session")
def invented(clean):
    """What `inspect` finds in a right text with a sentence added to its end."""
    text = transcript(f"{clean.text} Thanks for watching, and please subscribe to my channel!")
    return wb.inspect(text, audio=wb.bundled("one-talker"), model="tiny", device="cpu")


@pytest.fixture(scope="session")
def guarded(looping):
    """An explanation to be shown. Its code is the backend's; its verdict and prices are made up."""
    setup, settings = Setup.of_trace(looping), {"repetition_penalty": 1.1}
    same = Change(setup.settings, setup.settings, setup.profile, setup.checkpoint.vocabulary)
    penalty = Fix(
        *(assignments(settings), settings, "cure", Sentence("The loop is gone."), "They rode on."),
        *(Count(4, 4), "argument", (), None, 1.0, 8.0, 30.8),
        setup.engine.snippet(replace(same, after=setup.settings.replace(**settings))),
        "emulated",
    )
    guard = replace(
        penalty, name=Sentence("the loop guard"), snippet=setup.engine.guard(same), on_retry=True
    )
    findings = wb.inspect(looping)
    return wb.Explanation(
        *(looping, None, "loop", "setting", ("repetition_penalty",)),
        summary=[Sentence("The loop depends on `repetition_penalty`.")],
        fixes=[replace(guard, harm=0.0, harm_to_repeats=0.0), penalty],
        caveats=[Sentence("What is said of {A} rests on emulation.")],
        culprits=(
            Culprit(
                "repetition_penalty",
                Sentence("1.0"),
                Sentence("1.1"),
                "Lowers tokens that were written.",
            ),
        ),
        findings=findings,
        finding=findings[0],
    )
