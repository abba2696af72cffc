"""One model listening to one recording, levelled and cut at its pauses."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary, proxy

import numpy as np
from cachetools import LRUCache

from workbench.analysis.positions import spelled
from workbench.audio import RATE, Audio
from workbench.decoding import prompts
from workbench.decoding.request import Request
from workbench.decoding.scores import log_norm
from workbench.decoding.voice import Levelled, Span, speech_spans
from workbench.mel import HOP, WINDOW_SAMPLES, log_mel
from workbench.settings import Settings
from workbench.text.scripts import spaced
from workbench.text.words import Word, words_of
from workbench.traces import Evidence, Steps
from workbench.traces.hearing import Passage
from workbench.vocabulary import Spelling

if TYPE_CHECKING:
    from workbench.decoding.reference import ReferenceDecoder

Group = tuple[Span, ...]  # pieces that are heard in one window

_PLAIN = Settings(padding="waveform", suppress_tokens=(-1,), suppress_blank=True)
_VOICE = {"min_silence_duration_ms": 150, "speech_pad_ms": 0}
_BLOCK = 120 * RATE  # given to the voice detector at once
_MARGIN = RATE // 4  # of quiet, kept on each side of a piece
# A piece grows across pauses to the first length, and never past the second.
_SHORT, _LONG = 3 * RATE, 12 * RATE
_TOKENS_A_SECOND = 14  # twice what Whisper allows on average; more is a loop
_UNSURE = -1.1  # mean log-probability of a token
_FAINT = 10 ** (-15 / 20)
_MOST_FORCED = 96  # tokens


class Listener:
    """Remembers what it heard, so that many texts of one recording cost little more than one."""

    def __init__(self, reference: ReferenceDecoder, audio: Audio) -> None:
        self.reference, self.levelled = reference, Levelled(audio.samples)
        self.vocabulary, self.length = reference.checkpoint.vocabulary, len(audio.samples)
        self._passages: dict[tuple[Group, str | None, str], Passage] = {}
        self._mels: LRUCache[Group, np.ndarray] = LRUCache(8)

    @cached_property
    def voice(self) -> list[Span]:
        """Levelling brings out a quiet voice, but blurs one among laughter. So both are tried."""
        spans: list[Span] = []
        for at in range(0, self.length, _BLOCK):
            plain = self.levelled.samples[at : at + _BLOCK]
            plain = plain * np.float32(0.5 / max(float(np.abs(plain).max()), 1e-5))
            found = speech_spans(self.levelled[at : at + _BLOCK], _VOICE)
            for start, end in sorted(found + speech_spans(plain, _VOICE | {"threshold": 0.35})):
                if spans and at + start < spans[-1][1]:
                    spans[-1] = spans[-1][0], max(at + end, spans[-1][1])
                else:
                    spans.append((at + start, at + end))
        return spans

    @cached_property
    def pieces(self) -> list[Span]:
        """Phrases: long enough to be understood alone, and short enough to have one speaker."""
        joined: list[Span] = []
        for start, end in (part for span in self.voice for part in self._split(span)):
            if joined and end - joined[-1][0] <= _LONG:
                pause, shorter = start - joined[-1][1], min(end - start, int(np.ptp(joined[-1])))
                if pause < _MARGIN or (shorter < _SHORT and pause < 3 * _MARGIN):
                    start = joined.pop()[0]
            joined.append((start, end))
        middles = [0, *((a[1] + b[0]) // 2 for a, b in itertools.pairwise(joined)), self.length]
        return [
            (max(start - _MARGIN, middles[index]), min(end + _MARGIN, middles[index + 1]))
            for index, (start, end) in enumerate(joined)
        ]

    def _split(self, span: Span) -> list[Span]:
        """Speech that goes on too long is cut at its quietest tenth of a second."""
        (start, end), step = span, RATE // 10
        if end - start <= _LONG:
            return [span]
        first, last = start + _SHORT, min(end - _SHORT, start + _LONG)
        blocks = self.levelled[first : last - (last - first) % step].reshape(-1, step)
        cut = first + step * int((blocks**2).sum(axis=1).argmin()) + step // 2
        return [(start, cut), *self._split((cut, end))]

    def packed(self, pieces: Sequence[Span]) -> list[Group]:
        groups: list[Group] = []
        for piece in pieces:
            fits = groups and sum(b - a for a, b in (*groups[-1], piece)) <= WINDOW_SAMPLES - RATE
            groups.append((*groups.pop(), piece) if fits else (piece,))
        return groups

    def _mel(self, group: Group) -> np.ndarray:
        if group not in self._mels:
            parts = [self.levelled[start:end] for start, end in group]
            samples = np.concatenate([*parts, np.zeros(WINDOW_SAMPLES, np.float32)])
            self._mels[group] = log_mel(
                samples[:WINDOW_SAMPLES], self.reference.checkpoint.mel_bins
            )
        return self._mels[group]

    def _prompt(self, language: str | None) -> tuple[int, ...]:
        code = language if language and self._knows(language) else "en"
        return prompts.build_prompt(_PLAIN, self.vocabulary, code, (), True)[0]

    def _knows(self, language: str) -> bool:
        layout = self.vocabulary.layout
        return layout.multilingual and f"<|{language}|>" in layout.specials

    def _language(self, mel: np.ndarray, expected: str | None) -> tuple[str, float | None]:
        """The one that is expected, unless the model is fairly sure of another."""
        layout = self.vocabulary.layout
        if not layout.multilingual:
            return "en", None
        language, probability = self.reference.detect_language(mel)
        if expected and self._knows(expected) and language != expected and probability < 0.7:
            return expected, None
        return language, round(probability, 3)

    def hear(self, group: Group, expected: str | None, how: str) -> Passage:
        if (key := (group, expected, how)) not in self._passages:
            language, probability = self._language(self._mel(group), expected)
            passage = self._heard(group, language, probability, how)
            if not passage.clear and expected and language != expected and self._knows(expected):
                passage = self._heard(group, expected, None, how)  # noise passes for any language
            self._passages[key] = passage
        return self._passages[key]

    def _heard(self, group: Group, language: str, probability: float | None, how: str) -> Passage:
        mel, edges = self._mel(group), np.cumsum([0, *(end - start for start, end in group)])
        cap = min(300, 10 + round(_TOKENS_A_SECOND * edges[-1] / RATE))
        frames = max(2, int(edges[-1]) // HOP)
        request = Request(_PLAIN, self.vocabulary, mel, frames, self._prompt(language), cap=cap)
        (decoded,) = self.reference.decode([request])
        words, clear = [], decoded.stop == "eot"
        if decoded.tokens:
            steps = self.reference.steps(request, decoded.tokens, Evidence.EMULATED)
            clear = clear and steps.after.logprob.mean() > _UNSURE
            for moment, logprob, text in timed_words(decoded.tokens, steps, self.vocabulary):
                index = min(int(np.searchsorted(edges, moment * RATE, "right")), len(group)) - 1
                moment += (group[index][0] - int(edges[index])) / RATE
                words.append((round(moment, 2), logprob, text))
        start, end = round(group[0][0] / RATE, 2), round(group[-1][1] / RATE, 2)
        return Passage(
            start, end, how, tuple(words), language, probability, bool(clear), self._is_faint(group)
        )

    def _is_faint(self, group: Group) -> bool:
        return max(map(self.levelled.loudness, group)) < _FAINT * self._loudest

    @cached_property
    def _loudest(self) -> float:
        return max(map(self.levelled.loudness, self.pieces), default=0.0)

    def dependence(self, group: Group, language: str | None, before: str, text: str) -> list[float]:
        """How much likelier the audio makes each word of `text`, after the words `before`."""
        written = spaced(text.lower() if text.isupper() else text)
        tokens = self.vocabulary.encode(written)[:_MOST_FORCED]
        prompt = (*self._prompt(language), *self.vocabulary.encode(before)[-300:])

        def logprobs(mel: np.ndarray) -> np.ndarray:
            rows = self.reference.logits(mel, prompt, tokens)
            return np.array([row[t] - log_norm(row) for row, t in zip(rows, tokens, strict=True)])

        gain = logprobs(self._mel(group)) - logprobs(self._mel(()))
        shown, steps = spelled(tokens, self.vocabulary)
        return [round(float(gain[_own(word, steps)].mean()), 2) for word in words_of(shown)]


def _own(word: Word, steps: Sequence[int]) -> slice:
    """The steps that wrote a word."""
    following = steps[word.end] if word.end < len(steps) else steps[-1] + 1
    return slice(steps[word.start], max(following, steps[word.end - 1] + 1))


def timed_words(
    tokens: Sequence[int], steps: Steps, spelling: Spelling
) -> list[tuple[float, float, str]]:
    """Each word's moment in its window, its mean log-probability, and its text up to the next."""
    assert steps.attention is not None
    text, owners = spelled(tokens, spelling)
    if not (words := words_of(text)):
        return []
    peaks = np.array([steps.attention[_own(word, owners)].min() for word in words])
    logprobs = np.nan_to_num((steps.before or steps.after).logprob, neginf=-20)
    cuts = [0, *(word.start for word in words[1:]), len(text)]
    texts = [text[start:end] for start, end in itertools.pairwise(cuts)]
    texts[0] = spaced(texts[0]) + (" " if texts[0].endswith(" ") else "")
    return [
        (moment, round(float(logprobs[_own(word, owners)].mean()), 2), own)
        for moment, word, own in zip(_in_order(peaks), words, texts, strict=True)
    ]


def _in_order(peaks: np.ndarray) -> list[float]:
    """The rising sequence that is closest to `peaks`: attention strays, and speech does not."""
    levels = np.unique(peaks)
    costs = np.minimum(np.abs(peaks[:, None] - levels), 2)  # a stray counts the same however far
    for index in range(1, len(costs)):
        costs[index] += np.minimum.accumulate(costs[index - 1])
    chosen = [len(levels) - 1]
    for row in costs[::-1]:
        chosen.append(int(row[: chosen[-1] + 1].argmin()))
    return [float(levels[index]) for index in chosen[:0:-1]]


# Kept for as long as their model is, so that they never hold one in memory.
_listeners: WeakKeyDictionary[ReferenceDecoder, LRUCache[str, Listener]] = WeakKeyDictionary()


def listener_for(reference: ReferenceDecoder, audio: Audio) -> Listener:
    recent = _listeners.setdefault(reference, LRUCache(4))
    if audio.sha256 not in recent:
        recent[audio.sha256] = Listener(proxy(reference), audio)
    return recent[audio.sha256]
