import json
from dataclasses import replace

import numpy as np
import pytest

import workbench as wb
from tests.material import emulated, kinds
from workbench.audio import RATE, read_audio, wav_bytes
from workbench.cli import main


def test_a_loop_is_cut_out_of_a_longer_recording_and_loops_from_its_file(tmp_path, capsys):
    first = np.resize(read_audio(wb.bundled("one-talker")).samples, 30 * RATE)
    samples = np.concatenate([first, read_audio(wb.bundled("two-talkers")).samples])
    (long := tmp_path / "long.wav").write_bytes(wav_bytes(samples))
    options = {"chunking": "overlap", "chunk_overlap": 0}
    saved = emulated(long, **options).save(tmp_path / "a.trace")
    out = tmp_path / "short.wav"
    assert main(["shrink", str(saved), "--out", str(out), "--tries", "3", "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    assert result["seconds"] == read_audio(out).seconds <= len(samples) / RATE - 30
    again = emulated(out, **options)
    assert "loop" in kinds(again) and again.text == result["text"]


def test_a_predicate_keeps_what_it_looks_for(clean):
    short = wb.shrink(clean, symptom=lambda run: "second floor" in run.text, tries=6)
    assert "second floor" in short.text and short.recording.seconds < clean.audio.seconds / 3


@pytest.mark.parametrize(
    ("symptom", "words"),
    [(None, "no findings"), ("lop", "Did you mean 'loop'"), (lambda run: False, "is false")],
)
def test_a_run_that_does_not_fail_cannot_be_shrunk(clean, symptom, words):
    with pytest.raises(wb.InputError, match=words):
        wb.shrink(clean, symptom=symptom)


def test_a_saved_trace_does_not_get_to_name_an_engine_folder(looping, tmp_path):
    foreign = replace(looping, emulated=False, options={"engine_dir": str(tmp_path)})
    with pytest.raises(wb.InputError, match="Name the engine_dir to use"):
        wb.shrink(foreign.save(tmp_path / "foreign.trace"))


def test_a_retry_that_left_good_text_is_no_failure_to_keep():
    run = emulated(wb.bundled("one-talker"), temperature=[0, 0.01], log_prob_threshold=0)
    assert kinds(run) == ["fallback"]
    with pytest.raises(wb.InputError, match="no findings that harm its text"):
        wb.shrink(run)
