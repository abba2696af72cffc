"""Where openai-whisper decodes its own way. Follows release 20250625, whisper/decoding.py."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from workbench.decoding import search
from workbench.decoding.request import Decoded, Request
from workbench.decoding.search import BeamSearch, Extension, Search
from workbench.settings import Settings


class LiveBeams(BeamSearch):
    """Its BeamSearchDecoder: a hypothesis that ends takes no place among the beams."""

    def advance(self, rows: Sequence[np.ndarray]) -> None:
        wanted = max(1, round(self.width * self.settings.patience))
        going: list[Extension] = []
        ended: list[Extension] = []
        for candidate in self.extensions(rows):
            if len(going) < self.width and candidate.score > -math.inf:
                (ended if candidate.token == self.eot else going).append(candidate)
        for parent, token, score in ended[: wanted - len(self.finished)]:
            self.ends(self.live[parent][0], token, score)
        self.live = self.extended(going)
        capped = not going or len(self.live[0][0]) >= self.request.cap
        if capped or len(self.finished) >= wanted:  # live beams make up a short list
            missing, stop = max(0, self.width - len(self.finished)), "cap" if capped else "unknown"
            self.finished += [Decoded(tokens, stop, score) for tokens, score in self.live[:missing]]
            self.live, going = [], sorted(going + ended, key=lambda c: -c.score)[: self.width]
        self.show(going)


@search.search_for.variant("beam_eot_takes_no_place")
def live_beams(usual: Callable[..., Search], request: Request) -> Search:
    return LiveBeams(request) if request.uses_beams else usual(request)


@search.length_normalised.variant("length_plus_five")
def by_length_plus_five(
    usual: Callable[..., float], settings: Settings, score: float, length: int
) -> float:
    """Its MaximumLikelihoodRanker, when it is given a length_penalty."""
    return float(score / ((5 + length) / 6) ** settings.length_penalty)
