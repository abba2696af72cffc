import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from workbench import Settings
from workbench.decoding.request import Request
from workbench.decoding.rules import Chain
from workbench.decoding.scores import best, log_norm
from workbench.standalone.capture import Rows
from workbench.traces import Evidence, Scores
from workbench.vocabulary import MULTILINGUAL, Vocabulary

VOCABULARY = Vocabulary(MULTILINGUAL, None)
histories = st.lists(st.integers(0, 5), max_size=14)
seeds = st.integers(0, 1000)


def row_of(seed):
    return np.random.default_rng(seed).normal(0, 4, MULTILINGUAL.size).astype(np.float32)


def chain(prompt=(1, 2), temperature=0.0, **settings):
    return Chain(
        Request(Settings(**settings), VOCABULARY, None, 0, prompt, temperature=temperature)
    )


@given(histories, seeds, st.integers(1, 4), st.floats(1.01, 2), st.booleans())
def test_penalty_and_ngram_ban_equal_transformers(generated, seed, size, penalty, with_prompt):
    from transformers import NoRepeatNGramLogitsProcessor, RepetitionPenaltyLogitsProcessor

    ids = torch.tensor([[1, 2][: 2 * with_prompt] + generated], dtype=torch.long)
    expected = RepetitionPenaltyLogitsProcessor(penalty)(ids, torch.tensor(row_of(seed))[None])
    expected = NoRepeatNGramLogitsProcessor(size)(ids, expected)[0]
    rules = chain(
        repetition_penalty=penalty, no_repeat_ngram_size=size, history_includes_prompt=with_prompt
    )
    np.testing.assert_allclose(rules(row_of(seed), generated), expected, rtol=1e-6)


@given(histories, seeds)
def test_additive_penalties_act_after_temperature_where_the_order_says_so(generated, seed):
    counts = np.bincount([1, 2, *generated], minlength=MULTILINGUAL.size)
    expected = row_of(seed) / 0.5 - 0.7 * (counts > 0) - 0.3 * counts
    rules = chain(
        temperature=0.5,
        presence_penalty=0.7,
        frequency_penalty=0.3,
        history_includes_prompt=True,
        rule_order="processors-first",
    )
    np.testing.assert_allclose(rules(row_of(seed), generated) / 0.5, expected, atol=1e-4)


def test_under_beams_a_penalty_can_act_on_log_probabilities():
    row = row_of(0)
    edited = chain(beam_size=2, repetition_penalty=2, beam_rules_on_log_probs=True)(row, [7])
    assert edited[7] == pytest.approx(2 * (row[7] - log_norm(row)))
    assert edited[8] == pytest.approx(row[8] - log_norm(row))


@given(seeds)
def test_timestamp_rules_allow_only_well_formed_sequences(seed):
    rules, random, tokens = chain(timestamp_rules=True), np.random.default_rng(seed), []
    for _ in range(12):
        row = row_of(random.integers(1000))
        row[MULTILINGUAL.first_timestamp :] += random.normal(0, 3)
        tokens.append(int(rules(row, tokens).argmax()))
    stamps = [token for token in tokens if token >= MULTILINGUAL.first_timestamp]
    shape = "".join(
        "t" if token in stamps else "w" for token in tokens if token < 50257 or token in stamps
    )
    assert MULTILINGUAL.seconds(tokens[0]) <= 1 and shape[0] == "t"
    assert stamps == sorted(stamps)
    assert "ttt" not in shape or any(50257 <= token < 50364 for token in tokens)


@given(seeds, st.integers(1, 300), st.sampled_from([0, 51000, 51860]))
def test_best_is_the_head_of_a_full_sort(seed, count, masked):
    row = row_of(seed).round(1)
    row[:masked] = -np.inf
    assert best(row, count).tolist() == np.argsort(-row, kind="stable")[:count].tolist()


@given(seeds, st.sampled_from([-np.inf, np.finfo(np.float32).min]))
def test_a_summary_holds_the_distributions_own_numbers(seed, mask):
    row = row_of(seed)
    row[100:30000] = mask
    exact = torch.distributions.Categorical(logits=torch.tensor(row).double())
    scores = summarised(row, 5, 50257)
    assert scores.entropy[0] == pytest.approx(float(exact.entropy()), abs=1e-4)
    assert scores.logprob[0] == pytest.approx(float(exact.logits[5]), abs=1e-4)
    assert scores.eot_rank[0] == np.argsort(-row).tolist().index(50257) + 1
    masked = summarised(row, 5, 200)
    assert (masked.eot_logprob[0], masked.eot_rank[0]) == (-np.inf, 0)


def summarised(row, token, eot):
    """By the recorder, which also meets engines that mask with their lowest finite number."""
    rows = Rows(eot)
    rows.add(row, token)
    return Scores(Evidence.MEASURED, **rows.arrays())
