"""`branch`: overrule one step of a run, and let the reference decode on from there."""

from __future__ import annotations

import numbers
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from workbench.backends.setup import Setup
from workbench.decoding import fallback, prompts, segments
from workbench.decoding.request import Decoded, Request
from workbench.decoding.rules import Chain
from workbench.decoding.scores import Summary
from workbench.decoding.search import search_for
from workbench.errors import InputError
from workbench.files import PathLike
from workbench.traces import Attempt, Override, Segment, Trace, Window, as_trace
from workbench.traces.values import attempt_index
from workbench.vocabulary import Spelling, Vocabulary

if TYPE_CHECKING:
    from workbench.decoding.reference import ReferenceDecoder

Token = int | str


def branch(
    trace: Trace | PathLike,
    step: int,
    *,
    force: Token | None = None,
    ban: Token | Sequence[Token] | None = None,
    onward: bool = False,
    window: int = 0,
    attempt: int | None = None,
    model: str | Path | None = None,
    device: str = "auto",
) -> Trace:
    """Keep the tokens before `step`, force or ban a token there, and decode to the window's end.

    A token is an id, or the text of exactly one token, such as " the" or "<|endoftext|>". A ban
    holds at that step alone, unless `onward`, and a branch of a branch keeps the earlier bans.
    `model` says where the trace's weights are, if not where they were. No audio is needed: the
    trace holds the mel.

    The result is an emulated trace of that one window, whatever ran the original.

    >>> import workbench as wb
    >>> run = wb.trace(wb.bundled("one-talker"), backend="trtllm", model="tiny")
    >>> wb.branch(run, 1, force="<|endoftext|>").text
    'The'
    """
    from workbench.decoding.reference import reference_for

    trace = as_trace(trace)
    attempt = attempt_index(trace, window, attempt)
    source = trace.windows[window]
    original = source.attempts[attempt]
    last = len(original.chosen(0)) - 1
    if not isinstance(step, numbers.Integral) or not 0 <= step <= last:
        raise InputError(f"There is no step {step!r}; they go from 0 to {last}.")
    if step < original.forced:
        raise InputError(f"The prefix dictates the first {original.forced} steps. Branch later.")
    bans = [ban] if isinstance(ban, str | numbers.Integral) else list(ban or ())
    if (force is None) == (not bans):
        raise InputError("Give either a token to force, or tokens to ban.")
    if source.mel is None or trace.settings is None or trace.model is None:
        raise InputError(f"{trace.title} did not record the mel of window {window}.")

    setup = Setup.of_trace(trace, model, device)
    setup.require_weights_of(trace)
    checkpoint = setup.checkpoint
    settings = trace.settings.replace(compute_type="float32")
    vocabulary = checkpoint.vocabulary_named(settings.vocabulary)
    request = Request(
        settings,
        vocabulary,
        source.mel.astype(np.float32),
        source.frames,
        source.prompt,
        original.tokens[: original.forced],
        cap=prompts.token_cap(settings, len(source.prompt), original.forced),
        temperature=original.temperature,
        window=window,
        attempt=attempt,
    )
    ids = [_token_id(t, vocabulary, checkpoint.config["vocab_size"]) for t in bans or [force]]
    opening = original.tokens[:step] + (() if bans else tuple(ids))
    reference, eot = reference_for(checkpoint, device), vocabulary.layout.eot
    labels = ", ".join(map(vocabulary.label, ids))
    new = Override(int(step), tuple(ids), labels, bool(bans), onward=bool(bans and onward))
    # Decoding again from `step` undoes a token that was forced there or later.
    earlier = [each for each in trace.overrides if each.banned or each.step < step]
    held = [each for each in (*earlier, new) if each.banned]

    def scored(tokens: tuple[int, ...], stop: str) -> Decoded:
        decoded = reference.force(request, tokens, stop)
        return with_bans(decoded, held, request, reference) if held else decoded

    if opening[-1:] == (eot,):
        decoded = Decoded(opening[:-1], "eot", None)
    elif len(opening) >= request.cap:
        decoded = Decoded(opening, "cap", None)
    else:
        search = search_for(request)
        # Finished hypotheses are ranked by their whole score, the opening's included.
        score = 0.0
        if opening and search.width > 1:
            steps = scored(opening, "cap").steps
            assert steps is not None
            logprobs = steps.after.logprob
            score = float(np.nan_to_num(logprobs[original.forced :], neginf=0).sum())
        search.live = [(opening, score)] * len(search.live)
        if held:
            search.rules = Banning(request, held)
        (decoded,) = reference.run([search])
    decoded = scored(decoded.tokens, decoded.stop)

    notes = [f"It keeps an earlier change: {each.description}." for each in earlier]
    notes.append(
        f"A branch of window {window}, attempt {attempt} ({trace.evidence}): {new.description}. "
        "The tokens before that are the original's. The later ones and all numbers come from the "
        "reference decoder in float32, on the trace's 16-bit spectrogram, with no retries."
    )
    trace = replace(trace, spelling=vocabulary, settings=settings, emulated=True)
    result = replace(fallback.gated(request, decoded), rejected_by=())
    return replace(alone(trace, window, result), notes=tuple(notes), overrides=(*earlier, new))


def _token_id(token: Token | None, vocabulary: Vocabulary, size: int) -> int:
    if isinstance(token, str):
        ids = vocabulary.encode(token)
        if len(ids) != 1:
            parts = " ".join(f"{vocabulary.label(t)} ({t})" for t in ids) or "nothing"
            raise InputError(f"{token!r} is not one token: it is spelled {parts}.")
        token = ids[0]
    if not isinstance(token, numbers.Integral) or not 0 <= int(token) < size:
        raise InputError(f"A token is its text, or an id from 0 to {size - 1}; not {token!r}.")
    return int(token)


def alone(trace: Trace, window: int, attempt: Attempt) -> Trace:
    """A trace of one window in which `attempt` stands, so that it compares with its branches."""
    assert trace.spelling is not None and trace.settings is not None
    source = replace(trace.windows[window], attempts=(attempt,), kept=0)
    settings = trace.settings
    if len(trace.windows) > 1 and source.end > source.start:
        settings = settings.replace(clip_timestamps=(source.start, source.end))
    said = tuple(_segments(source, attempt, trace.spelling))
    return replace(trace, windows=(source,), segments=said, settings=settings, hearing=None)


def _segments(window: Window, attempt: Attempt, spelling: Spelling) -> list[Segment]:
    pieces, _ = segments.split(attempt.tokens, window.frames, spelling.layout, keep_unclosed=True)
    if window.end - window.start > window.seconds + 0.05:  # silence was cut out: no finer times
        pieces = [segments.Piece(0, window.end - window.start, attempt.tokens)]
    return [
        Segment(round(window.start + piece.start, 2), round(window.start + piece.end, 2), text, 0)
        for piece in pieces
        if (text := spelling.decode(piece.tokens)).strip()
    ]


def _holds(ban: Override, step: int) -> bool:
    return step == ban.step or (ban.onward and step > ban.step)


def _rule_name(ban: Override) -> str:
    """A ban is shown as one more rule of the steps."""
    when = "from" if ban.onward else "at"
    return f"ban {when} step {ban.step}: {' '.join(map(str, ban.tokens))}"


class Banning(Chain):
    """The request's rules, with the banned tokens taken away first."""

    def __init__(self, request: Request, bans: Sequence[Override]) -> None:
        super().__init__(request)
        self._bans = bans

    def __call__(self, logits: np.ndarray, generated: Sequence[int]) -> np.ndarray:
        step, logits = len(generated), logits.copy()
        logits[[token for ban in self._bans if _holds(ban, step) for token in ban.tokens]] = -np.inf
        row = super().__call__(logits, generated)
        if row.max() == -np.inf:
            raise InputError(f"With that ban, the rules leave no token at step {step}.")
        return row


def with_bans(
    decoded: Decoded, bans: Sequence[Override], request: Request, reference: ReferenceDecoder
) -> Decoded:
    """`decoded`, with its numbers after the rules as the bans leave them."""
    steps, eot = decoded.steps, request.vocabulary.layout.eot
    assert steps and steps.before and steps.moved_by is not None and steps.overruled_by is not None
    chosen = (*decoded.tokens, eot) if decoded.stop == "eot" else decoded.tokens
    rules, summary = Banning(request, bans), Summary(eot)
    moved_by, overruled_by = steps.moved_by.copy(), steps.overruled_by.copy()
    for step, row in enumerate(reference.logits(request.mel, request.prompt, chosen)):
        summary.add(rules(row, chosen[:step]), chosen[step])
        for index, ban in enumerate(bans, len(steps.rules)):
            if _holds(ban, step):
                moved_by[step, np.isin(steps.before.ids[step], ban.tokens)] = index
                if steps.after.ids[step, 0] in ban.tokens:
                    overruled_by[step] = index
    after, names = summary.scores(steps.after.evidence), (*steps.rules, *map(_rule_name, bans))
    free = after.logprob[len(request.forced) :]
    return replace(
        decoded,
        logprob=float(free.sum()) if free.size and np.isfinite(free).all() else None,
        steps=replace(
            steps, after=after, rules=names, moved_by=moved_by, overruled_by=overruled_by
        ),
    )
