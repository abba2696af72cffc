"""What an engine can take is stated once, and the recorder, `check` and the fixes agree on it."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import workbench as wb
from workbench.audio import read_audio
from workbench.backends import BACKENDS
from workbench.backends.adjustment import Adjustment
from workbench.backends.setup import Setup

PROFILES = [(name, profile) for name, engine in BACKENDS.items() for profile in engine.profiles]
VALUES = {
    "language": ["de", None],
    "beam_size": [1, 4, 9],
    "repetition_penalty": [1.0, 1.2],
    "temperature": [(0.0,), (0.0, 0.3), (0.0, 0.5, 1.0)],
    "suppress_tokens": [(), (-1,)],
    "initial_prompt": [None, "Ferry."],
    "top_k": [5, 2000],
    "padding": ["mel", "waveform", "none"],
    "condition_on_previous_text": [True, False],
}
CHANGES = st.fixed_dictionaries({}, optional={k: st.sampled_from(v) for k, v in VALUES.items()})


def adjusted(setup, **changes):
    return Adjustment(setup, setup.settings.replace(**changes))


def test_timestamp_rules_under_beams_are_refused_by_the_runner_by_check_and_as_a_fix(tmp_path):
    beams = {"backend": "trtllm", "model": "tiny", "beam_size": 4, "without_timestamps": False}
    reason = adjusted(Setup.of(**beams), timestamp_rules=True).refusal
    assert "only with `num_beams=1`" in reason
    (finding,) = wb.check(**beams, timestamp_rules=True)
    assert (finding.kind, finding.message) == ("setting-unavailable", reason) and finding.harms_text
    with pytest.raises(wb.InputError, match="only with `num_beams=1`"):
        wb.trace(wb.bundled("one-talker"), engine_dir=tmp_path, timestamp_rules=True, **beams)

    opening = read_audio(wb.bundled("one-talker")).samples[:32_000]
    run = wb.trace(opening, **beams, max_new_tokens=24, listen=False)
    why = wb.explain(run, symptom="timestamps-missing", copies=1)
    assert [fix.settings for fix in why.fixes] == [{"timestamp_rules": True, "beam_size": 1}]


@pytest.mark.filterwarnings("ignore::UserWarning")
@settings(max_examples=200, deadline=None, derandomize=True, database=None)
@given(st.sampled_from(PROFILES), CHANGES, CHANGES)
def test_a_change_that_is_not_refused_is_reached_by_its_options(where, own, changes):
    backend, profile = where
    setup = Setup.of(backend, profile=profile, **own)
    adjustment = adjusted(setup, **changes)
    if adjustment.refusal is None and not setup.engine.lacks(setup.settings, profile):
        reached = setup.with_options({**setup.options, **adjustment.options}).settings
        assert not setup.engine.lacks(reached, profile)
        if backend == "transformers" and reached.hotwords:  # its prompt is in every window
            reached = reached.replace(initial_prompt=reached.hotwords, hotwords=None)
        for name in adjustment.names:
            assert getattr(reached, name) == getattr(adjustment.after, name), name


def test_a_cap_goes_back_to_its_default_by_null_since_faster_whisper_would_halve_it():
    setup = Setup.of("faster-whisper", max_new_tokens=20)
    assert adjusted(setup, max_new_tokens=224).options == {"max_new_tokens": None}


def test_a_setting_that_follows_from_another_is_named_and_needs_no_option():
    setup = Setup.of("faster-whisper", "tiny")
    change = adjusted(setup, without_timestamps=True, timestamp_rules=False)
    assert change.options == {"without_timestamps": True} and "timestamp_rules" in change.values
    assert change.how == () and "without_timestamps=True" in change.snippet


def test_a_setting_with_no_option_is_a_remark_of_check():
    (finding,) = wb.check("tiny", backend="faster-whisper", frequency_penalty=1)
    assert "no such option" in finding.message and not finding.harms_text
