import itertools
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from workbench.text import characters
from workbench.vocabulary import MULTILINGUAL, Spelling


def cut(text, places):
    """A text as tokens that end at these bytes, and their spelling."""
    data = text.encode()
    edges = sorted({0, len(data), *(place % len(data) for place in places)})
    pieces = dict(enumerate(data[a:b] for a, b in itertools.pairwise(edges)))
    return Spelling(MULTILINGUAL, pieces), list(pieces)


@given(st.text("貨物欸한é😀a", min_size=1), st.lists(st.integers(0, 99)))
def test_however_a_text_is_cut_it_reads_as_its_characters_and_never_as_bytes(text, places):
    spelling, tokens = cut(text, places)
    assert characters.running(spelling, tokens) == text
    labels = characters.labels(spelling, tokens)
    opened = (label.text[label.part.startswith(("end", "middle")) :] for label in labels)
    assert "".join(opened) == text
    for count in range(len(tokens)):
        assert text.startswith(characters.running(spelling, tokens[:count], tokens[count:]))


def test_a_candidate_shows_the_character_that_it_would_complete_or_those_that_it_may_begin():
    spelling = Spelling(MULTILINGUAL, {0: b"\xe8\xb2", 1: b"\xa8", 2: b"\xbb", 3: b"a"})
    assert [str(label) for label in characters.labels(spelling, [0, 1])] == [
        "貨 (start)",
        "貨 (end)",
    ]
    assert characters.label(spelling, 2, [0]) == characters.Label("費", "end", "id 2, bytes bb")
    first, last = re.fullmatch(r"\[(.)–(.)\]", characters.label(spelling, 0).text).groups()
    assert first < "貨" < last and ord(last) - ord(first) == 63


@pytest.mark.parametrize("tokens", [[1], [0, 3], [0, 0, 3]])
def test_a_character_that_is_never_completed_is_shown_as_broken(tokens):
    spelling = Spelling(MULTILINGUAL, {0: b"\xe8\xb2", 1: b"\xa8", 3: b"a"})
    assert characters.labels(spelling, tokens)[0].text == "\ufffd"
    assert characters.running(spelling, tokens) == spelling.decode(tokens)
