import json
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import workbench as wb
from tests.material import PLAIN, emulated, kinds, real, shared, transcript
from workbench.analysis.symptoms import SYMPTOMS, Expected
from workbench.audio import RATE, Audio, read_audio
from workbench.backends.setup import Setup
from workbench.cli import main
from workbench.decoding.model import Whisper
from workbench.experiments.causes import smallest_sets
from workbench.experiments.explain import investigation, prices
from workbench.experiments.explain.fixes import FixSearch, fights_repeats
from workbench.experiments.explain.judging import Judge, Yardstick
from workbench.experiments.explain.search import CauseSearch
from workbench.experiments.explain.trials import Excerpt, RunUnderTest, Trials, perturbed
from workbench.experiments.explain.verdict import Log
from workbench.mel import log_mel
from workbench.progress import listening
from workbench.settings import spell

LOOPS, CLEAR = wb.bundled("two-talkers"), wb.bundled("one-talker")


@pytest.fixture
def verdict_only(monkeypatch):
    """Spares the search for further fixes, where a test is about the cause."""
    monkeypatch.setattr(investigation, "STANDARD_REMEDIES", ())
    monkeypatch.setattr(investigation, "price", lambda *_: None)
    for symptom in SYMPTOMS.values():
        monkeypatch.setattr(symptom, "remedies", ())
        monkeypatch.setattr(symptom, "treatments", ())
        monkeypatch.setattr(symptom, "last_resorts", ())


@pytest.fixture(scope="module")
def alone(looping):
    return wb.explain(looping, copies=2)


def experiment(why, words, over):
    (found,) = [e for e in why.experiments if words in e.description and e.over == over]
    return found


def test_one_setting_is_named_proved_both_ways_and_confirmed_on_the_real_engine(verdict_only):
    clip = shared("cases/loops/zh-bracket.flac")
    why = wb.explain(emulated(clip, language="zh"), real(clip, language="zh", **PLAIN), copies=2)
    assert (why.verdict, why.cause) == ("setting", ("suppress_tokens",))
    assert [grade.grade for grade in why.grades] == ["exact", "exact"]
    assert experiment(why, "with faster-whisper's `suppress", "perturbed copies").fails.share == 0
    assert experiment(why, "with TensorRT-LLM's `", "perturbed copies").fails.share == 1
    confirmed = experiment(why, "value of the cause", "the clip")
    assert (confirmed.fails.hits, confirmed.evidence) == (1, "measured on faster-whisper")
    (fix,) = [fix for fix in why.fixes if fix.settings == {"suppress_tokens": [-1]}]
    assert (fix.route, fix.rebuild) == ("bad words", None)
    assert "rests on emulation" in why.caveats[-1] and "bad_words_list" in why.script


def test_a_retry_is_named_with_its_gate_and_the_cap_that_lets_the_gate_see(verdict_only):
    clip = shared("cases/loops/zh-stubborn.flac")
    good = real(clip, language="zh", **PLAIN | {"temperature": [0, 0.8], "best_of": 1})
    why = wb.explain(emulated(clip, language="zh"), good, copies=2)
    assert why.verdict == "rescued"
    assert why.cause == ("max_new_tokens", "temperature", "compression_ratio_threshold")
    assert "224 tokens, rejects the attempt for its compression" in why.summary[1]
    assert experiment(why, "faster-whisper as it is", "seeds").fails.of == 2


def test_precision_is_varied_on_real_ctranslate2(looping, verdict_only):
    """What int8 makes of the clip depends on the CPU. That it is tried and repeated does not."""
    good = real(LOOPS, compute_type="int8", **PLAIN)
    why = wb.explain(looping, good, copies=1)
    tried = experiment(why, "first attempt in int8", "the clip")
    assert (tried.evidence, tried.fails.hits) == ("measured on CTranslate2", "loop" in kinds(good))
    assert why.grades[1].grade in ("exact", "precision")
    assert not any("compute_type" in fix.settings for fix in why.fixes)


def test_a_gate_that_only_rounding_trips_does_not_end_the_search():
    """The threshold lies between the int8 score and the float32 one, wherever this CPU has them."""
    options = PLAIN | {"compute_type": "int8", "max_new_tokens": 12}
    attempt = (run := real(LOOPS, **options)).windows[0].attempt
    exact = wb.replay(
        LOOPS,
        run.tokens,
        backend="faster-whisper",
        model="tiny",
        listen=False,
        language="en",
        **options | {"compute_type": "float32"},
    )
    between = (attempt.avg_logprob + exact.windows[0].attempt.avg_logprob) / 2
    run = real(LOOPS, **options, log_prob_threshold=between)
    setup = Setup.of_trace(run)
    search = CauseSearch(
        Trials(setup, Excerpt(run.recording), SYMPTOMS["loop"], Expected(), 1), Log(None)
    )
    search.side("A", run, setup)
    (match,) = search.log.matches
    assert (match.grade, match.mismatch) == ("precision", "the gates decide differently")


def test_settings_that_each_suffice_are_all_named(looping, verdict_only):
    good = emulated(LOOPS, repetition_penalty=1.3, no_repeat_ngram_size=2, suppress_blank=True)
    why = wb.explain(looping, good, copies=2)
    assert (why.verdict, why.cause) == ("setting", ("repetition_penalty", "no_repeat_ngram_size"))
    assert sorted(why.alternatives) == [("no_repeat_ngram_size",), ("repetition_penalty",)]


def test_two_settings_that_are_needed_together_are_found_for_a_users_predicate(verdict_only):
    opening = 50364  # <|0.00|>
    bad = emulated(CLEAR, suppress_tokens=[opening])
    good = emulated(CLEAR, without_timestamps=False, repetition_penalty=1.01)
    why = wb.explain(bad, good, symptom=lambda run: opening not in run.tokens, copies=2)
    assert (why.verdict, why.cause) == ("setting", ("without_timestamps", "suppress_tokens"))
    assert why.alternatives == () and "together" in why.summary[1]


def test_a_loop_that_most_seeds_and_nudges_end_is_fragile(verdict_only):
    runs = (
        emulated(LOOPS, temperature=0.4, seed=seed, max_new_tokens=60, listen=False)
        for seed in range(100, 160)
    )
    unlucky = next(run for run in runs if "loop" in kinds(run))
    why = wb.explain(unlucky, emulated(LOOPS, beam_size=2), copies=4)
    assert (why.verdict, why.cause) == ("fragile", ())


def test_a_loop_on_both_sides_that_no_remedy_ends_is_the_models(looping, verdict_only):
    why = wb.explain(looping, real(LOOPS, **PLAIN), copies=2)
    assert (why.verdict, why.cause) == ("model", ())


def test_a_run_that_its_stated_settings_cannot_give_is_unexplained(clean):
    unpadded = emulated(CLEAR, padding="none")
    assert "loop" in kinds(unpadded)
    said_to_be_padded = wb.replay(CLEAR, unpadded.tokens, backend="trtllm", model="tiny")
    why = wb.explain(said_to_be_padded, clean)
    assert (why.verdict, why.grades[0].grade, why.fixes) == ("unexplained", "none", [])
    assert why.grades[0].step is not None and why.grades[0].gap > 0.01


@pytest.mark.filterwarnings("ignore:vocabulary-mismatch")
def test_the_wrong_tokenizer_is_named_and_its_fix_has_the_right_prompt(clean, verdict_only):
    why = wb.explain(emulated(CLEAR, vocabulary="large-v3"), clean, copies=1)
    assert (why.verdict, why.cause) == ("setting", ("vocabulary",))
    assert "[50258, 50259, 50359, 50363]" in why.fixes[0].snippet


def test_missing_timestamps_are_traced_to_the_rules_that_vllm_lacks(verdict_only):
    offline = {"backend": "vllm", "profile": "offline"}
    bad = emulated(CLEAR, **offline, decoder_prompt="<|startoftranscript|>")
    why = wb.explain(bad, real(CLEAR, beam_size=1, temperature=0), copies=1)
    assert (why.symptom, why.verdict) == ("timestamps-missing", "setting")
    assert ("timestamp_rules",) in (why.cause, *why.alternatives)
    assert ("decoder_prompt",) not in why.alternatives and "TimestampRules" in why.fixes[0].snippet
    for fix in why.fixes:
        options = offline | {"decoder_prompt": "<|startoftranscript|>"} | fix.settings
        assert max(emulated(CLEAR, **options).tokens) > 50364


def test_timestamps_that_were_never_asked_for_are_explained_too(clean, verdict_only):
    why = wb.explain(clean, emulated(CLEAR, without_timestamps=False), copies=1)
    assert why.verdict == "no-failure"
    why = wb.explain(clean, why.good, symptom="timestamps-missing", copies=1)
    assert (why.verdict, why.cause) == ("setting", ("without_timestamps",))
    assert "left out" in wb.explain(clean, clean, symptom="timestamps-missing", copies=1).caveats[0]


def test_a_clean_run_has_nothing_to_explain(clean, looping):
    assert wb.explain(clean).verdict == "no-failure"
    assert wb.explain(looping, symptom="no-speech").verdict == "no-failure"
    cut_short = emulated(CLEAR, max_new_tokens=5)
    assert "give the failing run first" in wb.explain(clean, cut_short).summary[1]


def test_every_fix_of_a_lone_run_works_when_its_settings_are_given_to_set(alone, capsys):
    assert 2 <= len(alone.fixes) <= 3
    for fix in alone.fixes:
        pairs = [f"--set={name}={spell(value)}" for name, value in fix.settings.items()]
        main(
            [
                "trace",
                str(LOOPS),
                "--backend=trtllm",
                "--model=tiny",
                "--no-listen",
                "--json",
                *pairs,
            ]
        )
        result = json.loads(capsys.readouterr().out)
        assert result["text"] == fix.text
        assert "loop" not in [finding["kind"] for finding in result["findings"]]


def test_only_what_fights_repeats_is_priced_on_them_and_other_harm_is_not_measured(alone):
    for fix in alone.fixes:
        assert (fix.harm_to_repeats is not None) == fights_repeats(fix)
        assert fix.harm is None and "not measured" in fix.price
        assert fix.whole.covered == 1 and (fix.cures is None or fix.cures.share >= 0.5)


def test_a_penalty_harms_real_repeats_and_the_guard_leaves_them_alone(looping):
    setup = Setup.of_trace(looping)
    trials = Trials(setup, Excerpt(looping.recording), SYMPTOMS["loop"], Expected(), 1)
    plain = setup.settings
    (rise,) = prices.harms(
        trials, plain, plain, [plain.replace(repetition_penalty=1.3)], prices.repeats()
    )
    side = RunUnderTest("A", looping, setup, plain)
    fixes = FixSearch(side, Judge(trials, plain, Yardstick(), None))
    (guard,) = prices.guard(fixes, [], prices.Controls())
    assert rise > 10 and guard.harm_to_repeats == 0 and guard.cost > 1


def test_the_mechanism_shows_each_repeat_raising_the_next(alone, looping):
    found, scores = alone.mechanism, looping.windows[0].attempt.steps.after
    assert found.step == wb.inspect(looping)[0].step + 1
    assert found.eot_probability == pytest.approx(np.exp(scores.eot_logprob[found.step]))
    assert found.rounds[0] < 0.5 and found.rounds[-1] > 0.9


def test_the_explanation_leads_its_report_and_is_plain_data(alone, tmp_path):
    page = wb.report(alone, tmp_path / "why.html").read_text(encoding="utf-8")
    assert page.index("Change:") < page.index("Proof") < page.index("step by step")
    assert "Change:" in alone._repr_html_()
    assert json.loads(json.dumps(alone.to_dict(), allow_nan=False))["fixes"][0]["settings"]


def assessed(run, expected=None, **changes):
    setup = Setup.of_trace(run)
    trials = Trials(setup, Excerpt(run.recording), SYMPTOMS["loop"], Expected(), 1)
    judge = Judge(trials, run.settings, Yardstick(), expected)
    return judge.assess(trials.on_clip(run.settings.replace(**changes), whole=True))


def test_a_cure_is_told_from_each_kind_of_mask(looping):
    judged = partial(assessed, looping)
    assert judged(repetition_penalty=1.3)[0] == "cure"
    assert judged(suppress_blank=True)[0] == "fails"
    assert judged(max_new_tokens=11) == ("mask", "A lower cap only cuts the loop short.")
    assert judged(no_speech_threshold=0) == ("mask", "The output is empty.")
    assert judged("", no_speech_threshold=0)[0] == "cure"


def test_a_ban_that_turns_the_loop_into_other_nonsense_is_a_mask(reference):
    run = emulated(shared("cases/loops/zh-bracket.flac"), language="zh")
    outcome, reason = assessed(run, no_repeat_ngram_size=3)
    assert outcome == "mask" and "owes nothing to the audio" in reason


def test_the_top_fix_is_confirmed_on_real_faster_whisper_in_its_own_options(verdict_only):
    bad = real(CLEAR, **PLAIN, max_new_tokens=20)
    why = wb.explain(bad, real(CLEAR, **PLAIN, max_new_tokens=100), copies=1)
    assert (why.symptom, why.verdict, why.cause) == ("truncated", "setting", ("max_new_tokens",))
    assert why.fixes[0].settings == {"max_new_tokens": 100}
    assert why.fixes[0].evidence == "measured on faster-whisper"
    assert why.script is None and why.caveats == []


def test_of_a_long_recording_the_verdict_takes_an_excerpt_and_the_fix_all(
    verdict_only, monkeypatch, reference
):
    slots = [read_audio(clip).samples for clip in (CLEAR, wb.bundled("real-repeats"), LOOPS)]
    audio = np.concatenate(
        [np.pad(slot, (0, 30 * RATE - len(slot))) for slot in slots[:2]] + slots[2:]
    )
    bad = emulated(audio, chunking="sequential")
    good = emulated(audio, chunking="sequential", no_repeat_ngram_size=2)
    heard, encode = [], Whisper.encode
    monkeypatch.setattr(
        Whisper, "encode", lambda model, mel, *more: heard.append(mel) or encode(model, mel, *more)
    )
    reference.forget()
    by_verdict = []
    why = wb.explain(bad, good, copies=1, on_verdict=lambda _: by_verdict.append(len(heard)))
    assert (why.verdict, why.cause) == ("setting", ("no_repeat_ngram_size",))
    assert "from 1:00 to" in why.caveats[0]
    assert not any(
        np.allclose(m, w.mel, atol=0.01) for m in heard[: by_verdict[0]] for w in bad.windows[:2]
    )
    ban = why.fixes[0]
    assert (ban.whole.covered, ban.harm) == (1, None) and ban.whole.after < ban.whole.before
    assert "loop" in [fault.kind for fault in ban.whole.ended if fault.seconds >= 60]


def test_an_interrupt_keeps_what_is_known(looping):
    def interrupt(doing, fraction):
        if doing == "Trying fixes":
            raise KeyboardInterrupt

    good = emulated(LOOPS, repetition_penalty=1.3)
    with listening(interrupt):
        why = wb.explain(looping, good, copies=1)
    assert (why.complete, why.cause, why.fixes) == (False, ("repetition_penalty",), [])


def test_runs_that_cannot_be_compared_are_refused_with_the_difference(looping, clean, tmp_path):
    def refused(words, *runs, **options):
        with pytest.raises(wb.InputError, match=words):
            wb.explain(*runs, **options)

    refused("different audio: two-talkers.flac .* and one-talker.flac", looping, clean)
    refused("only a transcript", transcript("words"))
    refused("not the audio that was traced", looping, audio=CLEAR)
    refused("other weights than the traced model", looping, model="base")
    refused("Did you mean 'loop'", looping, symptom="loops")
    moved = replace(looping, recording=None, audio=replace(looping.audio, path="gone.wav"))
    refused("It was at gone.wav", moved)


def test_transcripts_are_explained_from_the_shell_with_flags(
    looping, tmp_path, capsys, verdict_only
):
    (tmp_path / "bad.txt").write_text(looping.text)
    (tmp_path / "good.txt").write_text(emulated(LOOPS, repetition_penalty=1.3).text)
    command = ["explain", str(tmp_path / "bad.txt"), str(tmp_path / "good.txt"), "--copies=1"]
    assert main(command) == 2
    assert "needs --audio, --model, --bad-backend" in capsys.readouterr().err
    command += [f"--audio={LOOPS}", "--model=tiny", "--bad-backend=trtllm", "--good-backend=trtllm"]
    command += [
        "--good-set=repetition_penalty=1.3",
        f"--script={tmp_path / 'confirm.py'}",
        "--json",
    ]
    assert main(command) == 0
    result = json.loads(capsys.readouterr().out)
    assert (result["verdict"], result["cause"]) == ("setting", ["repetition_penalty"])
    assert "repetition_penalty=1.3" in (tmp_path / "confirm.py").read_text()


def test_a_perturbed_copy_sounds_the_same():
    audio = read_audio(CLEAR)
    noisy, delayed = perturbed(audio, 1, delayed=False).samples, perturbed(audio, 1).samples
    level = 20 * np.log10((noisy - audio.samples).std() / audio.samples.std())
    assert level == pytest.approx(-50, abs=0.5)
    np.testing.assert_allclose(delayed[16:], audio.samples[:-16], atol=0.01)


def test_no_two_copies_have_the_same_delay():
    click = Audio(np.eye(1, RATE, 100, dtype=np.float32)[0])
    delays = {int(perturbed(click, index).samples.argmax()) - 100 for index in range(1, 17)}
    assert len(delays) == 16 and RATE // 1000 <= min(delays) < max(delays) <= RATE // 100


def test_a_copy_does_not_bury_a_quiet_voice():
    loud = read_audio(CLEAR).samples
    samples, quiet = np.concatenate([loud, loud / 200]), slice(len(loud) + RATE, -RATE // 4)
    noise = perturbed(Audio(samples), 1, delayed=False).samples - samples
    assert 0 < noise[quiet].std() < samples[quiet].std() / 20


@given(st.integers(1000, 1160))
def test_a_copy_has_one_mel_whatever_the_engine_sees_past_its_end(length):
    samples = perturbed(Audio(read_audio(LOOPS).samples[RATE:][:length]), 1).samples
    assert np.array_equal(log_mel(samples, 80, tail="reflect"), log_mel(samples, 80, tail="zeros"))


@given(st.lists(st.frozensets(st.sampled_from("abcdefg"), min_size=1), max_size=3))
def test_the_sets_found_work_and_none_can_be_cut_down(sufficient):
    def works(names):
        return any(needed <= set(names) for needed in sufficient)

    found = smallest_sets(tuple("abcdefg"), lambda sets: [works(names) for names in sets])
    assert bool(found) == bool(sufficient)
    for names in found:
        assert works(names) and not any(works(set(names) - {name}) for name in names)
    smallest = min(map(len, sufficient), default=9)
    if smallest <= 2:
        assert set(map(frozenset, found)) == {s for s in sufficient if len(s) == smallest}


def test_rounding_in_a_window_of_a_long_recording_is_not_taken_for_other_settings():
    """Four bits part from float32 on any CPU, and by no more than their tie."""
    audio = np.pad(read_audio(LOOPS).samples, (0, 70 * RATE))
    options = {"chunking": "sequential", "clip_timestamps": [0, 30], "max_new_tokens": 20}
    run = emulated(audio, compute_type="int4_float16", replay=False, **options)
    setup, excerpt = Setup.of_trace(run), Excerpt.between(0, 30, 0, run.recording, run)
    search = CauseSearch(Trials(setup, excerpt, SYMPTOMS["loop"], Expected(), 1), Log(None))
    search.side("A", run, setup)
    (match,) = search.log.matches
    assert match.grade == "precision" and match.gap > 0
