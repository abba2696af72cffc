import json
from itertools import product

import pytest
from hypothesis import given
from hypothesis import strategies as st

import workbench as wb
from tests.material import emulated, real, shared
from workbench.analysis.symptoms import Expected, chosen_symptom
from workbench.cli import main
from workbench.experiments.causes import moves
from workbench.experiments.explain.verdict import REMOVED, Log, Observation, decide
from workbench.progress import listening

CLEAR = wb.bundled("one-talker")
TINY = {"model": "tiny", "device": "cpu"}


def test_a_healthy_clip_gets_nothing_found_and_what_was_checked():
    why = wb.diagnose(wb.bundled("real-repeats"), backend="trtllm", **TINY)
    assert (why.verdict, why.findings, why.fixes) == ("no-failure", [], [])
    assert why.summary[0] == "Nothing found." and "against the audio" in why.summary[1]
    assert why.estimate.rate < 0.1


def test_the_command_names_the_harmful_setting_among_harmless_ones(tmp_path, capsys):
    options = ["no_speech_threshold=0", "suppress_blank=true", "max_new_tokens=100"]
    command = ["diagnose", str(CLEAR), "--backend=trtllm", "--model=tiny", "--json"]
    command += [f"--report={tmp_path / 'why.md'}", *(f"--set={each}" for each in options)]
    assert main(command) == 0
    printed = capsys.readouterr()
    result = json.loads(printed.out)
    assert (result["text"], result["findings"][0]["kind"]) == ("", "speech-skipped")
    assert (result["verdict"], result["cause"]) == ("setting", ["no_speech_threshold"])
    assert result["fixes"][0]["settings"] == {"no_speech_threshold": None}
    assert "second floor" in result["fixes"][0]["text"]
    assert "no_speech_threshold" in printed.err
    assert "no_speech_threshold" in (tmp_path / "why.md").read_text()


@pytest.mark.parametrize(
    ("clip", "options"),
    [
        ("audio/zh/aishell_BAC009S0150W0300.wav", {}),
        (
            "speech/languages/fleurs-de-003.ogg",
            {"language": "zh", "max_new_tokens": 105},
        ),  # and runs on over silence
    ],
)
def test_a_loop_in_the_wrong_language_is_explained_as_the_wrong_language(clip, options):
    greedy = {"emulate": True, "beam_size": 1, "temperature": 0, "padding": "waveform"}
    run = real(shared(clip), listen=True, **greedy | options)
    assert wb.inspect(run)[0].kind == "loop"
    assert chosen_symptom(None, run, Expected()).kind == "language-mismatch"


def test_a_transcript_of_unknown_origin_gets_an_inferred_set_up_and_the_spoken_language():
    clip = shared("audio/zh/fleurs_zh_006.wav")
    why = wb.diagnose(clip, emulated(clip, listen=False).text, **TINY)
    assert (why.symptom, why.cause) == ("language-mismatch", ("language",))
    assert "inferred" in why.summary[-1] and "中美洲" in why.fixes[0].text
    assert why.fixes[0].harm is None and "not measured" in why.fixes[0].price


@pytest.mark.filterwarnings("ignore:english-only-prompt")
@pytest.mark.usefixtures("tiny_en")
def test_what_check_warns_of_is_a_suspect():
    clip = shared("audio/en/fleurs-en-001.ogg")
    why = wb.diagnose(clip, backend="trtllm", profile="example-dataset", model="tiny.en")
    assert why.verdict == "setting" and "english-only-prompt" in why.summary[-1]
    assert why.text == "" and why.fixes[0].right.share > 0.8


def test_luck_is_no_cause():
    clip = shared("cases/loops/zh-tail.flac")

    good = emulated(clip, language="zh", padding="waveform")

    def stop(headline):
        raise KeyboardInterrupt

    why = wb.explain(emulated(clip, language="zh"), good, on_verdict=stop)
    assert (why.verdict, why.cause) == ("fragile", ())
    assert "knife edge" in why.summary[0] and not why.complete


def test_two_texts_with_no_finding_are_explained_and_the_better_is_named(clean):
    (word,) = [t for t in clean.tokens if clean.spelling.decode([t]) == " meeting"]
    other = emulated(CLEAR, suppress_tokens=[word], suppress_blank=True)
    why = wb.explain(other, clean, copies=1)
    assert (why.symptom, why.cause) == ("difference", ("suppress_tokens",))
    back = wb.explain(clean, other, copies=1, reference=clean.text)
    assert "A's text is the better one" in back.summary[-1] and back.fixes == []


@pytest.mark.usefixtures("tiny_en")
def test_two_models_are_told_from_their_settings(clean):
    other = emulated(CLEAR, model="tiny.en", always_task_tokens=False, max_new_tokens=60)
    why = wb.explain(emulated(CLEAR, max_new_tokens=10), other, copies=1)
    assert (why.verdict, why.cause) == ("setting", ("max_new_tokens",))
    assert "other weights" in " ".join(why.summary)
    why = wb.explain(clean, other, copies=1)
    assert (why.symptom, why.verdict) == ("difference", "model") and "weights" in why.summary[0]


def test_an_interrupt_while_listening_keeps_the_text():
    def interrupt(doing, fraction):
        if doing == "Listening":
            raise KeyboardInterrupt

    with listening(interrupt):
        why = wb.diagnose(CLEAR, backend="trtllm", max_new_tokens=5, **TINY)
    assert why.text and not why.complete and why.finding.kind == "truncated"


def observed(remedy, *more):
    steady = (True,) * 6
    log = Log(None, remedies=[])
    log.observations += [
        Observation("A", "as is", "copies", steady, "emulated"),
        Observation("A", "remedy", "copies", remedy, "emulated", ("padding",), steady),
        *more,
    ]
    return log


def test_a_cause_that_the_real_engine_contradicts_is_withdrawn():
    cured = (False,) * 6
    assert decide(observed(cured)).cause == ("padding",)
    real_run = Observation("A", REMOVED, "clip", (True,), "measured", against=(False,))
    verdict = decide(observed(cured, real_run))
    assert (verdict.kind, verdict.cause) == ("unexplained", ())


@pytest.mark.parametrize(("before", "after"), [(16, 6), (6, 0)])
def test_padding_needs_more_proof_than_a_change_that_is_no_nudge(before, after):
    def cause(name):
        steady, changed = (tuple(n < failing for n in range(16)) for failing in (before, after))
        log = Log(None, remedies=[])
        log.observations += [
            Observation("A", "as is", "copies", steady, "emulated"),
            Observation("A", "remedy", "copies", changed, "emulated", (name,), steady),
        ]
        return decide(log).cause

    assert (cause("beam_size"), cause("padding")) == (("beam_size",), ())


def test_copies_with_noise_alone_prove_no_cause_that_the_delayed_ones_refute():
    def with_twins(before, after):
        outcomes, against = (*after, *[False] * 6), (*before, *[True] * 6)
        return Observation("A", "remedy", "copies", outcomes, "emulated", (), against, twins=6)

    sometimes = (True, False, False, True, False, False)
    assert with_twins(sometimes, [False] * 6).cures
    assert not with_twins(sometimes, sometimes).cures


def test_where_both_runs_fail_alike_a_step_that_neither_has_is_no_cause():
    clip = shared("cases/loops/zh-stubborn.flac")
    run = emulated(clip, language="zh")

    def stop(headline):
        raise KeyboardInterrupt

    why = wb.explain(run, run, copies=2, on_verdict=stop)
    assert not {"vad_filter", "level_audio"} & set(why.cause)
    assert "vad_filter" in [name for fix in (*why.fixes, *why.rejected) for name in fix.settings]


def test_the_model_is_blamed_only_on_evidence():
    log = observed((True,) * 6)
    assert decide(log).kind == "unexplained"
    log.against_model = "unclear"
    assert decide(log).kind == "model"


def test_a_change_that_does_nothing_seldom_passes_for_a_cause():
    outcomes = list(product((True, False), repeat=7))
    passed = sum(bool(moves(before, after)) for before in outcomes for after in outcomes)
    assert 0 < passed / len(outcomes) ** 2 < 1 / 32


@given(st.lists(st.tuples(st.booleans(), st.booleans()), min_size=1, max_size=16))
def test_no_change_moves_the_rate_both_ways(pairs):
    before, after = zip(*pairs, strict=True)
    assert not (moves(before, after) and moves(after, before))
    assert moves(before, before) is False
