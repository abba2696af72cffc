from dataclasses import replace

import numpy as np
import pytest
from matplotlib.figure import Figure

import workbench as wb
from tests.material import emulated, transcript
from workbench.analysis.findings import clock
from workbench.audio import Audio, flac_bytes, read_audio
from workbench.decoding.voice import Track
from workbench.traces import recording_of
from workbench.views.timeline import Timeline
from workbench.views.widgets.stepper_data import excerpt


def test_the_timeline_has_every_window_attempt_segment_and_finding(long_run):
    findings = wb.inspect(long_run)
    line = Timeline.of(long_run, findings)
    assert [(b.start, b.end) for b in line.windows] == [(w.start, w.end) for w in long_run.windows]
    assert line.windows[0].fates[0] == "discarded" and line.windows[1].fates == ("kept",)
    assert len(line.segments) == len(long_run.segments) and len(line.findings) == len(findings)
    ax = Figure().subplots()
    _, kept, discarded, segments, *_ = wb.plots.timeline(long_run, ax=ax)
    assert len(kept.get_paths()) == 3
    assert len(discarded.get_paths()) == len(long_run.windows[0].attempts) - 1
    assert segments.get_paths()[-1].vertices[:, 0].min() == long_run.segments[-1].start
    assert [text.get_text() for text in ax.texts] == ["0", "1", "2"]
    assert "3 windows, 1 retried" in ax.get_title("left") and ax.get_title("right") == "emulated"


def test_without_the_audio_the_mel_gives_the_same_shape_and_says_so(long_run):
    heard, saved = Timeline.of(long_run, []), Timeline.of(replace(long_run, recording=None), [])
    assert (heard.source, saved.source) == ("waveform", "mel energy")
    known = ~np.isnan(saved.levels)
    assert known.mean() > 0.99
    assert np.corrcoef(heard.levels[known], saved.levels[known])[0, 1] > 0.85


def test_audio_that_no_window_covers_is_missing_and_not_silent(long_run):
    first = replace(long_run, recording=None, windows=long_run.windows[:1], segments=())
    line = Timeline.of(first, [])
    assert np.isnan(line.levels[-100:]).all() and "nan" not in line.outline


def test_a_transcript_without_times_has_no_timeline():
    with pytest.raises(wb.InputError, match="no times"):
        wb.plots.timeline(transcript("words"))
    assert [clock(seconds) for seconds in (0, 59.6, 3725)] == ["0:00", "1:00", "1:02:05"]


def test_a_token_is_heard_where_it_lies_although_silence_was_cut_out():
    speech = read_audio(wb.bundled("real-repeats")).samples
    audio = Audio(np.concatenate([np.zeros(16000 * 5, np.float32), speech]))
    run = emulated(audio, vad_filter=True, max_new_tokens=2)
    start = run.windows[0].start
    assert start > 4
    track = Track(audio, run.settings)
    at = track.spans[0][0] + round(0.7 * 16000)
    heard = excerpt(track, run.windows[0], 1.0)
    assert len(heard) == 12800
    alike = (np.corrcoef(heard, audio.samples[i : i + 12800])[0, 1] for i in range(at, at + 81))
    assert max(alike) > 0.95  # it is levelled


def test_a_recording_is_found_again_only_if_it_is_the_same(clean, tmp_path):
    saved = replace(clean, recording=None)
    assert recording_of(saved).sha256 == clean.audio.sha256
    moved = replace(saved, audio=replace(saved.audio, path=str(wb.bundled("noise"))))
    assert recording_of(moved) is None
    with pytest.raises(wb.InputError, match="not the audio that was traced"):
        recording_of(saved, wb.bundled("noise"))
    (tmp_path / "copy.flac").write_bytes(flac_bytes(clean.recording.samples))
    assert read_audio(tmp_path / "copy.flac").sha256 == clean.audio.sha256
