import json

import pytest

import workbench as wb

WORDS = [{"word": " Mind", "start": 0.2, "end": 0.5}, {"word": " it.", "start": 0.5, "end": 0.9}]
TIMED = ((0.2, 0.5, " Mind"), (0.5, 0.9, " it."))
SEGMENT = {"start": 0, "end": 1, "text": " Mind it."}


@pytest.fixture
def loaded(tmp_path):
    def load(value):
        (tmp_path / "a.json").write_text(json.dumps(value))
        return wb.load(tmp_path / "a.json")

    return load


def test_the_numbers_of_a_file_are_kept_and_saved(loaded, tmp_path):
    numbers = {"tokens": [50364, 13719, 309], "avg_logprob": -0.25, "no_speech_prob": 0.75}
    segments = [SEGMENT | numbers | {"words": WORDS}]
    run = loaded({"language": "english", "duration": "7.5", "segments": segments})
    for trace in (run, wb.load(run.save(tmp_path / "a.trace"))):
        (segment,) = trace.segments
        assert (segment.words, segment.tokens) == (TIMED, (50364, 13719, 309))
        assert (segment.avg_logprob, segment.no_speech_prob) == (-0.25, 0.75)
        assert (trace.language, trace.audio.seconds, trace.audio.sha256) == ("en", 7.5, None)


def test_what_a_file_does_not_say_is_missing(loaded):
    run = loaded({"language": "klingon", "duration": None, "segments": [SEGMENT]})
    (segment,) = run.segments
    assert (run.language, run.audio, segment.tokens, segment.no_speech_prob) == (None,) * 4


def cpp_token(text, start, end):
    return {"text": text, "offsets": {"from": start, "to": end}, "id": 1}


CPP_TOKENS = [("[_BEG_]", 0, 0), (" Mind", 200, 500), (" it", 500, 800), (".", 800, 900)]


@pytest.mark.parametrize(
    "value",
    [
        {"text": "Mind it.", "words": WORDS},
        {"text": "Mind it.", "words": WORDS, "segments": [SEGMENT]},
        {"segments": [SEGMENT | {"words": [*WORDS, {"word": "7"}]}]},
        [SEGMENT | {"words": [[*word, 0.9] for word in TIMED]}],
        {"chunks": [{"text": word, "timestamp": [a, b]} for a, b, word in TIMED]},
        {"transcription": [SEGMENT | {"tokens": [cpp_token(*token) for token in CPP_TOKENS]}]},
    ],
)
def test_word_times_are_kept_from_every_layout(loaded, value):
    run = loaded(value)
    assert run.text == "Mind it."
    assert tuple(word for segment in run.segments for word in segment.words) == TIMED


def test_chinese_sentences_are_not_taken_for_words(loaded):
    chunks = [{"text": "今天的渡轮七点出发", "timestamp": [n, n + 1]} for n in range(3)]
    assert [segment.words for segment in loaded({"chunks": chunks}).segments] == [()] * 3


def test_text_that_no_segment_holds_is_kept(loaded):
    run = loaded({"text": "Mind it. And the step", "segments": [SEGMENT]})
    assert [(s.start, s.text) for s in run.segments] == [(0, " Mind it."), (None, " And the step")]
