import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from workbench import InputError, Settings
from workbench.settings import DECLARATIONS, GROUPS, differences, spell

some_settings = st.builds(
    Settings,
    padding=st.sampled_from(["mel", "waveform", "none"]),
    language=st.sampled_from([None, "zh", "no"]),
    initial_prompt=st.none() | st.text().filter(lambda text: text != "null"),
    suppress_tokens=st.lists(st.integers(-1, 50000), max_size=4),
    temperature=st.lists(st.floats(0, 1), min_size=1, max_size=3),
    log_prob_threshold=st.none() | st.floats(-5, 0),
    vad_parameters=st.fixed_dictionaries({}, optional={"threshold": st.floats(0, 1)}),
    without_timestamps=st.booleans(),
    beam_size=st.integers(1, 5),
)


@given(some_settings)
def test_settings_survive_json_and_the_command_line(settings):
    assert Settings(**json.loads(json.dumps(settings.to_dict()))) == settings
    typed = {n: d.kind.parse(spell(getattr(settings, n))) for n, d in DECLARATIONS.items()}
    assert hash(Settings(**typed)) == hash(settings)


@given(some_settings, some_settings)
def test_copying_every_difference_across_gives_the_other_side(a, b):
    assert a.replace(**{d.name: d.b for d in differences(a, b)}) == b


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"beamsize": 2}, "Did you mean 'beam_size'"),
        ({"beam_size": 0}, "beam_size must be a whole number from 1 to 64, not 0"),
        ({"beam_size": 1.5}, "whole number"),
        ({"beam_size": True}, "whole number"),
        ({"repetition_penalty": float("nan")}, "must be a number"),
        ({"suppress_blank": "yes"}, "true or false"),
        ({"temperature": []}, "temperature must be a list"),
        ({"padding": "wave"}, "Did you mean 'waveform'"),
        ({"language": "Chinese"}, "Did you mean 'zh'"),
        ({"language": "zh-TW"}, "Did you mean 'zh'"),
        ({"language": "cn"}, "Did you mean 'zh'"),
        ({"vad_parameters": {"treshold": 1}}, "Did you mean 'threshold'"),
        ({"vad_parameters": [1]}, "vad_parameters must be a mapping"),
        ({"clip_timestamps": [5, 2]}, "each end must follow its start"),
    ],
)
def test_a_bad_value_is_refused_by_name(change, words):
    with pytest.raises(InputError, match=words):
        Settings().replace(**change)


def test_text_stays_text_whatever_it_looks_like():
    for text in ("123", "true", "[1, 2]", '"quoted"'):
        assert Settings(hotwords=DECLARATIONS["hotwords"].kind.parse(text)).hotwords == text


def test_a_setting_without_effect_on_either_side_is_inert():
    assert differences(Settings(), Settings(patience=2))[0].inert
    assert not differences(Settings(), Settings(patience=2, beam_size=2))[1].inert
    assert {declared.group for declared in DECLARATIONS.values()} == set(GROUPS)
