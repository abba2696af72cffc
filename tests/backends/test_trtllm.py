import zlib

import numpy as np
import pytest

import workbench as wb
from tests.material import emulated, kinds, real, shared
from workbench.audio import RATE, read_audio
from workbench.mel import log_mel, pad_mel


def test_the_example_is_a_plain_argmax_that_says_it_is_emulated(looping):
    steps = looping.windows[0].attempt.steps
    assert looping.tokens == steps.before.ids[:, 0].tolist()
    assert (len(looping.tokens), steps.rules, looping.evidence) == (96, (), "emulated")
    assert "was not run" in looping.notes[0]


def test_each_profile_pads_prompts_and_caps_as_its_source_does():
    def window(profile):
        return emulated(wb.bundled("noise"), profile=profile, language="zh").windows[0]

    file, dataset, triton, pytorch = map(
        window, ("example-file", "example-dataset", "triton", "pytorch")
    )
    assert file.prompt == (50258, 50260, 50359, 50363)
    assert triton.prompt == (50258, 50260, 50360, 50364)
    assert not file.mel[:, 400:].any()
    assert (dataset.mel[:, 410:] == dataset.mel.min()).all()
    assert len(triton.attempt.tokens) <= 50
    assert pytorch.attempt.steps.rules == ("suppress_blank", "suppress_tokens")
    assert emulated(wb.bundled("noise"), padding="none", max_new_tokens=2).windows[0].mel.shape == (
        80,
        400,
    )


@pytest.mark.parametrize(("seconds", "padded"), [(4, 10), (10, 20), (29.9, 30)])
def test_nvidias_triton_client_pads_the_waveform_to_the_next_10_s(seconds, padded):
    audio = np.resize(read_audio(wb.bundled("one-talker")).samples, int(seconds * RATE))
    run = emulated(audio, profile="triton-client", vocabulary=None, max_new_tokens=1)
    expected = pad_mel(log_mel(np.pad(audio, (0, padded * RATE - len(audio))), 80))
    np.testing.assert_array_equal(run.windows[0].mel, expected.astype(np.float16))


def test_whisperlive_cuts_long_audio_where_the_triton_deployments_fail():
    audio = np.resize(read_audio(wb.bundled("one-talker")).samples, 31 * RATE)
    live = emulated(audio, profile="whisperlive", max_new_tokens=1)
    assert live.windows[0].end == 30 and "int8" not in str(live.notes)
    for profile, seconds in (("sherpa", 31), ("triton-client", 30)):
        with pytest.raises(wb.InputError, match="fails on audio"):
            emulated(audio[: seconds * RATE], profile=profile)
    assert emulated(audio[:RATE], profile="sherpa", max_new_tokens=1).language == "ko"


@pytest.mark.usefixtures("tiny_en")
def test_the_leaderboards_two_faults_show_on_real_tiny_en():
    run = {"model": "tiny.en", "profile": "example-dataset"}
    clip = shared("audio/en/librispeech_1221-135766-0002.wav")
    with pytest.warns(match="vocabulary-mismatch|english-only-prompt"):
        wrong, own = (emulated(clip, **run, vocabulary=name) for name in ("large-v3", None))
    assert "Hester" not in wrong.text + own.text
    assert "Hester" in emulated(clip, **run, always_task_tokens=False).text


def test_audio_over_30_s_is_cut_by_the_example_and_refused_by_the_others():
    long = np.resize(read_audio(wb.bundled("one-talker")).samples, 33 * RATE)
    assert "takes only the first 30 s" in str(wb.inspect(emulated(long)))
    with pytest.raises(wb.InputError, match="fails on audio over 30 s"):
        emulated(long, profile="pytorch")
    run = emulated(long, chunking="sequential")
    assert [window.start for window in run.windows] == [0, 30]
    assert any("chunking takes code of your own" in note for note in run.notes)


@pytest.mark.parametrize(("samples", "windows"), [(100, 0), (800, 1), (30 * RATE, 1)])
def test_the_shortest_clips_and_one_of_exactly_30_s_have_the_engines_windows(samples, windows):
    audio = np.resize(read_audio(wb.bundled("one-talker")).samples, samples)
    runs = [
        emulated(audio, padding=padding, max_new_tokens=4)
        for padding in ("mel", "waveform", "none")
    ]
    runs.append(real(audio, beam_size=1, temperature=0, without_timestamps=True, max_new_tokens=4))
    assert [len(run.windows) for run in runs] == [windows] * 4
    assert all("Only the first" not in str(wb.inspect(run)) for run in runs)


def test_the_engines_own_name_for_a_setting_leads_to_ours():
    with pytest.raises(wb.InputError, match="Did you mean 'beam_size'"):
        emulated(wb.bundled("noise"), num_beams=2)


@pytest.mark.parametrize(
    ("clip", "unit", "count", "ratio"),
    [
        ("zh-tail", "政", 50, 2.05),
        ("zh-stubborn", "變", 53, 2.13),
        ("zh-early", "万", 83, 6.09),
        ("zh-spaced", "水", 41, 4.20),
        ("zh-bracket", "教授", None, 8.84),
        ("en-tail", "the last day", 11, 2.37),
        ("en-phrase", "the eastern region", 19, 5.22),
    ],
)
def test_the_known_loops_come_out_as_real_ctranslate2_gave_them(clip, unit, count, ratio):
    run = emulated(shared(f"cases/loops/{clip}.flac"), language=clip[:2])
    loop = wb.inspect(run)[0]
    assert loop.kind == "loop" and unit in loop.details["unit"].lower()
    assert count is None or abs(loop.details["count"] - count) <= 1
    text = run.segments[0].text.encode()  # the known ratios are of text with its leading space
    assert len(text) / len(zlib.compress(text)) == pytest.approx(ratio, abs=0.006)


def test_a_clip_that_reaches_the_cap_without_a_loop_is_only_truncated():
    assert kinds(emulated(shared("cases/loops/zh-cut.flac"), language="zh")) == ["truncated"]
