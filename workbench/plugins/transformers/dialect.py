"""Where transformers decodes its own way. Follows 5.27: generation_whisper.py, and utils.py."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from workbench.decoding import chunking, fallback, search, transcription
from workbench.decoding.chunking import Cut, Cuts
from workbench.decoding.request import Decoded, Request
from workbench.decoding.rules import Chain
from workbench.decoding.scores import best, log_norm
from workbench.decoding.search import BeamSearch, Extension, Search
from workbench.decoding.segments import Piece
from workbench.decoding.voice import Track
from workbench.mel import FRAMES_PER_SECOND, HOP, pad_mel
from workbench.settings import Settings


@search.has_enough.variant("beam_runs_until_beaten")
def is_beaten(
    usual: Callable[..., bool], beams: BeamSearch, survivors: Sequence[Extension]
) -> bool:
    """With early_stopping off, the beams go on while the leader could still take a place."""
    ranks = sorted(map(beams.rank, beams.finished), reverse=True)
    length = len(beams.live[0][0]) + 1
    leader = max((survivor.score for survivor in survivors), default=-math.inf)
    hope = leader / length**beams.settings.length_penalty
    return len(ranks) >= beams.width and hope <= ranks[beams.width - 1]


@fallback.gate_scores.variant("gates_on_ids")
def scores_of_ids(
    usual: Callable[..., object], request: Request, decoded: Decoded
) -> tuple[float, float | None]:
    chosen = decoded.chosen(request.vocabulary.layout.eot)
    ratio = fallback.compression(np.array(chosen, "<u2").tobytes())
    return ratio, None if decoded.logprob is None else decoded.logprob / max(1, len(chosen))


@search.step_score.variant("gates_on_ids")
def score_as_sampled(
    usual: Callable[..., float], request: Request, row: np.ndarray, token: int
) -> float:
    """A token that was drawn from the best `top_k` is scored among those alone."""
    top_k = request.settings.top_k
    if request.temperature and top_k:
        return float(row[token]) - log_norm(row[best(row, min(top_k, len(row)))])
    return usual(request, row, token)


class WeighingChain(Chain):
    """Notes how much probability the rules leave. The beams ignore that, and the gates do not."""

    def __init__(self, request: Request) -> None:
        super().__init__(request)
        self.kept_mass: dict[tuple[int, ...], float] = {}  # in log, summed along a hypothesis

    def __call__(self, logits: np.ndarray, generated: Sequence[int]) -> np.ndarray:
        row, tokens = super().__call__(logits, generated), tuple(generated)
        self.kept_mass[tokens] = self.kept_mass.get(tokens[:-1], 0.0) + log_norm(row)
        return row


@search.search_for.variant("gates_on_ids")
def weighing_search(usual: Callable[..., Search], request: Request) -> Search:
    found = usual(request)
    if isinstance(found, BeamSearch) and found.rules.yields_log_probs:
        found.rules = WeighingChain(request)
    return found


@search.reported_score.variant("gates_on_ids")
def renormalised_score(
    usual: Callable[..., float | None], beams: BeamSearch, winner: Decoded
) -> float | None:
    if not winner.logprob or not isinstance(beams.rules, WeighingChain):
        return usual(beams, winner)
    parent = winner.tokens if winner.stop == "eot" else winner.tokens[:-1]
    return winner.logprob - beams.rules.kept_mass.get(parent, 0.0)


@chunking.first_only.variant("seeks_in_one_window")
def seeking_in_first(
    usual: Callable[..., Cuts], track: Track, settings: Settings, bins: int
) -> Cuts:
    """What the timestamps leave of the window is decoded again, from the same features."""
    if (first := next(usual(track, settings, bins), None)) is None:
        return
    cut, seek = first, 0
    while (used := (yield cut)) != cut.frames and (seek := seek + used) < first.mel.shape[1]:
        start, mel = first.start + seek / FRAMES_PER_SECOND, pad_mel(first.mel[:, seek:])
        cut = Cut(start, max(1, first.frames - seek), mel, first.samples[seek * HOP :], True)


@transcription.frames_used.variant("seeks_in_one_window")
def used_by_timestamps(
    usual: Callable[..., int], request: Request, cut: Cut, pieces: list[Piece], closed: int
) -> int:
    if request.settings.applies("seeks_in_one_window"):
        return closed
    return usual(request, cut, pieces, closed)
