import io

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
