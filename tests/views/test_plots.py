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
        wb.plots.logits(looping, ax=axes[2])[1].get_ydata(), after.logprob, atol=1e-4
    )
    raw = wb.plots.logits(looping, raw=True, ax=Figure().subplots())[1]
    np.testing.assert_allclose(raw.get_ydata(), after.logits[:, 0], atol=1e-4)
    assert wb.plots.repetition(looping, ax=axes[3])[0].get_ydata()[-1] > 8
    assert wb.plots.spectrogram(looping, ax=axes[4])[0].get_array().size == 80 * 3000
    assert [ax.get_title("right") for ax in axes] == ["emulated"] * 5
    assert "padding with the mel value 0.0" in axes[4].get_title("left")
    lines = wb.plots.overlay(looping, recovered, "margin", ax=Figure().subplots())
    ours, theirs = (line.get_label() for line in lines)
    assert ours == "A: trtllm example-file [emulated]"
    assert theirs.startswith("B: faster-whisper") and theirs.endswith("[measured]")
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


def test_the_rivals_are_named_where_the_loop_begins(looping):
    ax, after = Figure().subplots(), looping.windows[0].attempt.steps.after
    wb.plots.logits(looping, ax=ax)
    rival = looping.spelling.decode([after.ids[9, 1]]).strip()
    said = f"step 9: “old” beats “{rival}” by {after.margin[9]:.2f}"
    assert said in [text.get_text().strip() for text in ax.texts]


@pytest.mark.parametrize("name", ["logits", "entropy", "end_of_text", "repetition"])
def test_a_range_of_steps_is_all_that_is_drawn(looping, name):
    ax = Figure().subplots()
    line = getattr(wb.plots, name)(looping, steps=(5, 20), ax=ax)[0]
    assert set(line.get_xdata()) == set(range(5, 21)) and ax.get_xlim() == (4, 21)


def test_a_range_of_seconds_picks_its_window_and_the_steps_spoken_in_it(long_run):
    window, axes = long_run.windows[2], Figure().subplots(3)
    span = window.start + 1, window.start + 3
    (line,) = wb.plots.entropy(long_run, seconds=span, ax=axes[0])
    steps = np.array(line.get_xdata())
    np.testing.assert_array_equal(line.get_ydata(), window.attempt.steps.after.entropy[steps])
    assert 1 < len(steps) < len(window.attempt.tokens)
    assert 1 <= np.median(window.attempt.steps.attention[steps]) <= 3
    wb.plots.spectrogram(long_run, seconds=span, ax=axes[1])
    assert axes[1].get_xlim() == pytest.approx((1, 3))
    wb.plots.timeline(long_run, seconds=span, ax=axes[2])
    assert axes[2].get_xlim() == pytest.approx(span)
    assert [text.get_text() for text in axes[2].texts] == ["2"]


@pytest.mark.parametrize(
    ("asked", "reason"),
    [
        ({"steps": (200, 300)}, "go up to 95"),
        ({"steps": (9, 3)}, "the lower first"),
        ({"steps": 9}, "two numbers"),
        ({"seconds": ("a", "b")}, "two numbers"),
        ({"seconds": (40, 50)}, "no window between 40 and 50"),
        ({"seconds": (40, 50), "window": 0}, "is from 0.0 to 12.5 s"),
        ({"seconds": (1, 2), "steps": (1, 2)}, "not both"),
    ],
)
def test_a_range_that_holds_nothing_is_refused(looping, asked, reason):
    with pytest.raises(wb.InputError, match=reason):
        wb.plots.entropy(looping, **asked, ax=Figure().subplots())


def test_a_long_text_against_its_sound_shows_the_words_around_its_fault(invented, monkeypatch):
    def words(**asked):
        artists = wb.plots.text_against_sound(invented, **asked, ax=Figure().subplots())
        return {artist.get_text() for artist in artists if hasattr(artist, "get_text")}

    wb.plots.text_against_sound(invented, ax=(ax := Figure().subplots()))
    assert "not in the audio" in {text.get_text().strip() for text in ax.texts}
    assert "leaves" in words(seconds=(0, 2)) and "meeting" not in words(seconds=(0, 2))
    monkeypatch.setattr("workbench.views.plots.recording._MOST_WORDS", 20)
    monkeypatch.setattr("workbench.views.plots.recording._CLOSEUP", 4)
    assert "subscribe" in words() and "leaves" not in words()
