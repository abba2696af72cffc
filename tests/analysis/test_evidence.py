"""The table of evidence, on hearings that are written out here. No model runs."""

from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import workbench as wb
from workbench.analysis.evidence import Estimate, word_table
from workbench.traces import Segment, spans
from workbench.traces.hearing import Hearing, Passage

LINES = [
    "The ferry leaves the harbour at seven.",
    "Nobody aboard knows where it goes.",
    "We moved our meeting to a smaller room.",
    "Bring warm clothes and something to read.",
    "Lunch will be served around noon.",
    "Questions can wait until tomorrow morning.",
]
EVERY, WORD = 12.0, 0.35  # seconds from one line to the next, and of a word
quick = settings(max_examples=60, deadline=None, derandomize=True)


def spoken(index):
    start = 6 + EVERY * index
    return start, start + WORD * len(LINES[index].split())


def hearing(logprob=-0.01):
    passages = []
    for index, line in enumerate(LINES):
        start, end = spoken(index)
        words = [(start + 0.15 + WORD * n, logprob, f" {w}") for n, w in enumerate(line.split())]
        owed = (4.0,) * len(words)
        passages.append(Passage(start, end, "together", tuple(words), "en", 1.0, dependence=owed))
    voice = tuple(map(spoken, range(len(LINES))))
    return Hearing("tiny", voice, tuple(passages), span=(0.0, 90.0))


def cues(scale=1.0, offset=0.0, lead=0.0):
    times = map(spoken, range(len(LINES)))
    return [
        Segment(start * scale + offset - lead, end * scale + offset + lead, f" {line}")
        for (start, end), line in zip(times, LINES, strict=True)
    ]


def found_in(segments, heard=None):
    return wb.inspect(wb.Trace(tuple(segments), hearing=heard or hearing()))


@pytest.mark.parametrize("lead", [0, 1, 2])
def test_subtitles_that_lead_and_linger_are_not_accused(lead):
    assert found_in(cues(lead=lead)) == []


@quick
@given(st.floats(2, 40) | st.floats(-6, -2))
def test_an_offset_is_one_finding_with_its_size(offset):
    (found,) = found_in(cues(offset=offset))
    assert (found.kind, found.details["shape"]) == ("timestamps-drift", "offset")
    assert found.details["offset"] == pytest.approx(offset, abs=0.1)


@pytest.mark.parametrize("scale", [0.96, 25 / 23.976, 1.45])
def test_a_drift_is_one_finding_with_its_scale(scale):
    (found,) = found_in(cues(scale=scale))
    assert found.details["shape"] == "drift"
    assert found.details["scale"] == pytest.approx(scale, abs=0.003)


def test_an_offset_that_begins_halfway_names_its_cues():
    (found,) = found_in(cues()[:3] + cues(offset=5)[3:])
    assert (found.segment, found.last_segment, found.details["offset"]) == (3, 5, 5)


def test_a_cue_that_starts_long_before_its_speech_is_found():
    first, *rest = cues()
    (found,) = found_in([replace(first, start=0.0), *rest])
    assert (found.details["shape"], found.details["offset"], found.segment) == ("early", -6, 0)


@pytest.mark.parametrize("text", [" Bye.", " .", " Subtitles follow after this break."])
def test_over_silence_one_word_is_enough(text):
    (found,) = found_in([*cues(), Segment(80, 82, text)])
    assert (found.kind, found.segment, found.seconds) == ("invented", 6, 80)


@pytest.mark.parametrize("text", [" [door closes]", " ♪"])
def test_a_subtitlers_note_over_silence_is_no_fault(text):
    assert found_in([*cues(), Segment(80, 82, text)]) == []


def test_words_that_the_model_cannot_make_out_in_a_voice_are_only_a_remark():
    heard = hearing()
    deaf = replace(heard, passages=heard.passages[:2] + heard.passages[3:])
    (found,) = found_in(cues(), deaf)
    assert (found.kind, found.harms_text, found.segment) == ("unconfirmed", False, 2)
    assert (found.seconds, found.until) == pytest.approx(spoken(2), abs=0.1)


def test_of_a_cue_that_is_written_twice_the_one_over_silence_is_the_double():
    early = replace(cues()[2], start=24, end=27)
    (found,) = found_in([*cues()[:2], early, *cues()[2:]])
    assert (found.kind, found.segment, found.seconds) == ("words-doubled", 2, 24)


def test_a_phrase_that_may_have_been_said_twice_is_not_called_doubled():
    heard = hearing()
    heard = replace(heard, voice=tuple(spans.joined([*heard.voice, (24.0, 27.0)])))
    early = replace(cues()[2], start=24, end=27)
    assert [f.kind for f in found_in([*cues()[:2], early, *cues()[2:]], heard)] == ["unconfirmed"]


def test_missing_speech_comes_with_its_words_and_their_times():
    (found,) = found_in(cues()[:2] + cues()[3:])
    words = found.details["words"]
    assert found.kind == "speech-skipped" and "".join(w[2] for w in words) == LINES[2]
    assert (words[0][0], words[-1][1]) == pytest.approx(spoken(2), abs=0.1)


def test_the_estimate_rises_with_the_share_of_wrong_words():
    def rate(every):
        words = " ".join(LINES).split()
        text = " ".join("zebra" if n % every == 1 else word for n, word in enumerate(words))
        return found_in([Segment(None, None, text)]).estimate

    right, some, many = rate(1), rate(8), rate(3)
    assert right.rate < 0.05 and right.rate < some.rate < many.rate
    assert many.low <= many.rate <= many.high
    assert wb.inspect(wb.Trace(tuple(cues()))).estimate is None


@quick
@given(
    st.lists(st.sampled_from([*" ".join(LINES).split(), "[music]", "7", "对", "um"]), max_size=60)
)
def test_any_text_gets_a_row_for_each_word_in_order(words):
    run = wb.Trace((Segment(None, None, " ".join(words)),), hearing=hearing())
    rows = word_table(run).rows
    written = [row for row in rows if row.characters]
    assert [row.word for row in written] == [w for w in words if w not in ("[music]", "um")]
    assert all(run.text[slice(*row.characters)] == row.word for row in written)
    assert [row.seconds for row in written] == sorted(row.seconds for row in written)
    assert all(0 <= row.seconds <= row.until <= 90 and 0 <= row.doubt <= 1 for row in rows)
    estimate = wb.inspect(run).estimate
    assert 0 <= estimate.low <= estimate.rate <= estimate.high <= 1


stretches = st.lists(st.tuples(st.integers(0, 40), st.integers(1, 9)), max_size=6).map(
    lambda pairs: spans.joined((start, start + length) for start, length in pairs)
)


@quick
@given(stretches, stretches)
def test_spans_behave_as_sets_of_moments(ours, holes):
    def moments(some):
        return {moment for start, end in some for moment in range(start, end)}

    assert moments(spans.without(ours, holes)) == moments(ours) - moments(holes)
    assert spans.covered(ours, 10, 30) == len(moments(ours) & set(range(10, 30)))


def plain(*sentences):
    return [Segment(None, None, " ".join(sentences))]


def heard_as(*lines, logprob=-0.1):
    """Lines in a row, with no pause between them."""
    words = [f" {word}" for line in lines for word in line.split()]
    timed = tuple((1.15 + WORD * n, logprob, word) for n, word in enumerate(words))
    end = 1 + WORD * len(words)
    passage = Passage(1, end, "together", timed, "en", 1.0, dependence=(4.0,) * len(words))
    return Hearing("tiny", ((1, end),), (passage,), span=(0.0, end + 1))


def test_words_with_no_room_are_invented_unless_a_second_speaker_shows():
    extra, heard = "Somebody borrowed my yellow umbrella.", heard_as(*LINES)
    (alone,) = found_in(plain(*LINES[:3], extra, *LINES[3:]), heard)
    assert (alone.kind, alone.details["text"]) == ("invented", extra)
    (crosstalk,) = found_in(plain(*LINES[:3], "Yeah.", extra, "Mm-hmm.", *LINES[3:]), heard)
    assert (crosstalk.kind, crosstalk.harms_text) == ("unconfirmed", False)


@pytest.mark.parametrize(
    "lines",
    [
        ["Let both sides explore what unites them.", "Let both sides make serious proposals."],
        ["The first train stops at every station.", "Our slow bus stops at every station."],
    ],
)
@pytest.mark.parametrize("lost", [0, 1])
def test_a_missing_sentence_that_begins_or_ends_like_its_neighbour_is_quoted_whole(lines, lost):
    (found,) = found_in(
        plain(LINES[0], lines[1 - lost], LINES[1]), heard_as(LINES[0], *lines, LINES[1])
    )
    assert (found.kind, found.details["heard"]) == ("speech-skipped", lines[lost])


def test_a_misheard_last_word_does_not_stand_for_the_end_of_what_is_missing():
    (found,) = found_in(plain(LINES[0], "Nobody aboard knows where it runs."), hearing())
    assert found.details["heard"] == " ".join(LINES[2:])


def test_the_words_of_two_passages_do_not_run_together():
    def cut_from_a_longer_one(passage):
        *words, last = ((at, logprob, text.strip()) for at, logprob, text in passage.words)
        return replace(passage, words=(*((at, p, f"{text} ") for at, p, text in words), last))

    heard = hearing()
    heard = replace(heard, passages=tuple(map(cut_from_a_longer_one, heard.passages)))
    (found,) = found_in(plain(LINES[0], *LINES[3:]), heard)
    assert found.details["heard"] == " ".join(LINES[1:3])


def test_the_words_before_a_loop_are_not_doubted():
    run = wb.Trace(tuple(plain(LINES[0], "old " * 90)), hearing=hearing())
    doubts = [row.doubt for row in word_table(run).rows if row.characters]
    assert max(doubts[:5]) < 0.5 < min(doubts[10:])


@pytest.mark.parametrize(("logprob", "too_weak"), [(-0.02, False), (-0.4, True)])
def test_an_unsure_listener_does_not_blame_a_text_that_differs(logprob, too_weak):
    words = " ".join(LINES).split()
    text = " ".join("zebra" if n % 5 == 1 else word for n, word in enumerate(words))
    found = found_in(plain(text), hearing(logprob))
    assert found.estimate.listener_too_weak == too_weak
    assert ("too weak" in found.scope) == too_weak == (found.estimate.low == 0)
    assert found.all_clear.startswith("No findings" if too_weak else "No gross fault, but about")
    assert found.state.startswith("shows no fault" if too_weak else "shows no gross fault, but")
    assert not found_in(plain(*LINES), hearing(logprob)).estimate.listener_too_weak


def test_cues_that_open_with_a_long_um_do_not_hide_an_offset():
    late = cues(offset=3)
    for index in (0, 2, 4):
        late[index] = replace(late[index], start=late[index].start - 2, text=f" Um, {LINES[index]}")
    (found,) = found_in(late)
    assert found.details["offset"] == pytest.approx(3, abs=0.1)


def test_the_range_never_reaches_below_what_is_shown():
    estimate = found_in(plain(*LINES[:3])).estimate
    lost, said = (len(" ".join(lines).split()) for lines in (LINES[3:], LINES))
    assert estimate.low == pytest.approx(lost / said, abs=0.01)


def test_one_fault_in_a_short_text_does_not_hide_another():
    text = plain(LINES[0], LINES[2], "Do come back next week for more.")
    found = found_in(text, heard_as(*LINES[:3], logprob=-0.4))
    assert [each.kind for each in found] == ["invented", "speech-skipped"]
    assert not found.estimate.listener_too_weak


def test_a_cue_that_is_timed_under_another_speakers_is_not_invented():
    first, *rest = cues()
    aside = Segment(first.start + 0.5, first.end - 0.5, " Somebody borrowed my yellow umbrella.")
    assert [found.kind for found in found_in([first, aside, *rest])] == ["unconfirmed"]


@pytest.mark.parametrize(("logprob", "harms"), [(-0.02, True), (-0.6, False)])
def test_the_less_sure_the_listener_the_more_words_it_takes_to_call_them_invented(logprob, harms):
    text = " ".join(LINES).replace("meeting", "meeting which nobody had wanted")
    (found,) = found_in(plain(text), hearing(logprob))
    assert (found.kind, found.harms_text) == ("invented" if harms else "unconfirmed", harms)


@pytest.mark.parametrize(("elsewhere", "harms"), [(-0.1, True), (-1.5, False)])
def test_a_listener_that_makes_out_little_must_be_sure_of_what_it_calls_missing(elsewhere, harms):
    heard = hearing(elsewhere)
    passages = list(heard.passages)
    passages[4] = hearing(-0.7).passages[4]
    others = [line.split() for line in LINES[:4] + LINES[5:]]
    if not harms:  # it mishears all but the words at the edges of each line
        others = [
            [words[0], *["x" + w[::-1][1:] for w in words[1:-1]], words[-1]] for words in others
        ]
    text = " ".join(word for words in others for word in words)
    found = found_in(plain(text), replace(heard, passages=tuple(passages)))
    assert ("speech-skipped" in [each.kind for each in found]) == harms


def test_a_range_of_no_width_is_not_told():
    assert "(" not in Estimate(1.0, 0.998, 1.0).sentence
    assert "(90 to 100 %)" in Estimate(1.0, 0.9, 1.0).sentence


def test_a_loop_does_not_hide_that_the_whole_text_is_late():
    late = cues(offset=5)
    late[3] = replace(late[3], text=late[3].text + " old" * 30)
    assert [each.kind for each in found_in(late)] == ["loop", "timestamps-drift"]


def test_times_that_could_not_be_checked_are_said_to_be_so():
    garbled = [replace(cue, text=cue.text[::-1]) for cue in cues(offset=5)]
    assert "for its times to be checked" in found_in(garbled, hearing(-1.5)).scope
    assert "its times" not in found_in(cues()).scope + found_in(plain(*LINES)).scope


def test_enough_cues_that_are_heard_show_an_offset_in_a_text_that_is_mostly_misheard():
    mumbled = " ".join(f"la{n}" for n in range(120))
    unsure = Passage(70, 89, "together", tuple((70 + n / 7, -2.0, " hum") for n in range(120)))
    heard = hearing(-1.5)
    heard = replace(heard, passages=(*heard.passages, unsure), voice=(*heard.voice, (70, 89)))
    found = found_in([*cues(offset=5), Segment(75, 94, f" {mumbled}")], heard)
    assert word_table(found.run).likeness < 0.3
    assert [each.details["offset"] for each in found if each.kind == "timestamps-drift"] == [5]


def song(logprob, music=True):
    """The third line is sung: to the detector it is music, which goes on until the fourth."""
    heard = hearing(logprob)
    return replace(heard, sound=((spoken(2)[0], spoken(3)[0]),) if music else ())


def test_words_have_room_in_music_whose_singer_the_detector_is_known_to_miss():
    text = plain(*LINES[:3], "Sing along with every passing stranger.", *LINES[3:])
    assert [each.kind for each in found_in(text, song(-0.02, music=False))] == ["invented"]
    assert [each.kind for each in found_in(text, song(-0.02))] == ["unconfirmed"]


@pytest.mark.parametrize(
    ("rounds", "logprob", "music", "harms"),
    [
        (4, -0.4, True, False),
        (12, -0.4, True, True),
        (4, -0.02, True, True),
        (4, -0.4, False, True),
    ],
)
def test_a_few_rounds_among_music_may_be_a_chorus_to_a_weak_listener(rounds, logprob, music, harms):
    text = plain(*LINES[:3], *["Sing along, stranger."] * rounds, *LINES[3:])
    (loop,) = [each for each in found_in(text, song(logprob, music)) if each.kind == "loop"]
    assert loop.harms_text == harms == ("chorus" not in loop.message)
