"""Where vLLM decodes its own way: its beams, its prompt, and what its server reports.

`chunking="silence"` with a search of 1 s makes its cuts (0.35, multimodal/audio.py).
"""

import itertools
import math
from collections.abc import Callable, Sequence

import numpy as np

from workbench.decoding import prompts, search, segments, transcription
from workbench.decoding.chunking import Cut
from workbench.decoding.request import Request
from workbench.decoding.search import BeamSearch, Search
from workbench.decoding.segments import Piece, split
from workbench.settings import Settings
from workbench.vocabulary import Layout, Vocabulary

Opening = tuple[tuple[int, ...], tuple[int, ...]]  # a prompt, and what the output must begin with


class BeamsToTheCap(BeamSearch):
    """Follows vLLM 0.32 and 0.35, entrypoints/generate/beam_search/online.py."""

    def advance(self, rows: Sequence[np.ndarray]) -> None:
        found = [c for c in self.extensions(rows) if c.score > -math.inf]
        going = [c for c in found if c.token != self.eot][: self.width]
        self.show(going)
        self.live = [
            ((*self.live[parent][0], token), score)
            for parent, token, score in [c for c in found if c.token == self.eot] + going
            if not self.ends(self.live[parent][0], token, score)
        ]
        if self.live and self.finished:
            # A score only falls, so this is the best that a live beam can still reach.
            tokens, score = self.live[0]
            longest = (self.lead + self.request.cap) ** self.settings.length_penalty
            shortest = (self.lead + len(tokens)) ** self.settings.length_penalty
            if score / max(longest, shortest) < max(map(self.rank, self.finished)):
                self.live = []


@search.search_for.variant("beam_runs_to_cap")
def beams_to_the_cap(usual: Callable[..., Search], request: Request) -> Search:
    return BeamsToTheCap(request) if request.uses_beams else usual(request)


@prompts.window_prompt.variant("context_opening")
def context_as_text(
    usual: Callable[..., Opening],
    settings: Settings,
    vocabulary: Vocabulary,
    language: str,
    previous: Sequence[int],
    first: bool,
) -> Opening:
    """The server takes previous text as a string, and tokenises it behind an opening of its own."""
    prompt, forced = usual(settings, vocabulary, language, previous, first)
    layout = vocabulary.layout
    if not settings.applies("context_opening") or prompt[0] != layout.start_of_previous:
        return prompt, forced
    tasks = len(prompt) - 1 - prompt[::-1].index(layout.sot)
    text = vocabulary.decode(prompt[:tasks]).strip()
    lead = vocabulary.encode(f"{settings.context_opening}{text}") if text else []
    return (*lead, *prompt[tasks:]), forced


@prompts.window_prompt.variant("forces_first_timestamp")
def opening_at_zero(
    usual: Callable[..., Opening],
    settings: Settings,
    vocabulary: Vocabulary,
    language: str,
    previous: Sequence[int],
    first: bool,
) -> Opening:
    prompt, forced = usual(settings, vocabulary, language, previous, first)
    if settings.applies("forces_first_timestamp") and not forced:
        return prompt, (vocabulary.layout.first_timestamp,)
    return prompt, forced


def closed_pieces(tokens: Sequence[int], frames: int, layout: Layout) -> list[Piece]:
    """The pieces that end in a timestamp: all that vLLM 0.35's `verbose_json` reports."""
    stamp = [token >= layout.first_timestamp for token in tokens]
    if stamp[-2:] == [False, True]:
        tokens = (*tokens, tokens[-1])
    elif (True, True) not in itertools.pairwise(stamp):
        return []
    return split(tokens, frames, layout, keep_unclosed=False)[0]


def _hides_ending(prompt: Sequence[int], settings: Settings, layout: Layout) -> bool:
    """Whether only the closed segments of a window with this prompt come back."""
    return layout.no_timestamps not in prompt and settings.applies("closed_segments_only")


@segments.reported.variant("closed_segments_only")
def only_closed(
    usual: Callable[..., tuple[list[Piece], int]],
    prompt: Sequence[int],
    tokens: Sequence[int],
    frames: int,
    settings: Settings,
    layout: Layout,
) -> tuple[list[Piece], int]:
    pieces, used = usual(prompt, tokens, frames, settings, layout)
    if _hides_ending(prompt, settings, layout):
        return closed_pieces(tokens, frames, layout), used
    return pieces, used


@transcription.frames_used.variant("closed_segments_only")
def used_as_a_client_sees_it(
    usual: Callable[..., int], request: Request, cut: Cut, pieces: list[Piece], closed: int
) -> int:
    """A client cannot tell how the window ended, so it goes on where a voice does."""
    settings = request.settings
    if not _hides_ending(request.prompt, settings, request.vocabulary.layout):
        return usual(request, cut, pieces, closed)
    if settings.chunking == "sequential":
        return transcription.resume_at(settings, cut, pieces)
    return usual(request, cut, pieces, cut.frames)
