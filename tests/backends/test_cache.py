"""The conversion cache, with a conversion that only writes a small file."""

import errno
import os
import types

import pytest

import workbench as wb
from workbench.backends import cache


@pytest.fixture
def converted(tmp_path, monkeypatch):
    monkeypatch.setenv("WORKBENCH_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(cache, "_scratch_folder", lambda: tmp_path / "scratch")
    checkpoint = types.SimpleNamespace(folder="model", stamp=())
    return lambda convert: cache.converted(checkpoint, "kind", convert, ["model.bin"])


def write(checkpoint, folder):
    (folder / "model.bin").write_text("weights")


def fill_the_disk(checkpoint, folder):
    write(checkpoint, folder)
    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


def test_a_full_disk_is_named_and_leaves_no_part_of_the_model(converted, tmp_path):
    with pytest.warns(match="No space"), pytest.raises(wb.EngineError, match="Free some space"):
        converted(fill_the_disk)
    assert not [*tmp_path.rglob("*.part"), *tmp_path.rglob("model.bin")]


def test_an_interrupted_conversion_leaves_no_part_of_the_model(converted, tmp_path):
    def interrupt(checkpoint, folder):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        converted(interrupt)
    assert not [*tmp_path.rglob("*.part")]


@pytest.mark.parametrize("damage", [os.remove, lambda file: os.truncate(file, 0)])
def test_a_model_is_converted_once_and_again_when_its_file_is_gone(converted, damage):
    folder = converted(write)
    assert converted(fill_the_disk) == folder
    damage(folder / "model.bin")
    assert (converted(write) / "model.bin").read_text() == "weights"
