import pytest
from hypothesis import given
from hypothesis import strategies as st

from workbench.text.repeats import find_repeats, may_repeat

PERSONS = "I You He She We They Ann"
VARIED = [
    "the keys are under the mat",
    "the keys were under the mat",
    "the keys are still under the mat",
    "so the keys are under the mat",
    "the keys were still under the mat",
    "the keys are under that mat",
    "so the keys were under the mat",
    "the keys are under the mat now",
]


@pytest.mark.parametrize("mark", [". ", ", "])
def test_a_sentence_that_varies_a_little_each_time_is_a_loop(mark):
    text = "Come in. " + mark.join(VARIED) + ". Then we left for the harbour."
    (run,) = find_repeats(text)
    assert (run.start, run.count, run.slips) == (9, 8, True)
    assert text[: run.end].endswith("mat now.") and may_repeat([text])


def test_cues_with_no_marks_are_rounds_too():
    cues = [
        "我们明天早上在车站见面",
        "我们明天在车站见面",
        "我们明天早上车站见面吧",
        "那我们明天早上在车站见",
    ]
    cues += ["我们明天在车站见面吧", "那我们早上在车站见面", "我们明天早上在车站见面"]
    starts = [len("".join(cues[:n])) for n in range(len(cues))]
    (run,) = find_repeats("".join(cues), cues=starts)
    assert (run.start, run.end) == (0, len("".join(cues)))


@pytest.mark.parametrize(
    "text",
    [
        " ".join(f"The train on platform {n} leaves on time." for n in (4, 9, 2, 7, 12, 5, 3, 8)),
        " ".join(f"{who} will go to the market." for who in PERSONS.split()),
        "No, it was on the top shelf. It was on the top shelf? It was on the top shelf.",
        "他昨天就走了。他昨天就走了？他昨天就走了。",
    ],
)
def test_a_list_a_drill_and_an_echoed_question_are_no_loops(text):
    assert find_repeats(text) == []


@pytest.mark.parametrize(
    "text",
    ["Where did you put the keys? " * 3, "It was on the top shelf. It was on the top shelf? " * 3],
)
def test_questions_can_loop_too(text):
    assert len(find_repeats(text)) == 1


@given(st.integers(0, 3000), st.integers(1, 30), st.integers(8, 12))
def test_a_loop_is_found_wherever_it_lies_in_a_long_text(place, period, count):
    plain = "".join(chr(0x4E00 + n) for n in range(3000))
    unit = "".join(chr(0x7000 + n) for n in range(period))
    (run,) = find_repeats(plain[:place] + unit * count + plain[place:])
    assert (run.start, run.unit, run.count) == (place, unit, count)
