import pytest

import workbench as wb

REPORTED = {"backend": "faster-whisper", "language": "zh", "compute_type": "int8_float16"}
REPORTED |= {"beam_size": 1, "without_timestamps": True, "condition_on_previous_text": False}


def test_the_reported_set_ups_differ_in_defaults_that_nobody_gave():
    found = wb.compare_setups({"backend": "trtllm", "language": "zh"}, REPORTED)
    rows = found.to_dict()["settings"]
    assert (rows["max_new_tokens"]["a"], rows["max_new_tokens"]["b"]) == (96, 224)
    assert (rows["temperature"]["given_by"], rows["compute_type"]["given_by"]) == ([], ["b"])
    assert rows["suppress_tokens"]["route_on_a"] == "bad words"
    assert not {"padding", "language", "beam_size"} & rows.keys()
    assert "int8_float16 (given)" in repr(found) and "bad_words_list" in found._repr_html_()


def test_the_table_holds_what_would_run_and_not_what_was_asked():
    found = wb.compare_setups("faster-whisper", {"backend": "faster-whisper", "max_new_tokens": 20})
    assert found.to_dict()["settings"]["max_new_tokens"]["b"] == 11
    assert repr(wb.compare_setups("trtllm", "trtllm")) == "No setting differs."


@pytest.mark.parametrize("wrong", [{"beam_size": 1}, 3, "whisper", {"backend": "trtllm", "x": 1}])
def test_a_set_up_that_is_none_is_refused(wrong):
    with pytest.raises(wb.InputError):
        wb.compare_setups("trtllm", wrong)


def test_an_english_only_model_changes_what_a_backend_runs():
    sides = [{"backend": "faster-whisper", "model": model} for model in ("tiny", "tiny.en")]
    assert [(d.name, d.a, d.b) for d in wb.compare_setups(*sides).settings] == [
        ("language", None, "en")
    ]
    with pytest.warns(match="does not exist. The settings shown are a multilingual model's"):
        assert not wb.compare_setups(sides[0], sides[0] | {"model": "/no/such"}).settings
