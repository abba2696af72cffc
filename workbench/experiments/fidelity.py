"""How closely the reference, under a run's settings, does what the engine did."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from workbench.analysis.positions import shared_length
from workbench.audio import Audio
from workbench.backends.base import Backend
from workbench.decoding.fallback import gated
from workbench.decoding.reference import ReferenceDecoder
from workbench.decoding.request import Decoded, Request
from workbench.decoding.rules import Chain
from workbench.decoding.scores import log_norm
from workbench.decoding.search import BeamSearch, Extension, step_score
from workbench.decoding.transcription import drive
from workbench.settings import Settings
from workbench.traces import Attempt, Trace, Window

# The widest gap between two candidates that rounding explains. Float32 logits agree to about 1e-4.
TIE = {"float32": 1e-3, "float16": 0.25, "bfloat16": 1.0, "int16": 0.25}
# By benchmarks/precision.py: the widest gap that was seen, and a third more.
WEIGHT_ONLY_TIE = 0.5  # int8 weights under 16-bit activations
QUANTISED_TIE = 2.5  # the activations are rounded to int8 too
_GATES_DIFFER = "the gates decide differently"


def tie_of(compute_type: str, engine: Backend) -> float:
    if compute_type.startswith("int8") and engine.emulates_precision:
        return WEIGHT_ONLY_TIE
    return TIE.get(compute_type.partition("_")[0], QUANTISED_TIE)


@dataclass(frozen=True)
class Departure:
    """The first step of an attempt at which the reference would have chosen otherwise."""

    window: int
    attempt: int
    step: int
    engine_token: int
    reference_token: int
    gap: float  # by how much the reference prefers its own choice, in log-probability


@dataclass
class Reproduction:
    attempts: int = 0
    sampled: int = 0  # of those, the ones forced along the engine's draws
    departures: list[Departure] = field(default_factory=list)
    score_error: float = 0.0  # the largest, in mean log-probability
    mismatch: str | None = None  # the first prompt, gate decision or window that differs

    def is_within(self, tie: float) -> bool:
        """Whether rounding explains it all. That can also carry a score across a threshold."""
        crossed = self.mismatch == _GATES_DIFFER and 0 < self.score_error <= tie
        return all(each.gap <= tie for each in self.departures) and (crossed or not self.mismatch)


class _Diverged(Exception):
    """The reference has come to a window or attempt that the engine never made."""


def reproduce(trace: Trace, audio: Audio, reference: ReferenceDecoder) -> Reproduction:
    """Decode `audio` under the trace's settings, and follow the engine wherever it departs.

    Random streams differ between engines, so sampled attempts are forced, not drawn again.
    """
    assert trace.settings is not None
    result = Reproduction()
    transcription = reference.transcription(audio, trace.settings)

    def answer(requests: Sequence[Request]) -> list[Decoded]:
        (request,) = requests
        recorded = _counterpart(trace, request)
        result.attempts += 1
        if request.draws:
            result.sampled += 1
            decoded = _forced(reference, request, recorded)
        elif (decoded := reference.decode(requests)[0]).tokens != recorded.tokens:
            own, decoded = decoded, reference.force(request, recorded.tokens)
            result.departures.append(_departure(reference, request, own, decoded))
        mean = gated(request, decoded).avg_logprob
        if recorded.avg_logprob is not None and mean is not None:
            result.score_error = max(result.score_error, abs(mean - recorded.avg_logprob))
        return [decoded]

    try:
        drive([transcription.requests()], answer)
    except _Diverged as divergence:
        result.mismatch = str(divergence)
        return result

    def decisions(windows: Sequence[Window]) -> list[object]:
        # By tokens, not by index: two attempts that drew the same text tie for the best score.
        return [
            (w.attempt and w.attempt.tokens, [a.rejected_by for a in w.attempts]) for w in windows
        ]

    if decisions(transcription.windows) != decisions(trace.windows):
        result.mismatch = _GATES_DIFFER
    elif [s.text for s in transcription.segments] != [s.text for s in trace.segments]:
        result.mismatch = "the same tokens are cut into other segments"
    return result


def widest_departure(run: Trace, audio: Audio, reference: ReferenceDecoder) -> Departure | None:
    """Where a run in another number format departs most clearly from float32, if it does at all."""
    assert run.settings is not None
    exact = run.settings.replace(compute_type="float32", word_timestamps=False)
    departures = reproduce(replace(run, settings=exact), audio, reference).departures
    return max(departures, key=lambda departure: departure.gap, default=None)


def first_departure(
    attempt: Attempt, audio: Audio, settings: Settings, reference: ReferenceDecoder
) -> Departure | None:
    """Where the first attempt on `audio` leaves `attempt`. None if it does not, or if it draws."""
    request = next(reference.transcription(audio, settings).requests(), None)
    if request is None or request.draws:
        return None
    (own,) = reference.decode([request])
    if own.tokens == attempt.tokens:
        return None
    return _departure(reference, request, own, reference.force(request, attempt.tokens))


def _forced(reference: ReferenceDecoder, request: Request, recorded: Attempt) -> Decoded:
    decoded = reference.force(request, recorded.tokens)
    if not request.settings.gates_on_ids:
        return decoded
    chosen, rules = recorded.chosen(request.vocabulary.layout.eot), Chain(request)
    rows = enumerate(reference.logits(request.mel, request.prompt, chosen))
    total = sum(step_score(request, rules(row, chosen[:i]), chosen[i]) for i, row in rows)
    return replace(decoded, logprob=total)


def _counterpart(trace: Trace, request: Request) -> Attempt:
    where = f"window {request.window}"
    if request.window >= len(trace.windows):
        raise _Diverged(f"the engine has no {where}")
    window = trace.windows[request.window]
    # A capture that saw only features can tell where their audio ends no more than roughly.
    other_length = trace.audio is not None and window.frames != request.frames
    if abs(window.start - request.start) > 0.011 or other_length:
        raise _Diverged(f"{where} covers other audio")
    if not request.attempt and window.prompt != request.prompt:
        raise _Diverged(f"{where} has another prompt")
    if request.attempt >= len(window.attempts):
        raise _Diverged(f"a gate rejects an attempt in {where} that the engine accepted")
    return window.attempts[request.attempt]


def _departure(
    reference: ReferenceDecoder, request: Request, own: Decoded, engine: Decoded
) -> Departure:
    eot, first = request.vocabulary.layout.eot, request.vocabulary.layout.first_timestamp
    ours, theirs = (*own.tokens, eot), (*engine.tokens, eot)
    step = shared_length(ours, theirs)
    if step >= request.cap:  # the engine went on past the cap that its settings state
        gap = math.inf
    elif request.uses_beams:
        gap = min(_beam_gap(request, own, engine), _edge_gap(reference, request, engine))
    else:
        logits = reference.logits(request.mel, request.prompt, theirs[: step + 1], request.padded)[
            -1
        ]
        row = Chain(request)(logits, theirs[:step])
        gap = float(row[ours[step]] - row[theirs[step]])
        if math.isinf(gap) and request.settings.timestamp_rules:
            gap = _timestamp_gap(request, logits, theirs[: step + 1])
        elif request.settings.timestamp_rules and ours[step] < first <= theirs[step]:
            # The timestamps won their joint vote in the engine, and lost it here.
            gap = max(
                row[ours[step]] - log_norm(row[first:]), row[first:].max() - row[theirs[step]]
            )
    return Departure(request.window, request.attempt, step, theirs[step], ours[step], float(gap))


def _timestamp_gap(request: Request, logits: np.ndarray, tokens: Sequence[int]) -> float:
    """The least nudge that stops the timestamps' joint vote from masking the engine's token."""
    rules = Chain(request)
    for nudge in np.geomspace(1e-5, 10, 61):
        row = logits.copy()
        row[tokens[-1]] += nudge
        if rules(row, tokens[:-1]).argmax() == tokens[-1]:
            return float(nudge)
    return math.inf


def _beam_gap(request: Request, own: Decoded, engine: Decoded) -> float:
    """By how much the engine's hypothesis missed the beam, or else lost the final ranking."""
    assert own.beams is not None and engine.steps is not None
    forced, beam = len(request.forced), 0
    scores = np.cumsum(engine.steps.after.logprob[forced:])
    for beams, token, score in zip(own.beams, engine.tokens[forced:], scores, strict=False):
        continuing = np.flatnonzero((beams[:, 0] == beam) & (beams[:, 1] == token))
        if not continuing.size:
            return abs(float(np.nanmin(beams[:, 2]) - score))
        beam = continuing[0]
    penalty = request.settings.length_penalty
    ours, theirs = ((d.logprob or 0) / max(1, len(d.tokens)) ** penalty for d in (own, engine))
    return float(abs(ours - theirs))


class _EdgeSwap(BeamSearch):
    """At one step, the first candidate that missed the beam takes the place of the last one in."""

    def __init__(self, request: Request, step: int | None = None) -> None:
        super().__init__(request)
        self.step, self.margins = step, list[float]()

    def _candidates(self, rows: Sequence[np.ndarray]) -> list[Extension]:
        found, edge = super()._candidates(rows), slice(self.width - 1, self.width + 1)
        scores = [score for _, _, score in found[edge]]
        if len(self.margins) == self.step:
            found[edge] = found[edge][::-1]
        self.margins.append(scores[0] - scores[1] if len(scores) == 2 else math.inf)
        return found


def _edge_gap(reference: ReferenceDecoder, request: Request, engine: Decoded) -> float:
    """A tie between two losing beams can change the winner much later.

    This is the margin of a close call that, decided the other way, gives the engine's tokens.
    """
    plain = _EdgeSwap(request)
    reference.run([plain])
    closest = np.argsort(plain.margins)[:3].tolist()
    results = reference.run([_EdgeSwap(request, step) for step in closest])
    pairs = zip(closest, results, strict=True)
    return min((plain.margins[s] for s, r in pairs if r.tokens == engine.tokens), default=math.inf)
