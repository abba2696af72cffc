import pytest

import workbench as wb
from workbench.files import replacing, writable


def test_a_write_that_fails_leaves_the_old_file_and_no_litter(tmp_path):
    file = tmp_path / "kept"
    file.write_text("old")
    with pytest.raises(KeyboardInterrupt), replacing(file) as stream:
        stream.write(b"half")
        raise KeyboardInterrupt
    assert (list(tmp_path.iterdir()), file.read_text()) == ([file], "old")


def test_an_output_may_not_replace_an_input_or_a_folder(tmp_path):
    (tmp_path / "in").write_text("x")
    with pytest.raises(wb.InputError, match="also an input"):
        writable(tmp_path / "sub" / ".." / "in", keep=(tmp_path / "in",))
    with pytest.raises(wb.InputError, match="is a folder"):
        writable(tmp_path)
    with pytest.raises(wb.InputError, match="not a writable folder"):
        writable(tmp_path / "in" / "out")
