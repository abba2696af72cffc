import ast

import pytest

import workbench as wb
from tests.material import emulated, kinds, real, shared
from workbench.backends import backend_named
from workbench.backends.base import Change
from workbench.vocabulary import MULTILINGUAL

CLIP = wb.bundled("one-talker")
VLLM = backend_named("vllm")


def test_a_bare_prompt_gives_no_timestamps_because_the_model_says_so():
    run = emulated(CLIP, backend="vllm", profile="offline", decoder_prompt="<|startoftranscript|>")
    (found,) = wb.inspect(run)
    assert found.kind == "timestamps-missing" and run.emulated
    assert run.tokens[found.step] == MULTILINGUAL.no_timestamps
    assert found.details["no_timestamps_prob"] > found.details["timestamp_prob"]


def test_a_run_that_asked_for_no_timestamps_misses_none():
    assert kinds(emulated(CLIP, backend="vllm", language="en")) == []


def test_with_the_rules_and_the_same_mel_the_timestamps_are_faster_whispers():
    options = {"without_timestamps": False, "timestamp_rules": True, "suppress_tokens": [-1]}
    options |= {"padding": "mel", "mel_tail": "zeros", "language": "en"}
    fixed = emulated(CLIP, backend="vllm", profile="offline", **options)
    good = real(CLIP, beam_size=1, temperature=0, compute_type="float32", replay=False)
    assert fixed.tokens == good.tokens and fixed.segments == good.segments


@pytest.mark.parametrize(
    ("profile", "opening"),
    [("0.35", "<|startofprev|>␣Hi"), ("0.32", "<|startoftranscript|><|prev|>Hi")],
)
def test_each_version_writes_the_prompt_its_own_way(profile, opening):
    run = emulated(
        CLIP, backend="vllm", profile=profile, language="en", initial_prompt="Hi", max_new_tokens=1
    )
    prompt = run.windows[0].prompt
    assert "".join(map(run.spelling.label, prompt[:-4])) == opening
    assert (MULTILINGUAL.start_of_previous in prompt) == (profile == "0.35")


@pytest.mark.parametrize(
    ("base", "ignored"),
    [
        ({}, {"hotwords": "ferry"}),
        ({"beam_size": 2}, {"repetition_penalty": 9, "suppress_tokens": [440]}),
        ({"beam_size": 2, "without_timestamps": False}, {"timestamp_rules": True}),
    ],
    ids=str,
)
def test_what_vllm_ignores_the_emulation_ignores_and_says_so(base, ignored):
    run = {"backend": "vllm", "language": "en", "max_new_tokens": 6} | base
    with pytest.warns(match="ignores it|leaves it out"):
        asked = emulated(CLIP, **run, **ignored)
    plain = emulated(CLIP, **run)
    assert (asked.tokens, asked.settings) == (plain.tokens, plain.settings)


@pytest.mark.parametrize(
    "changes", [{}, {"chunking": "overlap"}, {"resume_skipped_speech": True}, {"silence_search": 5}]
)
def test_options_and_settings_translate_both_ways(changes):
    settings = VLLM.profiles["0.35"].settings.replace(**changes)
    assert VLLM.resolve(VLLM.options_for(settings, "0.35", MULTILINGUAL), "0.35") == settings


@pytest.mark.parametrize("profile", ["0.35", "offline"])
def test_a_users_text_stays_text_in_a_snippet(profile, reference):
    before = VLLM.resolve({}, profile)
    after = before.replace(initial_prompt="\"\nboom()#'", without_timestamps=False)
    code = VLLM.snippet(Change(before, after, profile, reference.checkpoint.vocabulary))
    assert "boom" not in {n.id for n in ast.walk(ast.parse(code)) if isinstance(n, ast.Name)}


@pytest.mark.parametrize("url", ["localhost:8000", "ftp://localhost", "http://localhost:x", ""])
def test_a_url_that_is_none_is_bad_input(url):
    with pytest.raises(wb.InputError, match="server must be a URL"):
        VLLM.checked({"server": url})


def test_every_usual_form_of_the_url_names_one_server():
    tails = ("", "/", "/v1", "/v1/audio/transcriptions")
    urls = {VLLM.checked({"server": f"http://localhost:1{tail}"})["server"] for tail in tails}
    assert urls == {"http://localhost:1"}


def test_beams_are_ranked_and_stopped_as_a_live_server_was_seen_to():
    clip = shared("audio/zh/aishell_BAC009S0764W0121.wav")
    options = {"backend": "vllm", "profile": "0.32", "language": "zh", "max_new_tokens": 40}
    assert emulated(clip, **options, beam_size=2).text == "甚至出現交易幾乎停止的情況"
    usual = {"beam_runs_to_cap": False, "beam_length_counts_prompt": False}
    assert "停滋" in emulated(clip, **options | usual, beam_size=2).text
