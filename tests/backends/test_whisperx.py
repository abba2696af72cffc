"""WhisperX is not installed. Its call of CTranslate2 is repeated, and the emulation held to it."""

import json
import sys
import types

import ctranslate2
import numpy as np
import pytest
import whisper
from hypothesis import given
from hypothesis import strategies as st

import workbench as wb
from workbench.audio import RATE, read_audio
from workbench.backends import BACKENDS
from workbench.backends.base import Change
from workbench.backends.faster_whisper.dialect import bridged
from workbench.backends.faster_whisper.loading import whisper_model
from workbench.checkpoints import open_checkpoint

RUN = {"backend": "faster-whisper", "profile": "whisperx", "model": "tiny", "device": "cpu"}
RUN |= {"language": "en", "listen": False}


@pytest.fixture(scope="module")
def paused():
    """A sentence, 2 s of silence, and a few more words."""
    samples = read_audio(wb.bundled("one-talker")).samples
    return np.insert(samples[: 4 * RATE], int(2.6 * RATE), np.zeros(2 * RATE))


def test_a_chunk_keeps_its_pauses_and_is_decoded_once_on_a_padded_waveform(paused):
    run = wb.trace(paused, temperature=[0, 0.5], log_prob_threshold=0, **RUN)
    (window,) = run.windows
    assert (run.evidence, len(window.attempts)) == ("emulated", 1) and window.seconds > 5
    assert "pyannote" in run.notes[-1] and "turns log_prob_threshold=0.0 into null" in run.notes[1]
    chunk = paused[round(window.start * RATE) : round(window.end * RATE)]
    mel = whisper.log_mel_spectrogram(chunk, padding=30 * RATE - len(chunk)).numpy()
    engine = whisper_model(open_checkpoint("tiny"), "cpu").model
    (result,) = engine.generate(ctranslate2.StorageView.from_array(mel[None]), [window.prompt])
    assert run.tokens == result.sequences_ids[0]


def test_speech_that_outlasts_a_chunk_is_cut_by_the_detector_and_leaves_no_sliver():
    options = RUN | {"chunk_length": 5, "beam_size": 1, "replay": False}
    lengths = [window.seconds for window in wb.trace(wb.bundled("one-talker"), **options).windows]
    assert len(lengths) > 1 and all(1 < seconds <= 5 for seconds in lengths)


def test_the_cuts_are_taken_from_its_aligned_output(paused, tmp_path):
    said = [(0.1, 1.2, " The ferry leaves"), (1.2, 2.6, " the harbor at 7."), (4.6, 6, " And it")]
    segments = [dict(zip(("start", "end", "text"), each, strict=True)) for each in said]
    (tmp_path / "a.json").write_text(json.dumps({"segments": segments}))
    run = wb.replay(paused, tmp_path / "a.json", chunk_length=3, **RUN)
    assert [(window.start, window.end) for window in run.windows] == [(0.1, 2.6), (4.6, 6)]
    assert [segment.text for segment in run.segments][1:] == [" And it"]


@given(st.lists(st.integers(0, 200), unique=True).map(sorted), st.integers(1, 60))
def test_chunks_that_are_joined_again_stay_as_they_are(edges, longest):
    spans = list(zip(edges[::2], edges[1::2], strict=False))
    chunks = bridged(spans, longest)
    assert bridged(chunks, longest) == chunks
    assert all(end - start <= longest or (start, end) in spans for start, end in chunks)
    assert all(any(a <= start and end <= b for a, b in chunks) for start, end in spans)


def test_check_names_the_options_that_it_ignores():
    (found,) = wb.check("base", backend="faster-whisper", profile="whisperx", temperature=[0, 1])
    assert found.kind == "option-ignored" and "ignores temperature" in found.message
    assert not wb.check("base", backend="faster-whisper", profile="whisperx", temperature=0)


def test_a_fix_is_in_its_own_options(monkeypatch):
    seen, engine = {}, BACKENDS["faster-whisper"]

    def note(*_, **options):
        seen.update(options)
        return types.SimpleNamespace(transcribe=note)

    monkeypatch.setitem(sys.modules, "whisperx", types.SimpleNamespace(load_model=note))
    asr = {"repetition_penalty": 1.2, "hotwords": "a'\"\n"}
    after = engine.resolve(asr | {"language": "zh", "chunk_length": 10}, "whisperx")
    change = Change(
        engine.resolve({}, "whisperx"), after, "whisperx", open_checkpoint("tiny").vocabulary
    )
    exec(engine.snippet(change), dict.fromkeys(("model_name", "device", "audio")))
    assert seen == {"asr_options": asr, "language": "zh", "chunk_size": 10}
