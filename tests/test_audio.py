import io
import re

import av
import numpy as np
import pytest
import soundfile

import workbench as wb
from tests.material import manifest, shared
from workbench.audio import RATE, read_audio, wav_bytes


def tone(rate, seconds=1.0):
    return 0.5 * np.sin(2 * np.pi * 440 * np.arange(int(rate * seconds)) / rate)


def test_every_container_gives_the_samples_that_faster_whisper_reads():
    from faster_whisper import decode_audio

    rows = [row for row in manifest() if row["path"].startswith("formats/")]
    assert len(rows) == 10
    for row in rows:
        file = shared(f"audio/{row['path']}")
        np.testing.assert_array_equal(read_audio(file).samples, decode_audio(str(file)), str(file))


@pytest.mark.parametrize(
    "source",
    [
        tone(RATE),
        (tone(44100), 44100),
        (np.stack([tone(8000)] * 2), 8000),
        (np.stack([tone(48000)] * 2, axis=1), 48000),
        ((tone(RATE) * 2**15).astype(np.int16), RATE),
        ((tone(RATE) * 2**31).astype(np.int32), RATE),
        ((tone(RATE) * 128 + 128.5).astype(np.uint8), RATE),
    ],
)
def test_arrays_of_any_rate_layout_and_type_give_the_same_sound(source):
    samples = read_audio(source).samples
    assert samples.dtype == np.float32
    np.testing.assert_allclose(samples[200:-200], tone(RATE)[200:-200], atol=0.01)


@pytest.mark.parametrize(
    ("source", "words"),
    [
        (np.array([0.0, np.nan]), "1 samples that are NaN"),
        (np.zeros(0), "no samples"),
        (np.zeros((2, 2, 2)), "one or two axes"),
        (np.arange(10), "full scale of int64"),
        ((RATE, np.zeros(10)), r"\(samples, rate\)"),
        ((np.zeros(1000 * 3600 * 13, np.uint8), 1000), "13.0 hours"),
        (None, "must be a path"),
    ],
)
def test_a_bad_array_is_refused_with_its_fault(source, words):
    with pytest.raises(wb.InputError, match=words):
        read_audio(source)


def test_a_bad_file_is_refused_with_its_fault(tmp_path):
    (tmp_path / "empty.wav").touch()
    (tmp_path / "text.wav").write_text("not audio")
    soundfile.write(tmp_path / "silent.wav", np.zeros(0), RATE)
    faults = {"missing.wav": "does not exist", "empty.wav": "is empty", "text.wav": "not audio"}
    for name, words in (faults | {"silent.wav": "no audio samples", ".": "is a folder"}).items():
        with pytest.raises(wb.InputError, match=words):
            read_audio(tmp_path / name)


def test_a_path_may_hold_any_character(tmp_path):
    file = tmp_path / "录音: <a> %d é.wav"
    soundfile.write(file, tone(RATE), RATE)
    assert read_audio(file).seconds == 1


def test_floats_on_a_16_bit_scale_draw_a_warning():
    with pytest.warns(UserWarning, match="divide by 32768"):
        read_audio(tone(RATE) * 32768)


@pytest.mark.parametrize("scale", [1, 0.3])
def test_a_written_wav_holds_exactly_the_samples(scale):
    samples = np.arange(-32768, 32768, dtype=np.float32) / 32768 * scale
    with av.open(io.BytesIO(wav_bytes(samples))) as container:
        read = np.concatenate([frame.to_ndarray()[0] for frame in container.decode(audio=0)])
    assert np.array_equal(read / 32768 if scale == 1 else read, samples)


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_file_of_floats_that_are_no_numbers_is_refused_like_such_an_array(value, tmp_path):
    samples = np.full(32000, 0.1, np.float32)
    soundfile.write(tmp_path / "a.wav", samples, 16000, subtype="FLOAT")
    assert read_audio(tmp_path / "a.wav").seconds == 2
    samples[24000] = value
    soundfile.write(tmp_path / "a.wav", samples, 16000, subtype="FLOAT")
    with pytest.raises(wb.InputError, match=r"NaN or infinite samples, from about 1\.\d s"):
        read_audio(tmp_path / "a.wav")


def test_a_file_in_an_unknown_codec_is_refused_with_that_reason(tmp_path):
    wav = bytearray(wav_bytes(tone(RATE)))
    wav[20:22] = b"\x34\x12"  # the format tag
    (tmp_path / "a.wav").write_bytes(wav)
    with pytest.raises(wb.InputError, match="its codec is unknown"):
        read_audio(tmp_path / "a.wav")


def encoded(file, *tracks, codec="flac", layout="mono", default=None):
    with av.open(str(file), "w") as container:
        streams = [container.add_stream(codec, RATE, layout=layout) for _ in tracks]
        for index, stream in enumerate(streams):
            stream.disposition = int(index == default)
        for stream, samples in zip(streams, tracks, strict=True):
            frame = av.AudioFrame.from_ndarray(samples.astype(np.float32)[None], "flt", layout)
            frame.sample_rate, frame.pts = RATE, 0
            container.mux([*stream.encode(frame), *stream.encode(None)])
    return file


def test_the_default_track_is_taken_and_the_others_are_mentioned(tmp_path):
    file = encoded(tmp_path / "a.mkv", np.zeros(RATE), tone(RATE, 2), np.zeros(RATE), default=1)
    with pytest.warns(UserWarning, match="3 audio tracks. Track 2 was taken") as warned:
        np.testing.assert_allclose(read_audio(file).samples, tone(RATE, 2), atol=1e-3)
    assert len(warned) == 1


def test_channels_that_cancel_draw_a_warning(tmp_path):
    pair = np.stack([tone(RATE), -0.9 * tone(RATE)], axis=1)
    soundfile.write(tmp_path / "a.wav", pair, RATE)
    planar = encoded(tmp_path / "a.m4a", pair.ravel(), codec="aac", layout="stereo")
    for source in (tmp_path / "a.wav", planar, pair, pair.T):
        with pytest.warns(UserWarning, match="channels cancel"):
            read_audio(source)


@pytest.mark.filterwarnings("error")
def test_ordinary_files_draw_no_warning(tmp_path):
    noise = np.random.default_rng(0).normal(0, 0.1, (3 * RATE, 8))
    noise[: 2 * RATE] = 0  # a variable bit rate that begins low
    soundfile.write(tmp_path / "eight.wav", noise, RATE, "PCM_24")
    soundfile.write(tmp_path / "one-sided.flac", noise[:, :2] * [1, 0], RATE)
    soundfile.write(tmp_path / "zeros.wav", 0 * noise[:, :2], RATE, "FLOAT")
    soundfile.write(tmp_path / "vbr.mp3", noise[:, 0], RATE)
    encoded(tmp_path / "surround.m4a", noise.ravel(), codec="aac", layout="7.1")
    encoded(tmp_path / "headless.aac", noise[:, 0], codec="aac")
    wav = wav_bytes(noise[:, 0].clip(-1, 1))
    (tmp_path / "tagged.wav").write_bytes(
        wav + b"id3 " + (10**5).to_bytes(4, "little") + bytes(10**5)
    )
    at = wav.index(b"data") + 4
    (tmp_path / "piped.wav").write_bytes(wav[:at] + b"\xff" * 4 + wav[at + 4 :])
    assert [round(read_audio(file).seconds) for file in tmp_path.iterdir()] == [3] * 8


@pytest.mark.parametrize("name", ["a.wav", "a.flac", "a.mp3", "a.mka"])
def test_a_file_that_is_cut_short_draws_a_warning(tmp_path, name):
    noise, file = np.random.default_rng(0).normal(0, 0.1, 8 * RATE), tmp_path / name
    encoded(file, noise) if name == "a.mka" else soundfile.write(file, noise, RATE)
    file.write_bytes(file.read_bytes()[: file.stat().st_size // 2])
    with pytest.warns(UserWarning) as warned:
        read_audio(file)
    assert re.search(r"declares 8\.\d s, and the file holds [34]\.\d s", str(warned[0].message))


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.wmv", "a.avi"])
def test_a_video_whose_sound_starts_late_is_not_called_cut_short(tmp_path, name):
    with av.open(str(file := tmp_path / name), "w") as container:
        video = container.add_stream("mpeg4", 25, width=32, height=32)
        sound = container.add_stream("aac" if name == "a.mp4" else "mp2", RATE, layout="mono")
        for index in range(25 * 24):
            picture = av.VideoFrame.from_ndarray(np.zeros((32, 32, 3), np.uint8))
            picture.pts = index
            container.mux(video.encode(picture))
        frame = av.AudioFrame.from_ndarray(tone(RATE, 4).astype(np.float32)[None], "flt", "mono")
        frame.sample_rate, frame.pts = RATE, 20 * RATE
        container.mux([*video.encode(None), *sound.encode(frame), *sound.encode(None)])
    audio = read_audio(file)
    assert (round(audio.seconds), audio.notes) == (4, ())


def test_a_wav_that_holds_more_than_it_declares_draws_a_warning(tmp_path):
    soundfile.write(file := tmp_path / "a.wav", tone(RATE), RATE)
    file.write_bytes(file.read_bytes() * 3)
    with pytest.warns(UserWarning, match="declares 1.0 s, and the file holds 3.0 s"):
        read_audio(file)


@pytest.mark.parametrize(
    ("scale", "subtype", "words"),
    [(32768, "FLOAT", "divide by 32768"), (2**-15, "FLOAT", "twice"), (2**-16, "PCM_32", "twice")],
)
def test_a_file_on_the_wrong_scale_draws_a_warning(tmp_path, scale, subtype, words):
    soundfile.write(tmp_path / "a.wav", tone(RATE) * scale, RATE, subtype)
    with pytest.warns(UserWarning, match=words):
        read_audio(tmp_path / "a.wav")
