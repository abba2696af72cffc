"""capture.py on the real earlier releases of faster-whisper, each in a process of its own."""

import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest

import workbench as wb
from tests.material import ROOT
from workbench.audio import RATE, read_audio
from workbench.backends.faster_whisper.loading import converted_folder
from workbench.checkpoints import open_checkpoint

PROGRAM = """
import json, sys, types, warnings
sys.modules.update(dict.fromkeys(["workbench", "torch", "transformers"]))
sys.modules["requests"] = types.ModuleType("requests")  # older releases import it to download
import faster_whisper, numpy
from capture import capture

model, audio = faster_whisper.WhisperModel(sys.argv[1], "cpu"), numpy.load("audio.npy")
options = dict(language="en", beam_size=1, temperature=0, max_new_tokens=8)
calls = {"filtered": (model, dict(vad_filter=True, without_timestamps=True))}
if hasattr(faster_whisper, "BatchedInferencePipeline"):
    pipeline, old = faster_whisper.BatchedInferencePipeline(model), sys.argv[2] < "1.2"
    clip = {"start": 4 * (16000 if old else 1), "end": 8 * (16000 if old else 1)}
    strict = {"onset" if sys.argv[2] == "1.1.0" else "threshold": 0.6}
    calls["batched"] = pipeline, dict(vad_parameters=strict)
    calls["clipped"] = pipeline, dict(clip_timestamps=[clip])
said = {}
with warnings.catch_warnings(record=True) as caught:
    for name, (engine, more) in calls.items():
        with capture(engine, name="tiny") as runs:
            segments = list(engine.transcribe(audio, **options | more)[0])
        said[name] = [(round(s.start, 2), s.text) for s in segments]
        for run in runs:
            run.save(f"{name}.trace")
warned = [str(w.message) for w in caught if w.category is UserWarning]
print(json.dumps([faster_whisper.__version__, said, warned]))
"""


def captured(release, folder):
    """What each call said, and the warnings. The speech begins after 4 s of silence."""
    install = ["install", "-q", "--no-deps", "--target", folder, f"faster-whisper=={release}"]
    subprocess.check_call([sys.executable, "-m", "pip", *install])
    shutil.copy(ROOT / "workbench/standalone/capture.py", folder)
    np.save(
        folder / "audio.npy", np.pad(read_audio(wb.bundled("one-talker")).samples, (4 * RATE, 0))
    )
    command = [sys.executable, "-c", PROGRAM, converted_folder(open_checkpoint("tiny")), release]
    output = subprocess.check_output(command, cwd=folder, env=os.environ | {"PYTHONPATH": folder})
    version, said, warned = json.loads(output)
    assert version == release
    return said, warned


@pytest.mark.parametrize("release", ["1.1.0", "1.1.1", "1.2.0"])
def test_filtered_and_batched_calls_are_recorded_with_their_place_in_the_audio(release, tmp_path):
    said, warned = captured(release, tmp_path)
    assert warned == [] and len(said) == 3
    for name, segments in said.items():
        run = wb.load(tmp_path / f"{name}.trace")
        assert [[s.start, s.text] for s in run.segments] == segments and "leaves" in run.text
        assert run.evidence == "measured" and 3.4 < run.windows[0].start < 4.6
    assert run.settings.clip_timestamps == (4, 8) and run.windows[0].end == 8
    assert dict(wb.load(tmp_path / "batched.trace").settings.vad_parameters)["threshold"] == 0.6


def test_on_a_release_before_1_1_the_call_runs_unrecorded_with_a_warning(tmp_path):
    said, (warning,) = captured("1.0.3", tmp_path)
    assert "leaves" in said["filtered"][0][1] and "1.1 or later" in warning
    assert not list(tmp_path.glob("*.trace"))
