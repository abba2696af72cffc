"""A whole recording, window by window.

This does no decoding itself. It yields a `Request` and is sent the answer, so the same logic
serves the reference, a batch of variants in lockstep, and tokens that another engine chose.
"""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Callable, Generator, Iterator

import numpy as np

from workbench.audio import Audio
from workbench.decoding import fallback, prompts, segments
from workbench.decoding.chunking import CHUNKERS, Cut, Cuts
from workbench.decoding.request import Decoded, Request
from workbench.decoding.speech import Track
from workbench.mel import FRAMES_PER_SECOND
from workbench.settings import Settings
from workbench.traces import Segment, Window
from workbench.vocabulary import Vocabulary

Detector = Callable[[np.ndarray], tuple[str, float]]  # a mel's language, and its probability


class Transcription:
    """`windows` and `segments` fill as `requests()` is driven."""

    def __init__(
        self, audio: Audio, settings: Settings, vocabulary: Vocabulary, bins: int, detect: Detector
    ) -> None:
        self.audio, self.settings, self.vocabulary = audio, settings, vocabulary
        self.bins, self.detect = bins, detect
        self.track = Track(audio, settings)
        self.windows: list[Window] = []
        self.segments: list[Segment] = []

    def requests(self) -> Generator[Request, Decoded, None]:
        settings = self.settings
        sequential = settings.chunking == "sequential"
        language = self._language()
        context = prompts.opening_context(settings, self.vocabulary)
        cuts = self._cuts()
        cut = next(cuts, None)
        while cut is not None:
            if settings.multilingual and self.vocabulary.layout.multilingual:
                language = self.detect(cut.mel)[0]
            request = self._request(cut, language, context)
            attempts = yield from fallback.ladder(request)
            kept = fallback.kept(attempts, settings)
            used = cut.frames
            if kept is not None:
                said, used = self._add_segments(cut, attempts[kept].tokens)
                if sequential:
                    # The last temperature tried counts, even when an earlier attempt is kept.
                    hot = attempts[-1].temperature > settings.prompt_reset_on_temperature
                    carry = settings.condition_on_previous_text and not hot
                    context = [*context[-prompts.POSITIONS :], *said] if carry else []
            end = self.track.in_recording(cut.start + cut.frames / FRAMES_PER_SECOND, is_end=True)
            mel = cut.mel.astype(np.float16)
            self.windows.append(
                Window(request.start, end, cut.frames, request.prompt, tuple(attempts), kept, mel)
            )
            cut = _next(cuts, used)

    def _cuts(self) -> Cuts:
        return CHUNKERS[self.settings.chunking](self.track, self.settings, self.bins)

    def _request(self, cut: Cut, language: str, context: list[int]) -> Request:
        settings, vocabulary = self.settings, self.vocabulary
        prompt, forced = prompts.build_prompt(
            settings, vocabulary, language, context, not cut.start
        )
        return Request(
            settings,
            vocabulary,
            cut.mel,
            cut.frames,
            prompt,
            forced,
            cap=prompts.token_cap(settings, len(prompt), len(forced)),
            window=len(self.windows),
            start=self.track.in_recording(cut.start),
        )

    def _add_segments(self, cut: Cut, tokens: tuple[int, ...]) -> tuple[list[int], int]:
        """Returns the tokens that became text, and the frames that they used up."""
        sequential = self.settings.chunking == "sequential"
        keep_unclosed = self.settings.keep_unclosed_text and not sequential
        pieces, used = segments.split(tokens, cut.frames, self.vocabulary.layout, keep_unclosed)
        said: list[int] = []
        for piece in pieces:
            text = self.vocabulary.decode(piece.tokens)
            if text.strip() and not (sequential and piece.start == piece.end):
                start = self.track.in_recording(cut.start + piece.start)
                end = self.track.in_recording(cut.start + piece.end, is_end=True)
                self.segments.append(Segment(start, end, text, len(self.windows)))
                said += piece.tokens
        return said, used

    def _language(self) -> str:
        """The language given, or the first that is detected with confidence, or the commonest."""
        settings = self.settings
        if settings.language or not settings.applies("language"):
            return settings.language or "en"
        if not self.vocabulary.layout.multilingual:
            return "en"
        votes: Counter[str] = Counter()
        for cut in itertools.islice(_whole(self._cuts()), settings.language_detection_segments):
            language, probability = self.detect(cut.mel)
            if probability > settings.language_detection_threshold:
                return language
            votes[language] += 1
        return votes.most_common(1)[0][0] if votes else "en"


def _next(cuts: Cuts, used: int) -> Cut | None:
    try:
        return cuts.send(used)
    except StopIteration:
        return None


def _whole(cuts: Cuts) -> Iterator[Cut]:
    cut = next(cuts, None)
    while cut is not None:
        yield cut
        cut = _next(cuts, cut.frames)
