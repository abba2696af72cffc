from dataclasses import replace

import pytest

import workbench as wb
from tests.material import emulated, kinds, transcript
from workbench.traces.loading import from_record
from workbench.traces.values import _record


def test_forcing_the_chosen_token_gives_the_run_again(looping):
    again = wb.branch(looping, 9, force=looping.tokens[9])
    assert again.tokens == looping.tokens and again.text == looping.text
    original = looping.windows[0].attempt
    assert again.windows[0].attempt.avg_logprob == pytest.approx(original.avg_logprob, abs=1e-2)


def test_a_ban_takes_the_runner_up_and_leaves_the_loop(looping):
    step = wb.inspect(looping)[0].step
    result = wb.branch(looping, step, ban=" old")
    runner_up = looping.windows[0].attempt.steps.after.ids[step, 1]
    assert result.tokens[: step + 1] == [*looping.tokens[:step], runner_up]
    assert "loop" not in kinds(result)
    assert wb.compare(looping, result).first_step == step


def test_a_ban_holds_at_one_step_unless_onward(clean):
    the = clean.tokens[3]
    assert clean.spelling.label(the) == "␣the"
    assert the in wb.branch(clean, 1, ban=the).tokens
    assert the not in wb.branch(clean, 1, ban=the, onward=True).tokens


def test_a_second_ban_keeps_the_first_even_through_a_file(looping, tmp_path):
    old = looping.tokens[9]
    first = wb.branch(looping, 9, ban=old, onward=True)
    second = wb.branch(first.save(tmp_path / "first.trace"), 9, ban=first.tokens[9])
    steps = second.windows[0].attempt.steps
    assert second.tokens[9] == looping.windows[0].attempt.steps.after.ids[9, 2]
    assert old not in second.tokens[9:] and len(second.notes) == 2
    assert steps.before.ids[9, 0] == old and old not in steps.after.ids[9:]
    assert steps.after.ids[9, 0] == second.tokens[9]
    assert steps.rules[steps.overruled_by[9]].startswith("ban from step 9")


def test_a_branch_saved_before_overrides_were_stored_keeps_its_bans(looping):
    first = wb.branch(wb.branch(looping, 3, force=looping.tokens[3]), 9, ban=" old", onward=True)
    notes = [
        f"A branch of window 0, attempt 0 (emulated): {o.description}. " for o in first.overrides
    ]
    header = _record(replace(first, notes=tuple(notes)))
    del header["overrides"]
    forced, banned = from_record(header).overrides
    assert (forced.description, banned) == (first.overrides[0].description, first.overrides[1])


def test_the_notes_drop_a_forced_token_that_an_earlier_branch_undoes(clean):
    forced = wb.branch(clean, 5, force=" a")
    assert len(wb.branch(forced, 6, force=" the").notes) == 2
    (note,) = wb.branch(forced, 2, force=clean.tokens[2]).notes
    assert "at step 2" in note


def test_a_branch_of_a_saved_real_run_needs_no_audio_and_says_it_is_emulated(recovered, tmp_path):
    result = wb.branch(recovered.save(tmp_path / "run.trace"), 2, force=" a", attempt=0)
    assert recovered.evidence == "measured" and result.evidence == "emulated"
    assert result.windows[0].attempt.steps.after.evidence == "emulated"
    assert result.settings.compute_type == "float32"
    assert "␣a forced at step 2" in result.notes[-1]
    assert wb.load(result.save(tmp_path / "branch.trace")).tokens == result.tokens


def test_beams_go_on_from_the_branch():
    run = emulated(wb.bundled("one-talker"), beam_size=2, length_penalty=1)
    assert wb.branch(run, 4, force=run.tokens[4]).tokens == run.tokens
    assert wb.branch(run, 4, ban=run.tokens[4]).tokens[4] != run.tokens[4]


def test_a_forced_token_can_end_the_text_or_fill_the_cap(looping):
    ended = wb.branch(looping, 3, force="<|endoftext|>").windows[0].attempt
    assert (ended.stop, list(ended.tokens)) == ("eot", looping.tokens[:3])
    capped = wb.branch(looping, 95, force=" a").windows[0].attempt
    assert (capped.stop, len(capped.tokens)) == ("cap", 96)


def test_a_forced_token_that_a_rule_masks_has_no_mean_log_probability(recovered):
    assert wb.branch(recovered, 2, force="(").windows[0].attempt.avg_logprob is None


@pytest.mark.parametrize(
    ("step", "change", "reason"),
    [
        (96, {"force": 1}, "no step 96"),
        (1.5, {"force": 1}, "no step 1.5"),
        (0, {}, "either a token"),
        (0, {"force": 1, "ban": 2}, "either a token"),
        (0, {"force": "two words"}, "not one token"),
        (0, {"ban": [60000]}, "from 0 to 51864"),
        (0, {"ban": 1, "window": 1}, "no window 1"),
        (0, {"ban": range(51865)}, "leave no token"),
    ],
)
def test_a_bad_request_is_refused_with_its_reason(looping, step, change, reason):
    with pytest.raises(wb.InputError, match=reason):
        wb.branch(looping, step, **change)


def test_other_weights_and_transcripts_are_refused(looping):
    other = replace(looping, model=replace(looping.model, fingerprint="other"))
    with pytest.raises(wb.InputError, match="has other weights than"):
        wb.branch(other, 0, ban=1)
    with pytest.raises(wb.InputError, match="no steps"):
        wb.branch(transcript("words"), 0, ban=1)
