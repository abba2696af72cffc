import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

import workbench as wb
from tests.material import emulated, transcript
from workbench.audio import read_audio

pytestmark = pytest.mark.filterwarnings("ignore:.*channels cancel")


@pytest.fixture(scope="module")
def speech():
    return read_audio(wb.bundled("one-talker")).samples[:68000]


@pytest.fixture
def inverted(speech, tmp_path):
    soundfile.write(tmp_path / "inverted.flac", np.stack([speech, -speech], 1), 16000)
    return tmp_path / "inverted.flac"


@given(st.floats(-1.2, 1.2), st.sampled_from([16000, 44100]))
def test_one_channel_is_kept_only_where_they_cancel(gain, rate):
    left = np.sin(np.arange(2000) / 9).astype(np.float32) / 2
    audio = read_audio((np.stack([left, gain * left]), rate))
    assert (audio.one_channel is not None) == bool(audio.notes)
    if audio.one_channel:
        assert gain < 0
        assert np.array_equal(audio.one_channel.samples, read_audio((left, rate)).samples)


def test_a_saved_run_says_that_the_channels_cancel_and_nothing_else(inverted, tmp_path):
    run = emulated(inverted, max_new_tokens=8)
    (found,) = wb.inspect(run.save(tmp_path / "run.trace"))
    assert (found.kind, found.harms_text, found.until) == ("channels-cancel", True, 4.25)


def test_a_transcript_is_held_against_one_channel(inverted):
    def harms(text):
        found = wb.inspect(transcript(text), audio=inverted, model="tiny")
        return [(finding.kind, finding.harms_text) for finding in found]

    said = "The ferry leaves the harbour at seven, and it never waits for anyone."
    assert harms(said) == [("channels-cancel", False)]
    assert harms("") == harms("you") == [("channels-cancel", True)]


def test_the_fix_takes_one_channel_and_its_code_does_too(inverted, speech, monkeypatch, tmp_path):
    why = wb.diagnose(inverted, model="tiny", backend="trtllm", device="cpu", max_new_tokens=24)
    (fix,) = why.fixes
    assert (why.verdict, why.symptom) == ("audio", "channels-cancel")
    assert "never waits for anyone" in fix.text and fix.whole.after < fix.whole.before
    monkeypatch.chdir(tmp_path)
    names = {"audio_path": str(inverted)}
    exec(fix.snippet, names)
    assert np.allclose(read_audio(names["audio_path"]).samples, speech, atol=1e-4)
