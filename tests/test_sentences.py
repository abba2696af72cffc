import copy
import json
import pickle

from hypothesis import given
from hypothesis import strategies as st

from workbench.sentences import LEFT_OUT, Private, Sentence, joined, renamed

AWKWARD = st.lists(st.sampled_from(["{", "}", "{A}", "A", "B", " ", ". ", "“", "`", "é"])).map(
    "".join
)


def test_only_what_is_marked_as_a_run_is_renamed():
    said = Sentence("A character is broken in {A}, which has {words}.", words="“plan B”")
    assert renamed(said, ("A before", "A")) == (
        "A character is broken in A before, which has “plan B”."
    )
    assert renamed("A lower cap helps A.", ("B", "A")) == "A lower cap helps A."


@given(AWKWARD)
def test_a_private_value_is_shown_as_it_is_or_not_at_all(text):
    said = joined([Sentence("{A} has {words}.", words=Private(text)), Sentence("{B} has none.")])
    assert said.rendered(("B", "A")) == f"B has {text}. A has none."
    assert said.rendered(redact=True) == f"A has {LEFT_OUT}. B has none."


@given(AWKWARD)
def test_a_sentence_is_a_string_that_survives_copying(text):
    said = Sentence("{B}: {words}", words=Private(text))
    assert json.loads(json.dumps(said)) == said == f"B: {text}"
    for again in (copy.deepcopy(said), pickle.loads(pickle.dumps(said))):
        assert again == said and again.rendered(redact=True) == f"B: {LEFT_OUT}"
