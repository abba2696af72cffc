"""ggml files as `--model`. They are quantised by ggml's own code, which pywhispercpp holds."""

import ctypes
import shutil
import struct
from importlib.util import find_spec

import numpy as np
import pytest

import workbench as wb
from workbench.checkpoints import ggml_format, open_checkpoint
from workbench.plugins.whisper_cpp.library import model_file

KINDS = {"q4_0": 2, "q4_1": 3, "q5_0": 6, "q5_1": 7, "q8_0": 8}


@pytest.fixture(scope="module")
def file():
    return model_file(open_checkpoint("tiny"))[0]


@pytest.mark.parametrize("name", KINDS)
def test_quantised_weights_are_read_as_ggml_reads_them(name):
    library = ctypes.CDLL(find_spec("_pywhispercpp").origin)
    values = np.random.default_rng(0).normal(0, 1, 128).astype(np.float32)
    blocks, theirs = np.zeros(4, ggml_format._TYPES[KINDS[name]][1]), np.zeros_like(values)
    for function, *arrays in (
        (f"quantize_row_{name}_ref", values, blocks),
        (f"dequantize_row_{name}", blocks, theirs),
    ):
        library[function](*(ctypes.c_void_p(a.ctypes.data) for a in arrays), ctypes.c_int64(128))
    assert np.abs(theirs - values).max() < 0.3
    assert ggml_format._dequantised(blocks).ravel() == pytest.approx(theirs, abs=1e-6)


def test_a_file_has_the_weights_of_the_checkpoint_that_it_was_written_from(file):
    source, read = open_checkpoint("tiny"), open_checkpoint(file)
    assert file.stat().st_size == 77_691_713  # as the published ggml-tiny.bin
    assert (read.fingerprint, read.description) == (source.fingerprint, source.description)
    ours, theirs = dict(read.weights()), dict(source.weights())
    assert ours.keys() == theirs.keys()
    assert all(ours[name].allclose(theirs[name], atol=1e-3) for name in ours)


def test_the_library_runs_the_users_own_file(file):
    options = {"audio_ctx": 256, "temperature": 0, "replay": False, "n_threads": 1}
    audio = wb.bundled("one-talker")
    with pytest.warns(match="audio-ctx-short"):
        run = wb.trace(audio, backend="whisper.cpp", model=file, clip_timestamps=[0, 2], **options)
    assert "leaves" in run.text and run.model.fingerprint == open_checkpoint("tiny").fingerprint
    with pytest.raises(wb.InputError, match="a ggml file"):
        wb.trace(audio, backend="faster-whisper", model=file)


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda data: data[:30], "cut short"),
        (lambda data: data[:1_000_000], "cut short"),
        (lambda data: data[:48] + struct.pack("<i", -5) + data[52:], "damaged"),
        (lambda data: b"GGUF" + data[4:], "is a file. Give the folder"),
    ],
)
def test_a_damaged_file_is_refused_before_the_library_sees_it(file, tmp_path, damage, words):
    with file.open("rb") as stream:
        (tmp_path / "model.bin").write_bytes(damage(stream.read(2_000_000)))
    with pytest.raises(wb.InputError, match=words):
        wb.trace(np.zeros(16_000), backend="whisper.cpp", model=tmp_path / "model.bin")


def test_a_sweep_does_not_take_one_files_rows_for_anothers(file, tmp_path):
    other = shutil.copy(file, tmp_path / "other.bin")
    how = {"backend": "trtllm", "max_new_tokens": 2, "listen": False, "out": tmp_path / "out"}
    clips = [wb.bundled("one-talker")]
    assert [wb.sweep(clips, model=m, **how).decoded for m in (file, file, other)] == [1, 0, 1]
