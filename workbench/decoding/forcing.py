"""The model along tokens that are already known: each step's numbers, and where a window ends."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch

from workbench.decoding.model import Cache, Encoding, Whisper
from workbench.decoding.request import Request
from workbench.decoding.rules import Chain
from workbench.decoding.scores import Summary, log_norm
from workbench.decoding.search import Search, ends_audio
from workbench.languages import CODES
from workbench.traces import CANDIDATES, Evidence, Steps
from workbench.vocabulary import SECONDS_PER_TIMESTAMP, Layout

_ROWS_AT_ONCE = 64


def forced_logits(
    model: Whisper,
    encoding: Encoding,
    prompt: Sequence[int],
    chosen: Sequence[int],
    attention: list[torch.Tensor] | None = None,
    first: int | None = None,
) -> Iterator[np.ndarray]:
    """For each token of `chosen`, the raw logits from which it was picked.

    With `first`, the logits that follow that place in the prompt come before them.
    """
    fed = [*prompt, *chosen[:-1]]
    hidden = model.decode([fed], Cache(model, [encoding], 1, len(fed)), attention)
    places = list(range(len(prompt) - 1, len(fed)))
    if first is not None:
        places.insert(0, first)
    for block in hidden[0, places].split(_ROWS_AT_ONCE):
        yield from model.logits(block)


def forced_steps(
    model: Whisper, encoding: Encoding, request: Request, chosen: Sequence[int], evidence: Evidence
) -> Steps:
    rules, eot = Chain(request), request.vocabulary.layout.eot
    before, after = Summary(eot), Summary(eot)
    moved_by = np.full((len(chosen), CANDIDATES), -1, np.int8)
    overruled_by = np.full(len(chosen), -1, np.int8)
    attention: list[torch.Tensor] = []
    layout, prompt = request.vocabulary.layout, request.prompt
    start = prompt.index(layout.sot) if layout.multilingual and layout.sot in prompt else None
    rows = forced_logits(model, encoding, prompt, chosen, attention, start)
    spoken = None if start is None else likeliest_language(next(rows), layout)
    for step, row in enumerate(rows):
        ids = before.add(row, chosen[step])
        if not rules.names:
            continue
        values, winner = row[ids], ids[0]
        for rule in rules.one_by_one(row, chosen[:step]):
            if rule is not None:
                moved_by[step, (row[ids] != values) & (values > -np.inf)] = rule
                if winner != (winner := row.argmax()):
                    overruled_by[step] = -1 if winner == ids[0] else rule
            values = row[ids]
        after.add(row, chosen[step])
    raw = before.scores(evidence)
    frames = min(request.frames, request.mel.shape[1])
    return Steps(
        after=after.scores(evidence) if rules.names else raw,
        before=raw,
        rules=rules.names,
        moved_by=moved_by,
        overruled_by=overruled_by,
        spoken=spoken,
        attention=_peaks(torch.stack(attention).sum(0)[len(request.prompt) - 1 :], frames),
    )


def likeliest_language(row: np.ndarray, layout: Layout) -> tuple[str, float]:
    """From the logits that follow start-of-transcript, with its probability."""
    languages = row[layout.sot + 1 : layout.translate]
    return CODES[languages.argmax()], float(np.exp(languages.max() - log_norm(languages)))


def _peaks(weights: torch.Tensor, frames: int) -> np.ndarray:
    """Each step's most attended moment of the audio, in seconds.

    Heads with nothing to look at park on the padding and on single fixed positions. So the
    padding is left out, and a median over 100 ms removes the spikes.
    """
    heard = weights[:, : (frames + 1) // 2]
    smooth = torch.nn.functional.pad(heard, (2, 2)).unfold(-1, 5, 1).cpu().numpy()
    peaks = np.sort(smooth, axis=-1)[..., 2].argmax(-1)
    return (peaks * SECONDS_PER_TIMESTAMP).astype(np.float32)


_LONGEST_UNSPOKEN = 4  # special tokens in a row: a whole prompt, if the model writes its own


class Guided(Search):
    """Takes each token from `script`, and ends the window where the model would.

    Text has lost its timestamps and other special tokens. With `restore`, the model puts them
    back. The `last` window takes all that is left.
    """

    def __init__(self, request: Request, script: Sequence[int], restore: bool, last: bool) -> None:
        super().__init__(request, 1, 1)
        self.script, self.restore, self.last = script, restore, last
        self.taken = sum(token < self.eot or not restore for token in request.forced)
        self.first_timestamp = request.vocabulary.layout.first_timestamp

    def advance(self, rows: Sequence[np.ndarray]) -> None:
        ((tokens, _),) = self.live
        token = self._next(self.rules(rows[0], tokens), tokens)
        self.live = [] if self.ends(tokens, token, 0.0) else [((*tokens, token), 0.0)]

    def _next(self, row: np.ndarray, tokens: tuple[int, ...]) -> int:
        wanted = int(row.argmax())
        stamp = self.first_timestamp + int(row[self.first_timestamp :].argmax())
        timed = self.restore and "timestamp_rules" in self.rules.names
        at_end = bool(tokens) and ends_audio(self.request, tokens[-1])
        if at_end and (self.taken >= len(self.script) or not self.last):
            return self.eot
        if self.taken >= len(self.script):
            return stamp if timed and tokens and tokens[-1] < self.eot else self.eot
        token = self.script[self.taken]
        if wanted == self.eot and token != self.eot and not self.last:
            return self.eot
        if self.restore:
            unspoken = [t > self.eot for t in tokens[-_LONGEST_UNSPOKEN:]]
            if wanted > self.eot and sum(unspoken) < _LONGEST_UNSPOKEN:
                return wanted
            if timed and row[: self.eot].max() == -np.inf:
                return stamp
        elif token >= self.first_timestamp and row[token] == -np.inf and tokens and not self.last:
            return self.eot  # time has started again, so this opens the next window
        self.taken += 1
        return token
