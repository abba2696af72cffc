"""A whole recording, window by window.

This does no decoding itself. It yields a `Request` and is sent the answer, so the same logic
serves the reference, a batch of variants in lockstep, and tokens that another engine chose.
"""

from __future__ import annotations

import contextlib
import itertools
from collections import Counter
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from workbench.audio import Audio
from workbench.decoding import fallback, prompts, segments
from workbench.decoding.chunking import CHUNKERS, Cut, Cuts, next_cut, opening_cut
from workbench.decoding.dialects import varies_with
from workbench.decoding.merging import Seam, merge
from workbench.decoding.request import Decoded, Request
from workbench.decoding.segments import Piece
from workbench.decoding.voice import Track, voiced_seconds
from workbench.mel import FRAMES_PER_SECOND
from workbench.settings import Settings
from workbench.settings.values import stitched
from workbench.traces import Attempt, Segment, Window
from workbench.vocabulary import Vocabulary

Detector = Callable[[np.ndarray], tuple[str, float]]  # a mel's language, and its probability
# Seconds of voice after a window's text that are worth another window. Where the audio ends in
# a pause, less than a phrase is a timestamp that came early, and would be written twice.
_A_WORD, _A_PHRASE = 0.3, 1.0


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
        self.cut: Cut | None = None  # the audio that the open request, or `detect`, is about
        self._written = 0.0  # seconds into the track at which the text so far ends

    def requests(self) -> Generator[Request, Decoded, None]:
        settings = self.settings
        language = self._language()
        context = prompts.opening_context(settings, self.vocabulary)
        cuts = self._cuts()
        cut, used = next(cuts, None), None
        while cut is not None:
            if settings.multilingual and self.vocabulary.layout.multilingual:
                language = self._detect(cut)[0]
            # Audio that gave no closed segment comes round again, to be decoded as plain text.
            request = self._request(cut, language, context, plain=used == 0)
            pieces, used = yield from self._window(cut, request)
            if settings.chunking == "sequential" and self.windows[-1].kept is not None:
                context = carried(context, pieces, self.windows[-1], settings)
            cut = next_cut(cuts, used)

    def alone(
        self, cut: Cut, prompt: tuple[int, ...], forced: tuple[int, ...], index: int
    ) -> Generator[Request, Decoded, None]:
        """In place of `requests()`: one window, from this prompt. `index` seeds its sampling."""
        yield from self._window(cut, replace(self._asking(cut, prompt, forced), window=index))

    def opening(
        self, language: str, context: list[int], first: bool, plain: bool = False
    ) -> tuple[tuple[int, ...], tuple[int, ...]]:
        """A window's prompt, and the tokens that its output must begin with."""
        settings = self.settings.replace(without_timestamps=True) if plain else self.settings
        return prompts.window_prompt(settings, self.vocabulary, language, context, first)

    def _cuts(self) -> Cuts:
        return CHUNKERS[self.settings.chunking](self.track, self.settings, self.bins)

    def _detect(self, cut: Cut) -> tuple[str, float]:
        self.cut = cut
        return self.detect(cut.mel)

    def _request(self, cut: Cut, language: str, context: list[int], plain: bool = False) -> Request:
        return self._asking(cut, *self.opening(language, context, not cut.start, plain))

    def _asking(self, cut: Cut, prompt: tuple[int, ...], forced: tuple[int, ...]) -> Request:
        settings = self.settings
        return Request(
            settings,
            self.vocabulary,
            cut.mel,
            cut.frames,
            prompt,
            forced,
            cap=prompts.token_cap(settings, len(prompt), len(forced)),
            window=len(self.windows),
            start=self.track.in_recording(cut.start),
            temperature=settings.temperature[0],
            left=cut.left,
        )

    def _window(
        self, cut: Cut, request: Request
    ) -> Generator[Request, Decoded, tuple[list[Piece], int]]:
        """Returns the pieces that became text, and the frames that they used up."""
        self.cut = cut
        attempts = yield from fallback.ladder(request)
        last = replace(request, temperature=attempts[-1].temperature, attempt=len(attempts) - 1)
        kept = fallback.kept(attempts, fallback.gates_of(last))
        if kept is None:
            pieces, used = list[Piece](), frames_dropped(request, cut, attempts[-1])
        else:
            pieces, used = pieces_of(request, cut, attempts[kept])
        self._add_segments(cut, pieces)
        seconds = cut.frames / FRAMES_PER_SECOND
        end = self.track.in_recording(cut.start + seconds, is_end=True)
        mel = cut.mel.astype(np.float16)
        self.windows.append(
            Window(request.start, end, cut.frames, request.prompt, tuple(attempts), kept, mel)
        )
        return pieces, used

    def _add_segments(self, cut: Cut, pieces: list[Piece]) -> None:
        place = self.track.in_recording
        new = [
            Segment(
                place(cut.start + piece.start),
                place(cut.start + piece.end, is_end=True),
                self.vocabulary.decode(piece.tokens),
                len(self.windows),
            )
            for piece in pieces
            if self.vocabulary.decode(piece.tokens).strip()
        ]
        shared = self._written - cut.start
        if self.settings.chunking == "overlap" and new and shared > 0.01:
            seam = Seam(
                place(cut.start), place(self._written), voiced_seconds(cut.samples, 0, shared)
            )
            merge(self.segments, new, seam)
        else:
            self.segments += new
        if pieces:
            end = max(piece.end for piece in pieces)
            self._written = cut.start + min(end, cut.frames / FRAMES_PER_SECOND)

    def _language(self) -> str:
        """The language given, or the first that is detected with confidence, or the commonest."""
        settings = self.settings
        if settings.language or not settings.applies("language"):
            return settings.language or "en"
        if not self.vocabulary.layout.multilingual:
            return "en"
        if settings.detects_on_opening and len(self.track.samples):
            return self._detect(opening_cut(self.audio, self.track, settings, self.bins))[0]
        votes: Counter[str] = Counter()
        for cut in itertools.islice(_whole(self._cuts()), settings.language_detection_segments):
            language, probability = self._detect(cut)
            if probability > settings.language_detection_threshold:
                return language
            votes[language] += 1
        return votes.most_common(1)[0][0] if votes else "en"


def drive(
    runs: Iterable[Generator[Request, Decoded, None]],
    answer: Callable[[Sequence[Request]], Sequence[Decoded | None]],
) -> None:
    """Answer the open requests of all `runs` together, until each ends or is answered None."""
    asking = {run: first for run in runs if (first := next(run, None))}
    while asking:
        answered, asking = zip(asking, answer(list(asking.values())), strict=True), {}
        for run, decoded in answered:
            with contextlib.suppress(StopIteration):
                if decoded is not None:
                    asking[run] = run.send(decoded)


def pieces_of(request: Request, cut: Cut, attempt: Attempt) -> tuple[list[Piece], int]:
    """The pieces of an attempt that become text, and the frames after which the next cut starts."""
    pieces, closed = segments.written(
        request.prompt, attempt.tokens, cut.frames, request.settings, request.vocabulary
    )
    return pieces, frames_used(request, cut, pieces, closed)


@varies_with("closed_segments_only", "seeks_in_one_window")
def frames_used(request: Request, cut: Cut, pieces: list[Piece], closed: int) -> int:
    """`closed` is the frame at which the window's timestamps say that its text ends."""
    settings = request.settings
    if settings.chunking == "sequential":
        return closed
    timed = request.vocabulary.layout.no_timestamps not in request.prompt
    if timed and stitched(settings) and settings.resume_skipped_speech:
        return resume_at(settings, cut, pieces)
    return cut.frames


@varies_with("seeks_by_last_timestamp")
def frames_dropped(request: Request, cut: Cut, attempt: Attempt) -> int:
    """A window that is taken for silence is passed over whole."""
    return cut.frames


def resume_at(settings: Settings, cut: Cut, pieces: list[Piece]) -> int:
    """The frame at which the text stops, if a voice goes on after it; else the cut's end."""
    end = max((piece.end for piece in pieces), default=0.0)
    least = _A_PHRASE if cut.is_last or settings.chunking == "silence" else _A_WORD
    if cut.frames / FRAMES_PER_SECOND - end < least or voiced_seconds(cut.samples, end) < least:
        return cut.frames
    if not end and (pieces or settings.decoder_prompt is not None):
        return cut.frames  # nothing else can be asked of this audio
    return round(end * FRAMES_PER_SECOND)


@varies_with("context_by_attempt")
def carried(
    context: list[int], pieces: list[Piece], window: Window, settings: Settings
) -> list[int]:
    """The previous text of the window after this one."""
    # The last temperature tried counts, even when an earlier attempt is kept.
    hot = window.attempts[-1].temperature > settings.prompt_reset_on_temperature
    if hot or not settings.condition_on_previous_text:
        return []
    said = [token for piece in pieces if piece.carried for token in piece.tokens]
    return [*context[-prompts.POSITIONS :], *said]


def _whole(cuts: Cuts) -> Iterator[Cut]:
    cut = next(cuts, None)
    while cut is not None:
        yield cut
        cut = next_cut(cuts, cut.frames)
