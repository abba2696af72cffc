"""Two runs, aligned on their text."""

import io
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.figure import Figure

import workbench as wb
from workbench.traces import Attempt, Segment
from workbench.views.focus import Focus
from workbench.views.pair import StepAlignment


def writing(run, tokens, stop="eot"):
    window = replace(run.windows[0], attempts=(Attempt(tuple(tokens), stop),), kept=0)
    text = Segment(0, window.end, run.spelling.decode(tokens), 0)
    return replace(run, windows=(window,), segments=(text,), hearing=None)


def test_a_timestamp_shifts_no_word_against_its_twin(looping, timed):
    ax = Figure().subplots()
    ours, theirs = wb.plots.overlay(looping, timed, "entropy", ax=ax)
    back = [run.spelling.labels(run.tokens).index("␣back") for run in (looping, timed)]
    assert back[0] != back[1] and ours.get_xdata()[back[0]] == theirs.get_xdata()[back[1]]
    np.testing.assert_array_equal(theirs.get_ydata(), timed.windows[0].attempt.steps.after.entropy)
    deciding = wb.compare(looping, timed).deciding
    steps = f"step {deciding.a.place.step} of A ({deciding.b.place.step} of B)"
    assert steps in ax.get_title("left")
    assert f"The runs part at {steps}." in wb.summary([looping, timed], redact=True)


def test_the_figure_says_where_they_part_what_lost_and_how_the_loop_feeds_itself(looping, timed):
    comparison = wb.compare(looping, timed)
    figure = wb.plots.overview(comparison, figure=Figure())
    sides = comparison.deciding.a, comparison.deciding.b
    chosen = [next(each for each in side.candidates if each.chosen) for side in sides]
    ours, theirs = (candidate.label.removeprefix("␣") for candidate in chosen)
    assert "A (TensorRT-LLM, emulated) loops" in figure.get_suptitle()
    assert f"A chooses “{ours}”, and B “{theirs}”" in figure.get_suptitle()
    titled = {ax.get_title("left").split(":")[0]: ax for ax in figure.axes}
    assert {"Logits", "Entropy", "Repetition", "A's loop feeds itself"} <= titled.keys()
    rivals = titled["The rivals where they part"]
    assert {ours, theirs} <= {label.get_text() for label in rivals.get_yticklabels()}
    widths = [bar.get_width() for bar in rivals.patches]
    assert all(pytest.approx(each.probability, abs=1e-4) in widths for each in chosen)


def test_where_a_timestamp_differs_first_that_is_the_parting(timed):
    first = timed.spelling.layout.first_timestamp
    words = [token for token in timed.tokens if token < first]
    a = writing(timed, [first, *words[:4], first + 150, first + 150, *words[4:8]])
    for ending in (words[4:8], words[12:20]):
        b = writing(timed, [first, *words[:4], first + 200, first + 200, *ending])
        wb.plots.overlay(a, b, "repeat_count", ax=(ax := Figure().subplots()))
        assert (
            ax.get_title("left") == "They part at step 5: A chooses “<|3.00|>”, and B “<|4.00|>”."
        )


def test_words_that_a_run_leaves_to_its_next_window_are_no_parting(clean):
    whole, cut = writing(clean, clean.tokens[:12]), writing(clean, clean.tokens[:8])
    (window,) = cut.windows
    for resumes_at, forks in ((window.end - 2, ()), (window.end, ((8, 8),))):
        onward = replace(cut, windows=(window, replace(window, start=resumes_at)))
        assert StepAlignment.of(Focus.on(whole), Focus.on(onward)).forks == forks


def test_lost_speech_is_marked_and_named(skipping):
    (finding,) = wb.inspect(skipping)
    ax = Figure().subplots()
    wb.plots.overlay(skipping, skipping, "entropy", ax=ax)
    assert {line.get_xdata()[0] for line in ax.lines if line.get_lw() == 4} == {finding.step - 0.5}
    (legend,) = wb.plots.overview(skipping, skipping, figure=Figure()).legends
    assert legend.get_texts()[-1].get_text() == "the loss of speech"


def test_a_range_shows_only_its_own_tokens(looping, timed):
    texts = wb.plots.overview(looping, timed, steps=(5, 8), figure=Figure()).axes[0].texts
    assert [text.get_text() for text in texts] == 2 * ["the", "back", "of", "the"]


def test_runs_that_agree_or_have_no_numbers_or_no_text_are_still_drawn(looping):
    bare, silent = writing(looping, looping.tokens[:8], "cap"), writing(looping, [])
    for a, b, said in (
        (looping, looping, "the same tokens"),
        (looping, bare, "until one of them stops"),
        (silent, looping, "A chooses “(end)”, and B “They”"),
    ):
        figure = wb.plots.overview(a, b, figure=Figure())
        figure.savefig(io.BytesIO(), dpi=20)
        assert said in figure.get_suptitle()


@settings(max_examples=40)
@given(st.data())
def test_every_step_has_a_column_in_order_and_a_fork_is_one_column(timed, data):
    pool = st.sampled_from(list(dict.fromkeys(timed.tokens))[:9])
    shared = data.draw(st.lists(pool, max_size=8))
    ends = st.lists(pool, max_size=6)
    runs = [
        writing(timed, data.draw(ends) + shared + data.draw(ends), stop)
        for stop in ("eot", data.draw(st.sampled_from(["eot", "cap"])))
    ]
    aligned = StepAlignment.of(*map(Focus.on, runs))
    for focus, columns in zip(aligned.sides, aligned.columns, strict=True):
        assert len(columns) == len(focus.chosen) and (np.diff(columns) > 0).all()
    assert set(np.concatenate(aligned.columns)) == set(range(aligned.width))
    for a, b in aligned.forks:
        assert aligned.columns[0][a] == aligned.columns[1][b]
