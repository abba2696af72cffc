import ast
import logging
from pathlib import Path

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import workbench as wb
from tests import trtllm_stand_in as stand_in
from tests.material import emulated, shared
from workbench.analysis.symptoms.loop import token_loops
from workbench.standalone import loop_guard
from workbench.standalone.loop_guard import find_loop, guarded


@pytest.fixture(scope="module")
def runner(tmp_path_factory):
    """As the example makes it for greedy search: it would refuse a second beam."""
    return stand_in.load(stand_in.write_engine(tmp_path_factory.mktemp("engine")), max_beam_width=1)


def test_only_the_looping_item_is_decoded_again(runner, looping, clean, caplog):
    repeats = emulated(wb.bundled("real-repeats"))
    call = stand_in.example_call([run.windows[0].mel for run in (clean, looping, repeats)])
    call |= {
        "bad_words_list": [[[1]], [[2]], [[7]]],
        "output_log_probs": True,
        "output_cum_log_probs": True,
    }
    calls = []

    def generate(batch_input_ids, **options):
        calls.append((options["bad_words_list"], runner.generate(batch_input_ids, **options)))
        return calls[-1][1]

    with caplog.at_level(logging.INFO, "loop_guard"):
        outputs = guarded(generate)(**call)
    plain, again = calls[0][1], calls[-1][1]
    assert all(words == [[[2]]] for words, _ in calls[1:])
    assert caplog.messages == ["Item 1 looped, and was decoded again."]
    assert token_loops(stand_in.generated(plain, 1), looping.spelling)
    assert stand_in.generated(outputs, 1) == stand_in.generated(again)
    assert not token_loops(stand_in.generated(outputs, 1), looping.spelling)
    assert outputs["cum_log_probs"][1] == again["cum_log_probs"][0]
    for key in plain:
        assert torch.equal(outputs[key][[0, 2]], plain[key][[0, 2]]), key


def test_a_loop_that_no_retry_ends_is_returned_with_a_warning(runner, looping, caplog):
    call = stand_in.example_call([looping.windows[0].mel]) | {
        "return_dict": False,
        "max_new_tokens": 30,
    }
    ids = guarded(runner.generate, retries=[{"length_penalty": 1.0}])(**call)
    assert find_loop(ids[0, 0, 4:34].tolist())
    assert caplog.messages == ["Item 0 still loops after 1 retries."]


def test_a_call_that_the_guard_cannot_read_is_refused(runner):
    with pytest.raises(ValueError, match="end_id"):
        guarded(runner.generate)([])
    with pytest.raises(ValueError, match="no streaming"):
        guarded(runner.generate)([], end_id=1, streaming=True)


def test_it_sees_the_reported_loop_which_the_compression_gate_misses(clean):
    tokens = clean.spelling.encode
    assert find_loop(tokens(wb.load(shared("cases/loop-trtllm.txt")).text), capped=True) == (
        66,
        1,
        30,
    )
    for text in (
        wb.load(shared("cases/loop-faster-whisper.txt")).text,
        " no, no, no, no, no",
        "對對對",
    ):
        assert find_loop(tokens(text)) is None


@given(st.integers(0, 20), st.integers(1, 8), st.integers(8, 12), st.integers(0, 5))
def test_a_long_run_is_found_wherever_it_lies(lead, period, count, tail):
    tokens = [*range(100, 100 + lead), *list(range(period)) * count, *range(200, 200 + tail)]
    assert find_loop(tokens) == (lead, period, count)


def test_the_file_needs_only_the_standard_library():
    nodes = list(ast.walk(ast.parse(Path(loop_guard.__file__).read_text(encoding="utf-8"))))
    imported = {n.module for n in nodes if isinstance(n, ast.ImportFrom)}
    imported |= {alias.name for n in nodes if isinstance(n, ast.Import) for alias in n.names}
    assert imported == {"__future__", "logging", "collections.abc", "typing"}
