"""One model listening to one recording: what it hears, and how well a given text fits."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple
from weakref import WeakKeyDictionary, proxy

import numpy as np
from cachetools import LRUCache

from workbench.analysis import thresholds
from workbench.analysis.positions import spelled
from workbench.audio import RATE, Audio
from workbench.decoding import prompts
from workbench.decoding.request import Request
from workbench.listening.phrases import Group, Phrases
from workbench.mel import HOP, WINDOW_SAMPLES, log_mel
from workbench.settings import Settings
from workbench.text.scripts import is_spoken, spaced
from workbench.text.words import Word, words_of
from workbench.traces import Evidence, Steps
from workbench.traces.hearing import Passage
from workbench.vocabulary import Spelling

if TYPE_CHECKING:
    from workbench.decoding.reference import ReferenceDecoder

_PLAIN = Settings(padding="waveform", suppress_tokens=(-1,), suppress_blank=True)
_NO_RULES = Settings(padding="waveform", suppress_tokens=(), suppress_blank=False)
_TOKENS_A_SECOND = 14  # twice what Whisper allows on average; more is a loop
_MOST_TOKENS, _MOST_CONTEXT = 300, 130  # with the prompt, these fill the decoder's 448 places
_LEAST_LOGPROB = -20.0  # stands for a token that a rule forbids
_STRAY = 2.0  # seconds; attention that is further off counts the same however far


class MeasuredWord(NamedTuple):
    moment: float  # seconds
    logprob: float  # the mean of its tokens, without its punctuation
    text: str  # up to the next word
    dependence: float | None  # how much of `logprob` it owes to the audio


class Listener:
    """Remembers what it heard, so that many texts of one recording cost little more than one."""

    def __init__(self, reference: ReferenceDecoder, audio: Audio) -> None:
        self.reference, self.vocabulary = reference, reference.checkpoint.vocabulary
        self.phrases = Phrases(audio.samples)
        self._languages: dict[Group, tuple[str, float]] = {}
        self._passages: dict[tuple[Group, str | None, str], Passage] = {}
        self._forced: LRUCache[tuple[Group, str | None, str, str], list[MeasuredWord]]
        self._forced = LRUCache(4096)
        self._mels: LRUCache[Group, np.ndarray] = LRUCache(8)

    def language(self, group: Group) -> tuple[str, float]:
        """The likeliest, with its probability."""
        if not self.vocabulary.layout.multilingual:
            return "en", 1.0
        if group not in self._languages:
            self._languages[group] = self.reference.detect_language(self._mel(group))
        return self._languages[group]

    def hear(self, group: Group, expected: str | None, how: str) -> Passage:
        """In the language that is expected, unless the model is fairly sure of another."""
        if (key := (group, expected, how)) in self._passages:
            return self._passages[key]
        language, probability = self.language(group)
        measured = round(probability, 3) if self.vocabulary.layout.multilingual else None
        if expected is None or language == expected or not self._knows(expected):
            passage = self._heard(group, language, measured, how)
        elif probability < thresholds.OTHER_LANGUAGE:
            passage = self._heard(group, expected, None, how)
        elif not (passage := self._heard(group, language, measured, how)).clear:
            passage = self._heard(group, expected, None, how)  # noise passes for any language
        return self._passages.setdefault(key, passage)

    def force(
        self, group: Group, language: str | None, text: str, before: str = ""
    ) -> list[MeasuredWord]:
        """The words of `text`, as the model finds them in this audio after the words `before`.

        Of a text that is too long for one window, only the opening is measured.
        """
        if (key := (group, language, text, before)) not in self._forced:
            tokens = self.vocabulary.encode(_as_whisper_writes(text))[:_MOST_TOKENS]
            context = self.vocabulary.encode(_as_whisper_writes(before))[-_MOST_CONTEXT:]
            request = self._request(group, (*self._prompt(language), *context), _NO_RULES)
            self._forced[key] = self._measured(group, request, tokens)
        return self._forced[key]

    def _heard(self, group: Group, language: str, probability: float | None, how: str) -> Passage:
        prompt = self._prompt(language)
        (decoded,) = self.reference.decode([self._request(group, prompt, _PLAIN)])
        words = self._measured(group, self._request(group, prompt, _NO_RULES), decoded.tokens)
        sure = not words or np.mean([word.logprob for word in words]) > thresholds.MADE_OUT
        return Passage(
            start=round(group[0][0] / RATE, 2),
            end=round(group[-1][1] / RATE, 2),
            heard=how,
            words=tuple((word.moment, word.logprob, word.text) for word in words),
            language=language,
            language_probability=probability,
            clear=bool(decoded.stop == "eot" and sure),
            faint=self.phrases.is_faint(group),
            dependence=tuple(word.dependence or 0.0 for word in words),
        )

    def _measured(
        self, group: Group, request: Request, tokens: Sequence[int]
    ) -> list[MeasuredWord]:
        """Forces the tokens on the audio and on silence, and times the words in the recording."""
        if not tokens:
            return []
        steps = self.reference.steps(request, tokens, Evidence.EMULATED, dependence=True)
        edges = np.cumsum([0, *(end - start for start, end in group)])
        words = []
        for word in measured_words(tokens, steps, self.vocabulary):
            index = min(int(np.searchsorted(edges, word.moment * RATE, "right")), len(group)) - 1
            moment = word.moment + (group[index][0] - int(edges[index])) / RATE
            words.append(word._replace(moment=round(moment, 2)))
        return words

    def _request(self, group: Group, prompt: tuple[int, ...], settings: Settings) -> Request:
        samples = sum(end - start for start, end in group)
        cap = min(_MOST_TOKENS, 10 + round(_TOKENS_A_SECOND * samples / RATE))
        frames = max(2, samples // HOP)
        return Request(settings, self.vocabulary, self._mel(group), frames, prompt, cap=cap)

    def _mel(self, group: Group) -> np.ndarray:
        if group not in self._mels:
            parts = [self.phrases.levelled[start:end] for start, end in group]
            samples = np.concatenate([*parts, np.zeros(WINDOW_SAMPLES, np.float32)])
            bins = self.reference.checkpoint.mel_bins
            self._mels[group] = log_mel(samples[:WINDOW_SAMPLES], bins)
        return self._mels[group]

    def _prompt(self, language: str | None) -> tuple[int, ...]:
        code = language if language and self._knows(language) else "en"
        return prompts.build_prompt(_PLAIN, self.vocabulary, code, (), True)[0]

    def _knows(self, language: str) -> bool:
        layout = self.vocabulary.layout
        return layout.multilingual and f"<|{language}|>" in layout.specials


def _as_whisper_writes(text: str) -> str:
    """The same words on one line, with no run of capitals and no special token."""
    words = text.replace("|", "").split()
    capitals = [False, *(word.isupper() for word in words), False]
    for index, word in enumerate(words):
        if capitals[index + 1] and (capitals[index] or capitals[index + 2]):
            words[index] = word.lower()
    return spaced(" ".join(words))


def measured_words(tokens: Sequence[int], steps: Steps, spelling: Spelling) -> list[MeasuredWord]:
    """The words that `tokens` write. Their moments count from the start of the window."""
    assert steps.attention is not None
    text, owners = spelled(tokens, spelling)
    if not (words := words_of(text)):
        return []
    own_steps = [_steps_of(word, text, owners) for word in words]
    moments = _in_order(np.array([steps.attention[own].min() for own in own_steps]))
    logprobs = np.nan_to_num((steps.before or steps.after).logprob, neginf=_LEAST_LOGPROB)
    cuts = [0, *(word.start for word in words[1:]), len(text)]
    texts = [text[start:end] for start, end in itertools.pairwise(cuts)]
    texts[0] = spaced(texts[0]) + (" " if texts[0].endswith(" ") else "")
    owed = steps.audio_dependence
    return [
        MeasuredWord(
            moment,
            round(float(logprobs[own].mean()), 2),
            written,
            None if owed is None else round(float(owed[own].mean()), 2),
        )
        for moment, own, written in zip(moments, own_steps, texts, strict=True)
    ]


def _steps_of(word: Word, text: str, owners: Sequence[int]) -> slice:
    """The steps that wrote a word's letters. Its punctuation is a matter of style."""
    letters = [at for at in range(word.start, word.end) if is_spoken(text[at])] or [word.start]
    first, end = letters[0], letters[-1] + 1
    following = owners[end] if end < len(owners) else owners[-1] + 1
    return slice(owners[first], max(following, owners[end - 1] + 1))


def _in_order(peaks: np.ndarray) -> list[float]:
    """The rising sequence that is closest to `peaks`: attention strays, and speech does not."""
    levels = np.unique(peaks)
    costs = np.minimum(np.abs(peaks[:, None] - levels), _STRAY)
    for index in range(1, len(costs)):
        costs[index] += np.minimum.accumulate(costs[index - 1])
    chosen = [len(levels) - 1]
    for row in costs[::-1]:
        chosen.append(int(row[: chosen[-1] + 1].argmin()))
    return [float(levels[index]) for index in chosen[:0:-1]]


# Kept for as long as their model is, so that they never hold one in memory.
_listeners: WeakKeyDictionary[ReferenceDecoder, LRUCache[str, Listener]] = WeakKeyDictionary()


def listener_for(reference: ReferenceDecoder, audio: Audio) -> Listener:
    audio = audio.one_channel or audio  # what was said, though the mix of the channels cancels it
    recent = _listeners.setdefault(reference, LRUCache(4))
    if audio.sha256 not in recent:
        recent[audio.sha256] = Listener(proxy(reference), audio)
    return recent[audio.sha256]
