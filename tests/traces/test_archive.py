import dataclasses
import io
import json
import subprocess
import sys
import zipfile

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import workbench as wb
from tests.material import emulated, transcript


def assert_same(a, b):
    if isinstance(a, np.ndarray):
        np.testing.assert_array_equal(a, b, strict=True)
    elif isinstance(a, tuple):
        for x, y in zip(a, b, strict=True):
            assert_same(x, y)
    elif dataclasses.is_dataclass(a):
        for field in dataclasses.fields(a):
            if field.name not in ("recording", "pieces", "spoken"):
                assert_same(getattr(a, field.name), getattr(b, field.name))
    else:
        assert a == b


def rewritten(file, change=None, entries=None):
    with zipfile.ZipFile(file) as archive:
        content = {name: archive.read(name) for name in archive.namelist()}
    header = json.loads(content["trace.json"])
    if change:
        change(header)
    copy = file.with_name("changed.trace")
    with zipfile.ZipFile(copy, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, data in (content | {"trace.json": json.dumps(header)} | (entries or {})).items():
            archive.writestr(name, data)
    return copy


@pytest.fixture(scope="module")
def saved(looping, tmp_path_factory):
    return looping.save(tmp_path_factory.mktemp("traces") / "loop.trace")


def test_a_trace_comes_back_whole(looping, recovered, tmp_path):
    beams = emulated(wb.bundled("one-talker"), beam_size=2, audio_dependence=True)
    for run in (looping, recovered, beams, transcript("欸")):
        loaded = wb.load(run.save(tmp_path / "any name.bin"))
        assert_same(run, loaded)
        assert wb.inspect(loaded) == wb.inspect(run)
        assert_same(run, wb.load(loaded.save(tmp_path / "again")))


def test_a_step_takes_at_most_300_bytes_beside_the_spectrogram(saved, looping):
    with zipfile.ZipFile(saved) as archive:
        rest = saved.stat().st_size - archive.getinfo("mel.npy").compress_size
    assert rest / len(looping.tokens) <= 300


def test_a_trace_opens_and_reports_without_torch_or_an_engine(saved, tmp_path):
    code = (
        "import sys; sys.modules.update(dict.fromkeys(['torch', 'ctranslate2', 'tokenizers']));"
        "import workbench as wb; wb.report(sys.argv[1], sys.argv[2]);"
        "print(wb.inspect(sys.argv[1]))"
    )
    command = [sys.executable, "-c", code, saved, tmp_path / "report.html"]
    assert b"<loop:" in subprocess.check_output(command)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda h: h.update(version=2), "newer release"),
        (lambda h: h["settings"].update(novelty=1), "newer release"),
        (lambda h: h.update(format="other"), "not a trace"),
        (lambda h: h.pop("windows"), "'windows' is missing"),
        (lambda h: h["windows"][0].update(kept=3), "keeps an attempt"),
        (lambda h: h["windows"][0]["attempts"][0]["tokens"].pop(), "for 95 steps"),
        (lambda h: h["segments"][0].update(text=5), "Segment.text has the wrong type"),
        (lambda h: h["vocabulary"].update(pieces={}), "has no spelling"),
    ],
)
def test_a_bad_header_is_refused_with_its_fault(saved, change, words):
    with pytest.raises(wb.InputError, match=words):
        wb.load(rewritten(saved, change))


def test_a_pickle_is_never_read_and_a_small_file_cannot_unpack_to_a_huge_one(saved):
    pickled = io.BytesIO()
    np.save(pickled, np.array([{}], object))
    with pytest.raises(wb.InputError, match="not numbers"):
        wb.load(rewritten(saved, entries={"mel.npy": pickled.getvalue()}))
    with pytest.raises(wb.InputError, match="would unpack to"):
        wb.load(rewritten(saved, entries={"mel.npy": bytes(300 << 20)}))


@settings(max_examples=60)
@given(st.floats(0.001, 0.999), st.booleans())
def test_a_cut_or_corrupted_file_is_refused_or_unharmed(saved, looping, where, cut):
    data = bytearray(saved.read_bytes())
    at = int(len(data) * where)
    data[at:] = b"" if cut else bytes([data[at] ^ 0xFF]) + data[at + 1 :]
    saved.with_name("broken.trace").write_bytes(data)
    try:
        assert_same(looping, wb.load(saved.with_name("broken.trace")))
    except wb.InputError as error:
        assert "broken.trace" in str(error)


def test_a_short_header_cannot_name_one_array_many_times_or_unpack_to_millions_of_lists(saved):
    with pytest.raises(wb.InputError, match=r"more of .* than it holds"):
        wb.load(rewritten(saved, lambda h: h.update(windows=h["windows"] * 2)))
    with pytest.raises(wb.InputError, match="would unpack to"):
        wb.load(rewritten(saved, entries={"trace.json": "[" + "[]," * (8 << 20) + "[]]"}))


def test_a_trace_that_compresses_very_well_still_opens(tmp_path):
    run = transcript("欸" * (3 << 20))
    assert wb.load(run.save(tmp_path / "loop.trace")).text == run.text
