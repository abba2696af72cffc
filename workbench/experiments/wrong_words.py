"""How close was the right text? Forces the reference's words where a run left them."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from workbench.analysis.findings import located
from workbench.analysis.positions import Place, place_of, shared_length
from workbench.analysis.symptoms import Expected, Finding
from workbench.analysis.text_differences import is_respelled
from workbench.backends.emulation import replaying_reference
from workbench.backends.setup import Setup
from workbench.checkpoints.hub import is_at_hand
from workbench.decoding import prompts
from workbench.decoding.request import Request
from workbench.decoding.rules import Chain
from workbench.decoding.scores import log_norm
from workbench.errors import WorkbenchError
from workbench.text import characters
from workbench.text.quoting import quoted
from workbench.text.scripts import simplified, spaced, traditional
from workbench.text.words import Gap, Word, gaps, words_of
from workbench.traces import Evidence, Trace

if TYPE_CHECKING:
    from workbench.decoding.reference import ReferenceDecoder

_MOST_SCORED = 40  # stretches, the longest first
_MOST_WORDS = 12  # of the right ones that are forced
_ONWARD = 3  # words after a stretch that both texts go on with, so that their ends compare
_HEARD = 1.0  # nats a token that words owe to the audio, if the window holds them


@dataclass(frozen=True)
class WrongWords:
    """A stretch in which the text is not the reference. What was not scored is None."""

    said: str
    written: str
    character: int
    window: int | None = None
    step: int | None = None  # at which the run left the right words
    token: str | None = None  # the right one there
    probability: float | None = None  # of that token, before the rules
    rank: int | None = None
    fault: str | None = None  # "rule", "search", "window" or "model"
    rule: str | None = None

    @property
    def message(self) -> str:
        said, written = quoted(self.said), quoted(self.written)
        what = (
            f"{written} should be {said}"
            if self.said and self.written
            else f"{said} is missing"
            if self.said
            else f"{written} is extra"
        )
        if self.fault is None:
            return f"{what}."
        odds = (
            f" At step {self.step}, {self.token} had a probability of {self.probability:.2g}, "
            f"in place {self.rank}."
            if self.token
            else ""
        )
        blame = {
            "rule": f"A rule is at fault: {self.rule}.",
            "search": "The search is at fault: the model scores the right words higher.",
            "window": "The windows are at fault: none held that audio.",
            "model": "The model is at fault: it prefers what it wrote.",
        }
        return f"{what}.{odds} {blame[self.fault]}"


def with_wrong_words(
    finding: Finding, run: Trace, expected: Expected, model: str | Path | None, device: str
) -> Finding:
    """The `word-errors` finding with its stretches, scored if the run's weights are at hand."""
    texts = _Texts(run, expected.reference or "")
    stretches = {gap: texts.plain(gap) for gap in texts.wrong}
    note, evidence = "", None
    try:
        scorer = _Scorer(texts, _reference_of(run, model, device))
    except WorkbenchError as error:
        note = f" They were not scored: {str(error)[0].lower()}{str(error)[1:]}"
    else:
        evidence = str(Evidence.EMULATED if run.emulated else Evidence.REPLAYED)
        for gap in sorted(stretches, key=lambda gap: -len(gap.a) - len(gap.b))[:_MOST_SCORED]:
            stretches[gap] = scorer.scored(gap, stretches[gap])
    if not (found := list(stretches.values())):
        return finding
    spots = [_located(run, finding.kind, each) for each in found]
    listed = [
        asdict(each)
        | {"seconds": spot.seconds, "until": spot.until, "segment": spot.segment}
        | {"message": spot.message if len(run.segments) > 1 else each.message}
        for each, spot in zip(found, spots, strict=True)
    ]
    count = "1 stretch" if len(found) == 1 else f"{len(found)} stretches"
    if evidence:
        count += f" ({evidence})"
    first = found[0]
    return replace(
        finding,
        message=f"{finding.message.rstrip('.')}, in {count}.{note}",
        character=first.character,
        window=first.window,
        attempt=None if first.window is None else run.windows[first.window].kept,
        step=first.step,
        seconds=spots[0].seconds,
        until=spots[0].until,
        segment=spots[0].segment,
        last_segment=spots[0].last_segment,
        details={**finding.details, "stretches": listed, "evidence": evidence},
    )


def _located(run: Trace, kind: str, wrong: WrongWords) -> Finding:
    span = wrong.character, wrong.character + len(wrong.written)
    return located(run, kind, wrong.message, characters=span)


def _reference_of(run: Trace, model: str | Path | None, device: str) -> ReferenceDecoder:
    if not run.windows or any(window.mel is None for window in run.windows):
        raise WorkbenchError("That needs a trace; `diagnose` makes one of a transcript.")
    setup = Setup.of_trace(run, model, device)
    if model is None and not is_at_hand(str(setup.model)):
        raise WorkbenchError(f"The weights of {setup.model} are not here. Name them with --model.")
    setup.require_weights_of(run)
    return replaying_reference(setup.checkpoint, device)


class _Texts:
    """A run's words against the reference's. In a gap, `a` are written and `b` were said."""

    def __init__(self, run: Trace, reference: str) -> None:
        self.run, self.reference = run, reference
        self.written, self.said = words_of(run.text), words_of(reference)
        self.gaps = gaps([word.key for word in self.written], [word.key for word in self.said])
        self.wrong = [gap for gap in self.gaps if self._counts(gap)]

    def _counts(self, gap: Gap) -> bool:
        """With a word on each side, since the normaliser drops fillers and joins numbers."""
        wider = (range(max(0, part.start - 1), part.stop + 1) for part in gap)
        return not is_respelled(
            *map(_text, (self.run.text, self.reference), (self.written, self.said), wider)
        )

    def start(self, gap: Gap) -> int:
        following = self.written[gap.a.start :][:1]
        return following[0].start if following else len(self.run.text)

    def plain(self, gap: Gap) -> WrongWords:
        said, written = (
            _text(self.reference, self.said, gap.b),
            _text(self.run.text, self.written, gap.a),
        )
        place = place_of(self.run, self.start(gap))
        where = (place.window, place.step) if place else (None, None)
        return WrongWords(said, written, self.start(gap), *where)


def _text(text: str, words: Sequence[Word], part: range) -> str:
    some = words[part.start : part.stop]
    return text[some[0].start : some[-1].end] if some else ""


class _Scorer:
    def __init__(self, texts: _Texts, reference: ReferenceDecoder) -> None:
        assert texts.run.settings is not None
        self.texts, self.run, self.reference, self.settings = (
            texts,
            texts.run,
            reference,
            texts.run.settings,
        )
        self.vocabulary = reference.checkpoint.vocabulary_named(self.settings.vocabulary)

    def _request(self, index: int) -> Request:
        window = self.run.windows[index]
        attempt = window.attempt or window.attempts[-1]
        assert window.mel is not None
        forced, mel = attempt.tokens[: attempt.forced], window.mel.astype(np.float32)
        return Request(self.settings, self.vocabulary, mel, window.frames, window.prompt, forced)

    def _spellings(self, said: str, opens: bool) -> list[list[int]]:
        """The ways in which this model might write some words."""
        lower = said.lower()
        forms = [said, lower, lower[:1].upper() + lower[1:], simplified(said), traditional(said)]
        forms = [spaced(form) for form in forms] + (forms if opens else [])
        return [self.vocabulary.encode(form) for form in dict.fromkeys(forms)]

    def _rows(self, request: Request, before: Sequence[int], tokens: Sequence[int]) -> np.ndarray:
        room = prompts.POSITIONS - len(request.prompt) - len(before)
        return self.reference.logits(
            request.mel, (*request.prompt, *before), tokens[: max(1, room)], request.padded
        )

    def scored(self, gap: Gap, plain: WrongWords) -> WrongWords:
        texts, run = self.texts, self.run
        said = _text(texts.reference, texts.said, gap.b[:_MOST_WORDS])
        place = self._place(gap, plain)
        if len(gap.b) >= len(gap.a) + 3 and (elsewhere := self._not_in_window(said, place, plain)):
            return elsewhere
        if place is None or (attempt := run.windows[place.window].attempt) is None:
            return plain
        plain = replace(plain, window=place.window, step=place.step)
        if place.step >= len(attempt.tokens) and attempt.stop == "cap":
            return replace(plain, fault="rule", rule="max_new_tokens")
        request, before = self._request(place.window), attempt.tokens[: place.step]
        wrong, onward = self._continuation(gap, place, attempt.chosen(self.vocabulary.layout.eot))
        onward = onward if len(gap.b) <= _MOST_WORDS else []
        options = [
            [*tokens, *onward]
            for tokens in (self._spellings(said, not plain.character) if said else [[]])
        ]
        with contextlib.suppress(ValueError):  # nothing is left to force
            right = max(
                filter(None, options),
                key=lambda tokens: _total(self._rows(request, before, tokens), tokens),
            )
            return self._judged(plain, request, before, right, list(wrong))
        return plain

    def _place(self, gap: Gap, plain: WrongWords) -> Place | None:
        """Where the run left the right words: for missing ones, before any timestamp."""
        place = place_of(self.run, plain.character)
        if (
            gap.a
            or not gap.a.start
            or (last := place_of(self.run, self.texts.written[gap.a.start - 1].end - 1)) is None
        ):
            return place
        tokens = (
            self.run.windows[last.window].attempts[self.run.windows[last.window].kept or 0].tokens
        )
        stop = place.step if place and place.window == last.window else len(tokens)
        eot = self.vocabulary.layout.eot
        return Place(
            last.window, next((s for s in range(last.step + 1, stop) if tokens[s] >= eot), stop)
        )

    def _continuation(
        self, gap: Gap, place: Place, chosen: Sequence[int]
    ) -> tuple[Sequence[int], list[int]]:
        """The run's tokens through a stretch and a little beyond, and those beyond it."""
        written, eot = self.texts.written, self.vocabulary.layout.eot
        agreed = min(
            [gap.a.stop + _ONWARD, *(g.a.start for g in self.texts.gaps if g.a.start > gap.a.stop)]
        )

        def step_of(word: int) -> int:
            at = place_of(self.run, written[word].start) if word < len(written) else None
            return at.step if at and at.window == place.window else len(chosen)

        after, end = (step_of(gap.a.stop) if gap.a else place.step), step_of(agreed)
        if gap.a.stop >= len(written) or after >= len(
            chosen
        ):  # then both go on to the window's end
            after = max(
                place.step, max((s + 1 for s, t in enumerate(chosen) if t < eot), default=0)
            )
        return chosen[place.step : max(end, place.step + 1)], list(chosen[after:end])

    def _judged(
        self,
        plain: WrongWords,
        request: Request,
        before: Sequence[int],
        right: list[int],
        wrong: list[int],
    ) -> WrongWords:
        at, rules = shared_length(right, wrong), Chain(request)
        if at >= min(len(right), len(wrong)):
            return plain

        def totals(tokens: list[int]) -> tuple[float, float]:
            rows = self._rows(request, before, tokens)
            ruled = [rules(row, (*before, *tokens[:n])) for n, row in enumerate(rows)]
            return _total(rows, tokens), _total(ruled, tokens)

        (right_raw, right_ruled), (wrong_raw, wrong_ruled) = totals(right), totals(wrong)
        rows, token = self._rows(request, before, right), right[at]
        if at >= len(rows):
            return plain
        row = rows[at]
        rank, probability = int((row > row[token]).sum()) + 1, math.exp(row[token] - log_norm(row))
        ruled = rules(row, (*before, *right[:at]))
        overruled = row[token] > row[wrong[at]] and ruled[token] < ruled[wrong[at]]
        rule = None
        if overruled or (right_raw > wrong_raw and right_ruled <= wrong_ruled):
            rule = _harshest(rules, rows, before, right)
        fault = "rule" if rule else "search" if right_ruled > wrong_ruled else "model"
        label = str(characters.labels(self.vocabulary, right)[at])
        return replace(
            plain,
            step=len(before) + at,
            token=label,
            probability=probability,
            rank=rank,
            fault=fault,
            rule=rule,
        )

    def _not_in_window(
        self, said: str, place: Place | None, plain: WrongWords
    ) -> WrongWords | None:
        """For missing words that owe nothing to their window's audio, what became of theirs."""
        windows, audio = self.run.windows, self.run.audio
        dropped = [index for index, window in enumerate(windows) if window.kept is None]
        unheard = (
            audio is not None and sum(window.seconds for window in windows) < audio.seconds - 0.5
        )
        if not (dropped or unheard):
            return None

        def holds(index: int, before: Sequence[int]) -> bool:
            request, tokens = self._request(index), self._spellings(said, False)[0]
            request = replace(
                request, prompt=(*request.prompt, *before)[: prompts.POSITIONS - len(tokens)]
            )
            owed = self.reference.steps(request, tokens, Evidence.EMULATED, True).audio_dependence
            return owed is not None and owed.mean() > _HEARD

        attempt = windows[place.window].attempt if place else None
        if place and attempt and holds(place.window, attempt.tokens[: place.step]):
            return None
        near = sorted(dropped, key=lambda index: abs(index - (place.window if place else 0)))[:3]
        if (index := next((i for i in near if holds(i, ())), None)) is not None:
            return replace(plain, window=index, step=None, fault="rule", rule="no_speech_threshold")
        return replace(plain, fault="window") if unheard else None


def _total(rows: Sequence[np.ndarray] | np.ndarray, tokens: Sequence[int]) -> float:
    return sum(float(row[token]) - log_norm(row) for row, token in zip(rows, tokens, strict=False))


def _harshest(
    rules: Chain, rows: np.ndarray, before: Sequence[int], tokens: Sequence[int]
) -> str | None:
    """The rule that takes most from these tokens."""

    def losses() -> Iterator[tuple[float, str]]:
        for n, (raw, token) in enumerate(zip(rows, tokens, strict=False)):
            row, value = raw.copy(), raw[token]
            for rule in rules.one_by_one(row, (*before, *tokens[:n])):
                if rule is not None and row[token] < value:
                    yield float(value - row[token]), rules.names[rule]
                value = row[token]

    return max(losses(), key=lambda loss: loss[0], default=(0, None))[1]
