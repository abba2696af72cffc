import io
import re
import warnings
from dataclasses import replace

import matplotlib
import numpy as np
import pytest
from matplotlib.figure import Figure

import workbench as wb
from tests.material import emulated, real, transcript


def test_the_plots_draw_the_traces_own_numbers_and_say_where_they_come_from(looping, recovered):
    after = looping.windows[0].attempt.steps.after
    axes = Figure().subplots(5)
    before = dict(matplotlib.rcParams)
    np.testing.assert_array_equal(
        wb.plots.entropy(looping, ax=axes[0])[0].get_ydata(), after.entropy
    )
    np.testing.assert_array_equal(
        wb.plots.end_of_text(looping, ax=axes[1])[1].get_ydata(), after.eot_logprob
    )
    np.testing.assert_allclose(
        wb.plots.logits(looping, ax=axes[2])[1].get_ydata(), after.logits[:, 0], atol=1e-4
    )
    assert wb.plots.repetition(looping, ax=axes[3])[0].get_ydata()[-1] > 8
    assert wb.plots.spectrogram(looping, ax=axes[4])[0].get_array().size == 80 * 3000
    assert [ax.get_title("right") for ax in axes] == ["emulated"] * 5
    assert "padding with the mel value 0.0" in axes[4].get_title("left")
    lines = wb.plots.overlay(looping, recovered, "margin", ax=Figure().subplots())
    assert [line.get_label() for line in lines] == ["A: emulated", "B: measured"]
    assert dict(matplotlib.rcParams) == before


def test_any_script_and_any_dollar_sign_is_drawn_without_a_missing_glyph():
    text = "欸彈 한글 かな $\\x$ สวัสดี 😀"
    run = real(
        wb.bundled("noise"),
        prefix=text * 3,
        emulate=True,
        beam_size=1,
        temperature=0,
        max_new_tokens=30,
    )
    with warnings.catch_warnings():
        warnings.filterwarnings("error", ".*[Gg]lyph.*")
        figure = wb.plots.overview(run, figure=Figure())
        figure.savefig(io.BytesIO())
    labels = [
        label.get_text()
        for ax in figure.axes
        for top in ax.child_axes
        for label in top.get_xticklabels()
    ]
    assert "欸" in labels and "彈" in labels and not re.search("‹[0-9a-f]", "".join(labels))


def test_a_long_attempts_text_is_whole_and_no_smaller_with_its_loop_folded(looping):
    ax = Figure((11, 3)).subplots()
    wb.plots.logits(looping, ax=ax)
    labels = ax.child_axes[0].get_xticklabels()
    written = " ".join(" ".join(label.get_text() for label in labels).split())
    assert written == "They rode the aggress on the back of the old × 87"
    assert {label.get_fontsize() for label in labels} == {10}


def test_end_of_text_is_drawn_where_it_is_chosen_although_the_steps_before_mask_it():
    run = emulated(wb.bundled("one-talker"), without_timestamps=False, timestamp_rules=True)
    last, ax = len(run.tokens), Figure().subplots()
    _, line, masked, chosen = wb.plots.end_of_text(run, ax=ax)
    assert f"step {last}" in ax.get_title("left") and list(chosen.get_xdata()) == [last]
    assert list(masked.get_xdata()) == list(np.flatnonzero(np.isnan(line.get_ydata())))


def test_a_window_is_laid_only_over_one_that_heard_the_same_audio(long_run, looping):
    assert wb.plots.overlay(long_run, looping, ax=Figure().subplots())
    with pytest.raises(wb.InputError, match="no window like A's window 2"):
        wb.plots.overlay(long_run, looping, window=2, ax=Figure().subplots())


def test_what_cannot_be_plotted_is_refused_with_the_reason(looping):
    with pytest.raises(wb.InputError, match="no steps to show"):
        wb.plots.entropy(transcript("words"))
    with pytest.raises(wb.InputError, match="no attempt 2"):
        wb.plots.entropy(looping, attempt=2)
    with pytest.raises(wb.InputError, match="Did you mean 'entropy'"):
        wb.plots.overlay(looping, looping, "entropie")


def test_a_single_step_can_be_plotted():
    figure = wb.plots.overview(emulated(wb.bundled("noise"), max_new_tokens=1), figure=Figure())
    assert "runs into the token cap" in figure.get_suptitle()


def test_a_spectrogram_that_no_engine_showed_is_not_called_measured(recovered):
    clip = wb.bundled("one-talker")
    replayed = wb.replay(clip, "The ferry", backend="faster-whisper", model="tiny", listen=False)
    runs = recovered, replayed, replace(recovered, backend="whisper.cpp")
    axes = Figure().subplots(3)
    for run, ax in zip(runs, axes, strict=True):
        wb.plots.spectrogram(run, ax=ax)
    labels = [ax.get_title("right").split(",")[0] for ax in axes]
    assert labels == ["mel measured", "mel replayed", "mel replayed"]
