"""Real subtitles and runs with known faults, and true texts that were once accused."""

import pytest

import workbench as wb
from tests.material import emulated, shared, transcript
from workbench import progress
from workbench.audio import read_audio
from workbench.decoding.model import Whisper
from workbench.traces import as_trace


def judged(text, audio):
    return wb.inspect(shared(text), audio=shared(audio), model="tiny", device="cpu")


def only_finding(text, audio):
    (found,) = judged(f"cases/judging/{text}", f"cases/judging/{audio}")
    return found


def test_stretched_times_are_one_finding_with_their_scale():
    found = only_finding("drift_a.srt", "drift_a.flac")
    assert (found.kind, found.segment, found.last_segment) == ("timestamps-drift", 0, 3)
    assert found.details["scale"] == pytest.approx(1.45, abs=0.1)
    true = judged("cases/judging/drift_a.true.srt", "cases/judging/drift_a.flac")
    assert [each for each in true if each.harms_text] == []


@pytest.mark.parametrize(
    ("text", "audio", "shape", "by"),
    [
        ("late12s.srt", "jfk-pause.flac", "offset", 12),
        ("early_a.srt", "early_a.flac", "early", -15.3),
    ],
)
def test_a_late_text_and_an_early_cue_get_their_size(text, audio, shape, by):
    found = only_finding(text, audio)
    assert (found.kind, found.details["shape"]) == ("timestamps-drift", shape)
    assert found.details["offset"] == pytest.approx(by, abs=0.5)


@pytest.mark.parametrize(
    ("text", "kind", "seconds"),
    [("thankyou.srt", "invented", 14), ("twice.srt", "words-doubled", 12)],
)
def test_a_short_cue_over_silence_is_found(text, kind, seconds):
    found = only_finding(text, "jfk-pause.flac")
    assert (found.kind, found.segment, found.seconds) == (kind, 2, seconds)


@pytest.mark.parametrize(
    ("text", "audio"),
    [
        ("natural/en_ami_EN2001a.srt", "natural/en_ami_EN2001a.opus"),
        ("cases/judging/song_a.true.srt", "cases/judging/song_a.flac"),
    ],
)
def test_peoples_subtitles_of_crosstalk_and_of_a_song_are_not_accused(text, audio):
    assert [found for found in judged(text, audio) if found.harms_text] == []


def test_words_that_an_unsure_listener_passes_over_are_not_called_invented():
    """In this interview of 1949, base does not hear "how old they are"."""
    text, audio = (shared(f"natural/en_loc_fountain_hughes.{end}") for end in ("txt", "opus"))
    found = wb.inspect(text, audio=audio, model="base", device="cpu")
    assert [each for each in found if each.harms_text] == []
    assert any("how old they are" in each.details["text"] for each in found)


def test_a_prompt_that_the_audio_says_is_no_echo():
    clip = shared("cases/judging/chunk-speech.flac")
    said = emulated(clip).text
    run = emulated(clip, initial_prompt=said, listen=True)
    assert run.text.split() == said.split() and wb.inspect(run) == []


def test_the_progress_bar_moves_until_the_model_is_done(monkeypatch):
    fractions, at_work, decode = [0.0], [], Whisper.decode

    def watched(*given):
        at_work.append(fractions[-1])
        return decode(*given)

    monkeypatch.setattr(Whisper, "decode", watched)
    quieter = read_audio(shared("cases/judging/jfk-pause.flac")).samples / 2  # not cached
    text = as_trace(shared("cases/judging/thankyou.srt")).text
    with progress.listening(lambda _, fraction: fractions.append(fraction or 0.0)):
        wb.inspect(transcript(text), audio=quieter, model="tiny", device="cpu")
    assert fractions == sorted(fractions) and fractions[-1] == pytest.approx(1)
    assert 0.5 < at_work[-1] < 0.99
