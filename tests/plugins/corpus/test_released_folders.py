"""Folders that a release wrote. They are never made again: every later release must open them."""

import shutil
from importlib import metadata
from pathlib import Path

import pandas as pd
import pytest

import workbench as wb
from workbench.plugins.corpus import plan

RELEASED = Path(__file__).parent / "released"


@pytest.fixture
def later_version(monkeypatch):
    """Whatever is installed, the package is not called 0.1.0."""
    version = metadata.version
    monkeypatch.setattr(
        metadata, "version", lambda name: "9.0" if name == "whisper-workbench" else version(name)
    )
    monkeypatch.setattr(plan, "_versions", plan._versions.__wrapped__)
    # A key also holds the paths and dates of the model's files, left out when the folder was made.
    monkeypatch.setattr(plan, "_stamps", lambda folder: [])


@pytest.mark.parametrize("release", ["d9bfec7", "067981b"])
def test_a_released_folder_resumes_with_nothing_decoded(release, tmp_path, later_version):
    out = shutil.copytree(RELEASED / release, tmp_path / "out")
    vary = {"repetition_penalty": [1, 1.3]}
    manifest = wb.bundled("noise").with_name("MANIFEST.tsv")
    swept = wb.sweep(manifest, backend="trtllm", model="tiny", vary=vary, out=out)
    then = pd.read_csv(RELEASED / release / "rows.csv", keep_default_na=False)
    assert swept.decoded == 0
    assert swept.rows["decode_seconds"].isna().all() and swept.ranking["rtf"].isna().all()
    for column in ("clip", "setting", "text", "cost"):
        assert list(swept.rows[column]) == list(then[column])
    assert [kinds.split()[0] for kinds in swept.rows["findings"] if "loop" in kinds] == ["loop"]
    assert swept.ranking["invented_rate"].isna().all() == (release == "d9bfec7")


def test_a_clip_added_to_a_released_folder_does_not_speak_for_the_others(tmp_path, later_version):
    out = shutil.copytree(RELEASED / "d9bfec7", tmp_path / "out")
    clips = pd.read_csv(wb.bundled("noise").with_name("MANIFEST.tsv"), sep="\t")
    clips["path"] = [wb.bundled(Path(name).stem) for name in clips["path"]]
    clips.loc[4, ["path", "language", "end"]] = wb.bundled("one-talker"), "en", 2
    with pytest.warns(UserWarning, match="held another run"):
        swept = wb.sweep(clips, backend="trtllm", model="tiny", out=out, repetition_penalty=1)
    assert swept.decoded == 1
    looked = ["garbled" in kinds.split() for kinds in swept.rows["kinds_checked"]]
    assert looked == [False, False, False, False, True]
    for ranking in (swept.ranking, wb.load_sweep(out).ranking):
        assert ranking[["garbled_rate", "invented_rate"]].isna().all(axis=None)
        assert ranking[["loop_rate", "prompt_echo_rate"]].to_numpy().tolist() == [[0.2, 0]]


def test_a_kind_that_a_release_never_looked_for_is_missing_and_not_zero():
    first, second = (wb.load_sweep(RELEASED / name).ranking for name in ("d9bfec7", "067981b"))
    assert first["loop_rate"].tolist() == second["loop_rate"].tolist() == [0, 0.25]
    assert first["garbled_rate"].isna().all()
    assert second["garbled_rate"].tolist() == [0, 0]
    assert second["too_long_rate"].isna().all()


def test_a_folder_with_sweep_json_gives_back_its_set_ups():
    opened = wb.load_sweep(RELEASED / "067981b")
    assert [v.setup.settings.repetition_penalty for v in opened.variants] == [1, 1.3]
    assert opened.checked == ("text", "audio", "reference")
