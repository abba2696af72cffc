"""The main loop: logits, rules, pick, until every search has stopped."""

from collections.abc import Callable, Sequence

from workbench.decoding.fast.lookahead import Lookahead
from workbench.decoding.model import Cache, Encoding, Whisper
from workbench.decoding.search import Search
from workbench.progress import pulse

Enough = Callable[[Search], bool]


def run_searches(
    model: Whisper, searches: Sequence[Search], encodings: Sequence[Encoding], enough: Enough | None
) -> None:
    """Advance searches whose prompts have one length, each on its encoding, to their ends.

    Hypotheses with the same audio, prompt and tokens share a row of the batch. So variants
    decode their common prefix once, and part only where a rule changes the winner.
    """
    active = [pair for pair in zip(searches, encodings, strict=True) if pair[0].live]
    if not active:
        return

    def wanted() -> list[tuple[Encoding, tuple[int, ...]]]:
        texts = ((e, s.request.prompt + tokens) for s, e in active for tokens, _ in s.live)
        return list(dict.fromkeys(texts))

    rows = wanted()
    length = max(len(search.request.prompt) + search.request.cap for search in searches)
    cache = Cache(model, [encoding for encoding, _ in rows], sum(s.width for s in searches), length)
    stream = Lookahead(model, cache, [tokens for _, tokens in rows], length)
    while active:
        pulse()
        logits = stream.logits()
        place = {row: index for index, row in enumerate(rows)}
        for search, encoding in active:
            prompt = search.request.prompt
            search.advance([logits[place[encoding, prompt + tokens]] for tokens, _ in search.live])
            if enough and search.live and enough(search):
                search.abandon()
        active = [pair for pair in active if pair[0].live]
        rows = _seated(wanted(), place)
        parents = [place[encoding, tokens[:-1]] for encoding, tokens in rows]
        stream.follow(parents, [tokens for _, tokens in rows])


Row = tuple[Encoding, tuple[int, ...]]


def _seated(rows: list[Row], place: dict[Row, int]) -> list[Row]:
    """`rows`, each in its parent's place where it can be, since a move copies its cache."""
    seats: dict[int, Row] = {}
    standing = []
    for row in rows:
        seat = place[row[0], row[1][:-1]]
        if seat >= len(rows) or seats.setdefault(seat, row) is not row:
            standing.append(row)
    return [seats.get(seat) or standing.pop() for seat in range(len(rows))]
