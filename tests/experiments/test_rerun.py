import numpy as np
import pytest

import workbench as wb
from tests.material import emulated, real
from workbench.audio import read_audio

CLIP = wb.bundled("one-talker")


@pytest.fixture(scope="module")
def long():
    return real(np.tile(read_audio(CLIP).samples, 5), beam_size=1, temperature=0, replay=False)


def test_a_window_alone_gives_the_engines_tokens_at_the_engines_times(long):
    alone, source = wb.rerun(long, 1), long.windows[1]
    (window,) = alone.windows
    assert len(source.prompt) > 20 and window.prompt == source.prompt
    assert alone.tokens == list(source.attempt.tokens) and alone.evidence == "emulated"
    times = [(s.start, s.end) for s in long.segments if s.window == 1]
    assert [(s.start, s.end) for s in alone.segments] == times


def test_a_changed_prompt_keeps_the_previous_text_unless_told_not_to(long):
    prompt, short = long.windows[1].prompt, {"max_new_tokens": 2}
    assert wb.rerun(long, 1, task="translate", **short).windows[0].prompt[:-1] == prompt[:-1]
    forgotten = wb.rerun(long, 1, condition_on_previous_text=False, **short)
    assert forgotten.windows[0].prompt == prompt[-3:]


def test_a_sampled_window_draws_the_same_again_from_a_saved_trace(tmp_path):
    options = {"chunking": "overlap", "chunk_length": 5, "temperature": 1.5, "max_new_tokens": 6}
    run = emulated(CLIP, backend="vllm", language="en", **options)
    assert wb.rerun(run.save(tmp_path / "a.trace"), 1).tokens == list(run.windows[1].attempt.tokens)


@pytest.mark.parametrize(
    ("window", "options", "words"),
    [
        (9, {}, "no window 9"),
        (0, {"chunking": "overlap"}, "moves the windows"),
        (0, {"audio": CLIP}, "not the audio"),
        (0, {"beam_sise": 2}, "beam_size"),
    ],
)
def test_what_cannot_be_rerun_is_bad_input(long, window, options, words):
    with pytest.raises(wb.InputError, match=words):
        wb.rerun(long, window, **options)
