import pytest
from hypothesis import given
from hypothesis import strategies as st

from workbench.decoding.merging import Seam, merge
from workbench.traces import Segment

SEAM = Seam(25.0, 30.0, voiced=4.5)
ENGLISH = [f" w{number}" for number in range(60)]
CHINESE = list(
    "他们仍在努力确定这次撞击的规模以及对地球影响科学家表示种动物羽毛顶部为栗棕色底浅或胡萝卜也没有权推翻各州之间税法和关"
)


def merged(earlier, later, seam=SEAM):
    text = [Segment(0.0, 30.0, earlier, 0)]
    merge(text, [Segment(25.0, 55.0, later, 1)], seam)
    assert [t for s in text for t in (s.start, s.end)] == sorted(
        t for s in text for t in (s.start, s.end)
    )
    return "".join(segment.text for segment in text)


@given(
    script=st.sampled_from([(ENGLISH, " junk", " noise"), (CHINESE, "欸", "嗯")]),
    start=st.integers(1, 30),
    shared=st.integers(4, 20),
    garbled=st.tuples(st.booleans(), st.booleans()),
)
def test_every_word_stands_once_though_both_edges_are_garbled(script, start, shared, garbled):
    said, junk, noise = script
    earlier, later = said[: start + shared], said[start:]
    earlier[-1] = junk if garbled[0] else earlier[-1]
    later[0] = noise if garbled[1] else later[0]
    assert merged("".join(earlier), "".join(later)) == "".join(said)


@pytest.mark.parametrize(
    ("earlier", "later", "whole"),
    [
        (" It never waits, for any.", " Never waits for anyone.", " It never waits for anyone."),
        ("我們討論這個問題", "讨论这个问题的答案", "我們討論這个问题的答案"),
        (" She said no, no, no, and", " said no, no, no and left", " She said no, no, no and left"),
        (" On the way to town", " Later that day the rain came", None),
    ],
)
def test_case_punctuation_script_and_chance_do_not_mislead(earlier, later, whole):
    assert merged(earlier, later) == (whole or earlier + later)


def test_a_repeat_across_a_pause_is_a_real_one():
    pause = Seam(25.0, 30.0, voiced=0)
    assert merged(" Thank you.", " Thank you.", pause) == " Thank you. Thank you."


def test_segments_inside_the_overlap_are_dropped_whole():
    text = [Segment(0, 26, " a b c", 0), Segment(26, 28, " d e f", 0), Segment(28, 30, " g x", 0)]
    merge(text, [Segment(25, 26, " c", 1), Segment(26, 40, " d e f g h i", 1)], SEAM)
    assert [(s.text, s.window) for s in text] == [(" a b c", 0), (" d", 0), (" e f g h i", 1)]


@pytest.mark.parametrize(("end", "kept"), [(153.4, False), (156.0, True)])
def test_a_garbled_echo_is_dropped_only_if_it_is_timed_within_the_seam(end, kept):
    text = [Segment(148.7, 153.1, "並在接下來的比賽中以10e比8再度取勝")]
    later = [Segment(150, end, "在中以10-1-8在渡取圣"), Segment(156.6, 160.2, "警方說")]
    merge(text, later, Seam(150, 153.1, 3.1))
    assert [s.text for s in text[1:]] == [s.text for s in later[not kept :]]
