from hypothesis import given
from hypothesis import strategies as st

from workbench.plugins.corpus.bisect.search import MixSearch

NAMES = tuple("abcdefghijkl")


def search(errors, least=6):
    """`errors` is given the differences that were taken."""
    return MixSearch(NAMES, lambda sets: [errors(set(each)) for each in sets], least)


@given(
    st.dictionaries(st.sampled_from(NAMES), st.integers(20, 400), max_size=4),
    st.lists(st.sampled_from([-1, 0, 0, 1]), min_size=12, max_size=12),
    st.sampled_from([sum, lambda harms: max(harms, default=0)]),
)
def test_the_planted_differences_are_named_though_one_hides_another(planted, noise, joined):
    def errors(taken):
        chance = sum(noise[NAMES.index(name)] for name in taken - planted.keys())
        return 30 + joined([harm for name, harm in planted.items() if name not in taken]) + chance

    found = search(errors, least=13)
    cause = found.cause()
    assert set(cause) == set(planted)
    assert sorted(name for step in found.steps(cause) for name in step) == sorted(planted)


def test_differences_that_close_nothing_apart_share_a_step():
    found = search(lambda taken: 50 * (not taken >= {"c", "h"}) + 10 * ("a" not in taken))
    assert found.steps(found.cause()) == [("a",), ("c", "h")]


def test_of_two_cures_for_one_fault_the_earlier_is_named():
    assert search(lambda taken: 50 * taken.isdisjoint("dk")).cause() == ("d",)


def test_two_faults_with_two_cures_each_are_found():
    found = search(lambda taken: 50 * (taken.isdisjoint("dk") or taken.isdisjoint("bf")))
    assert found.cause() == ("b", "d")


def test_a_lucky_relief_of_the_fault_is_not_its_cause():
    assert search(lambda taken: 0 if "j" in taken else 5 if "a" in taken else 90).cause() == ("j",)


def test_many_small_differences_name_nothing():
    assert search(lambda taken: 12 - len(taken)).cause() == ()
