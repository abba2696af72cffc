import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import workbench as wb
from tests.material import emulated
from workbench import Settings
from workbench.audio import read_audio
from workbench.decoding import speed
from workbench.decoding.search import Sampling
from workbench.decoding.segments import split
from workbench.decoding.transcription import drive
from workbench.vocabulary import MULTILINGUAL


def test_variants_decode_alike_alone_in_a_batch_and_looking_ahead(reference, monkeypatch):
    base = Settings(language="en", max_new_tokens=40)
    variants = [
        base,
        base.replace(beam_size=3),
        base.replace(repetition_penalty=1.3),
        base.replace(temperature=0.7, best_of=2),
        base.replace(padding="none", max_new_tokens=9),
        base.replace(without_timestamps=False, timestamp_rules=True, chunking="none"),
        base.replace(prefix="So", temperature=[0, 0.5], log_prob_threshold=0),
    ]
    clips = [read_audio(wb.bundled(name)) for name in ("two-talkers", "one-talker")]

    def tokens(batches):
        runs = [reference.transcription(clip, v) for clip in clips for v in variants]
        for batch in batches(runs):
            drive([run.requests() for run in batch], reference.decode)
        return [[attempt.tokens for attempt in run.windows[0].attempts] for run in runs]

    with monkeypatch.context() as patch:
        patch.setattr(speed, "_MOST_STEPS", 1)
        alone = tokens(lambda runs: [[run] for run in runs])
    monkeypatch.setattr(reference.model, "on_device", True)
    reference.forget()  # so that the batch is guessed by the device, and the rest from its texts
    assert tokens(lambda runs: [runs]) == tokens(lambda runs: [[run] for run in runs]) == alone


@pytest.mark.parametrize(
    ("clip", "on_device", "most"), [("two-talkers", False, 45), ("one-talker", True, 7)]
)
def test_a_loop_or_a_gpu_fetches_logits_seldom_and_each_token_is_still_the_best(
    reference, monkeypatch, clip, on_device, most
):
    fetches, fetch = [], speed.Lookahead._fetch
    monkeypatch.setattr(reference.model, "on_device", on_device)
    monkeypatch.setattr(speed.Lookahead, "_fetch", lambda it: fetches.append(1) or fetch(it))
    reference.forget()
    run = emulated(wb.bundled(clip), max_new_tokens=448)
    best = run.windows[0].attempt.steps.after.ids[:, 0].tolist()  # from one forced pass
    assert run.tokens == best[: len(run.tokens)]
    assert len(fetches) <= most < len(run.tokens) / 3
    assert on_device or len(run.tokens) == 445


@given(
    st.lists(st.integers(0, 3), max_size=9),
    st.lists(st.integers(4, 40), min_size=1, max_size=5, unique=True),
)
def test_a_loop_is_guessed_to_go_on_and_other_text_is_not(opening, unit):
    assert speed.next_rounds((*opening, *unit * 4), 7) == tuple(unit * 7)[:7]
    assert speed.next_rounds((*opening, *unit), 7) == ()


@pytest.mark.parametrize("top_k", [0, 2])
def test_draws_follow_the_tempered_distribution(reference, top_k):
    settings = Settings(language="en", temperature=0.8, top_k=top_k)
    request = next(
        reference.transcription(read_audio(wb.bundled("two-talkers")), settings).requests()
    )
    row = reference.logits(request.mel, request.prompt, [0])[0]
    order, search = np.argsort(-row), Sampling(request)
    weights = np.exp((row[order][: top_k or None] - row.max()) / 0.8)
    draws = np.array([search._draw(row) for _ in range(1500)])
    shares = [(draws == token).mean() for token in order[:2]]
    np.testing.assert_allclose(shares, weights[:2] / weights.sum(), atol=0.04)


def test_a_seed_repeats_its_sample_and_another_does_not():
    def sample(seed):
        return emulated(
            wb.bundled("two-talkers"), temperature=1, max_new_tokens=12, seed=seed
        ).tokens

    assert sample(1) == sample(1) != sample(2)


def test_the_recorded_beams_lead_back_to_the_winner():
    attempt = emulated(wb.bundled("one-talker"), beam_size=3, max_new_tokens=10).windows[0].attempt
    beam, tokens = 0, []
    for step in attempt.beams[::-1]:
        beam, token, _ = step[int(beam)]
        tokens.insert(0, int(token))
    assert tuple(tokens) == attempt.tokens


def test_changing_a_decoding_setting_does_not_run_the_encoder_again(reference, clean, monkeypatch):
    emulated(wb.bundled("one-talker"), max_new_tokens=1)
    monkeypatch.setattr("workbench.decoding.model.Whisper.encode", None)
    assert (
        emulated(wb.bundled("one-talker"), max_new_tokens=3, suppress_blank=True).tokens
        == clean.tokens[:3]
    )


@given(st.lists(st.integers(0, 9) | st.integers(50364, 50400), max_size=12), st.booleans())
def test_splitting_keeps_token_order_and_always_moves_on(tokens, keep):
    pieces, used = split(tokens, 1000, MULTILINGUAL, keep)
    joined = [token for piece in pieces for token in piece.tokens]
    assert joined == (tokens if keep else tokens[: len(joined)])
    assert used > 0


def test_a_recent_text_saves_passes_and_a_rule_still_overrules_it(reference, monkeypatch):
    fetches, fetch = [], speed.Lookahead._fetch
    monkeypatch.setattr(speed.Lookahead, "_fetch", lambda it: fetches.append(1) or fetch(it))

    def decoded(**options):
        fetches.clear()
        return emulated(wb.bundled("one-talker"), replay=False, **options).tokens, len(fetches)

    reference.forget()
    plain, first_passes = decoded()
    again, second_passes = decoded()
    assert again == plain and second_passes < first_passes / 2
    with_guesses, _ = decoded(suppress_tokens=[plain[12]])
    reference.forget()
    assert with_guesses == decoded(suppress_tokens=[plain[12]])[0] != plain
