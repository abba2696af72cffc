"""What a fix does to the whole recording, and which fixes are shown."""

from dataclasses import replace

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from workbench.analysis.symptoms import Expected
from workbench.audio import RATE, Audio
from workbench.experiments.explain.fixes import shortlist
from workbench.experiments.explain.result import Fix
from workbench.experiments.explain.trials import Excerpt
from workbench.experiments.explain.whole import Baseline, SpokenText, rises
from workbench.traces import Segment, Trace
from workbench.traces.hearing import Hearing, Passage

LINES = (
    "The ferry leaves the harbour at seven and never waits.",
    "Our kitchen was painted green during that long winter.",
    "Nobody expected rain to last for three whole days.",
)


def timed(*lines):
    return Trace(tuple(Segment(4 * n, 4 * n + 4, f" {line}") for n, line in enumerate(lines)))


def against_reference(before, after):
    span = Excerpt(Audio(np.zeros(12 * RATE, np.float32)))
    return Baseline(before, span, 12, Expected(" ".join(LINES))).against(after, "emulated")


def test_a_loss_is_told_with_its_time_though_a_gain_beside_it_is_as_large():
    run = against_reference(timed("", *LINES[1:]), timed(LINES[0], "", LINES[2]))
    (worse,) = [span for span in run.whole.worse if span.kind == "word-errors"]
    assert 4 <= worse.seconds < worse.until <= 8.1 and worse.state == "has 9 more errors"
    assert run.whole.after < run.whole.before and not run.is_worse


def test_a_fix_that_loses_more_than_it_gains_is_worse():
    run = against_reference(timed("", *LINES[1:]), timed(LINES[0], "", ""))
    assert run.is_worse and "gets worse" in run.whole.message


def test_a_fault_that_was_there_before_is_left_and_no_side_effect():
    looping = "and then " * 30
    run = against_reference(timed("", LINES[1], looping), timed(LINES[0], LINES[1], looping))
    assert run.whole.worse == () and "loop" in [fault.kind for fault in run.whole.left]


def test_other_words_are_no_errors_where_the_listener_is_unsure_but_a_flood_of_them_is():
    words = tuple((float(n), -2.0, f" {word}") for n, word in enumerate(LINES[0].split()))
    spoken = SpokenText.of_hearing(
        Hearing("tiny", ((0, 10),), (Passage(0, 10, "together", words, clear=False),))
    )
    assert sum(spoken.errors(LINES[1])) == 0 and sum(spoken.errors("again " * 30)) == 20
    assert sum(spoken.errors(" ".join(LINES))) == 0  # it may have missed those


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 3)), max_size=30))
def test_the_stretches_that_rise_are_apart_and_hold_all_of_the_net_rise(pairs):
    before, after = [a for a, _ in pairs], [b for _, b in pairs]
    found = list(rises(before, after))
    places = [index for part, _ in found for index in part]
    assert places == sorted(set(places))
    assert all(more == sum(after[i] - before[i] for i in part) > 0 for part, more in found)
    assert sum(more for _, more in found) >= sum(after) - sum(before)


def cure(error_rate=0.05, **settings):
    fix = Fix(
        str(settings),
        settings,
        "cure",
        "",
        "",
        None,
        "argument",
        (),
        None,
        1,
        None,
        None,
        None,
        "emulated",
    )
    return replace(fix, error_rate=error_rate)


def test_a_fix_is_not_shown_again_with_an_unrelated_setting():
    winner = cure(multilingual=True)
    padded = [
        cure(0.03, multilingual=True, **{name: True}) for name in ("vad_filter", "level_audio")
    ]
    assert shortlist([*padded, winner], ()) == [winner]


def test_one_more_setting_is_worth_it_if_it_ends_another_fault():
    alone = replace(cure(multilingual=True), remains=("speech-skipped",))
    both = cure(multilingual=True, level_audio=True)
    assert shortlist([alone, both], ("multilingual",)) == [both]


def test_all_penalties_are_one_idea():
    fixes = [cure(repetition_penalty=1.1), cure(no_repeat_ngram_size=3), cure(beam_size=2)]
    assert shortlist(fixes, ()) == [fixes[0], fixes[2]]
