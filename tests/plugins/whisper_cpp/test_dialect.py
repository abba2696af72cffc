"""A window that counts up to its last timestamp, and the entropy gate. No model is needed."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from workbench.backends import backend_named
from workbench.checkpoints import open_checkpoint
from workbench.decoding import fallback, segments
from workbench.decoding.request import Decoded, Request
from workbench.plugins.whisper_cpp.dialect import longest_matches, recent_entropy
from workbench.vocabulary import MULTILINGUAL

SETTINGS = backend_named("whisper.cpp").resolve({}, "library")
PROMPT = (MULTILINGUAL.sot, MULTILINGUAL.language("en"), MULTILINGUAL.transcribe)


def at(seconds):
    return MULTILINGUAL.first_timestamp + round(50 * seconds)


def gates(tokens, stop="eot", frames=3000):
    request = Request(SETTINGS, open_checkpoint("tiny").vocabulary, np.zeros(0), frames, PROMPT)
    return fallback.failures(request, Decoded(tuple(tokens), stop, -1.0))


@given(st.integers(1, 32), st.integers(0, 20))
def test_a_cycle_of_eleven_tokens_fails_the_entropy_gate_and_one_of_twelve_passes(period, extra):
    looping = [100 + step % period for step in range(33 + extra)]
    entropy = recent_entropy(looping)
    assert (entropy < 2.4) == (period <= 11) and recent_entropy(looping[:32]) is None


@pytest.mark.parametrize(
    ("tokens", "stop", "frames", "wanted"),
    [
        ([at(0), *[7] * 40, at(9)], "eot", 3000, ("entropy_threshold",)),
        ([at(0), 7, at(9), at(9), *[7] * 40], "eot", 3000, ()),  # the loop is cut off unseen
        ([at(0), 7], "eot", 3000, ("seeks_by_last_timestamp",)),
        ([at(0), 7], "eot", 2999, ()),
        ([at(0), 7, at(14.98), at(14.98), 7], "cap", 3000, ("seeks_by_last_timestamp",)),
        ([at(0), 7, at(15), at(15), 7], "cap", 3000, ()),
    ],
)
def test_an_attempt_is_judged_up_to_its_last_timestamp(tokens, stop, frames, wanted):
    assert gates(tokens, stop, frames) == wanted


@given(st.lists(st.sampled_from([7, 8, *map(at, (0, 1, 2))])), st.sampled_from([150, 3000]))
def test_the_pieces_are_the_start_of_the_tokens_and_the_window_always_moves(tokens, frames):
    pieces, used = segments.reported(PROMPT, tokens, frames, SETTINGS, MULTILINGUAL)
    written = [token for piece in pieces for token in piece.tokens]
    assert written == [*tokens, MULTILINGUAL.eot][: len(written)] and 0 < used <= frames
    assert not any(token > at(0) for token in tokens[len(written) :])


@given(st.text(st.characters(codec="utf-8"), max_size=30))
def test_the_longest_matches_spell_the_prompt(text):
    vocabulary = open_checkpoint("tiny").vocabulary
    assert vocabulary.decode(longest_matches(text, vocabulary)) == text
