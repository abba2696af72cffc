"""Edits are made by hand here, so no model runs."""

import itertools

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import workbench as wb
from workbench.plugins.repair import writing
from workbench.plugins.repair.draft import Draft, Edit, TimedWord
from workbench.plugins.repair.style import Style
from workbench.text.quoting import columns
from workbench.text.words import words_of

SRT = """1
00:00:01,000 --> 00:00:03,000 X1:10 X2:20
<i>Good   morning,</i>
{\\an8}café society.

2
00:00:04,000 --> 00:00:06,000
Thank you.

3
00:00:20,000 --> 00:00:24,000
[ANN]: <b>We go on</b> to the news, to the news.
"""
VTT = """WEBVTT - a title

STYLE
::cue { color: red }

intro
00:01.000 --> 00:03.000 align:start
<v Ann>Fish &amp; chips <00:02.000>today

NOTE keep me

00:04.000 --> 00:06.000
Thank you.

NOTE and me

00:20.000 --> 00:24.000
<v Bob>We go on to the news.
"""


class Opened:
    def __init__(self, folder, text, name="a.srt", encoding="utf-8"):
        self.file, self.data = folder / name, text.encode(encoding)
        self.file.write_bytes(self.data)
        run = wb.load(self.file)
        self.original = writing.Original.of(self.data, self.file, run)
        layout = [self.original.rows(n) for n in range(len(run.segments))]
        said = {word.start: (n + 1.0, n + 1.9) for n, word in enumerate(words_of(run.text))}
        self.draft = Draft(run, said, Style.of([s.text for s in run.segments], layout))

    def place(self, phrase):
        """The last place at which the pieces read so."""
        count = len(phrase.split())
        spans = (range(n, n + count) for n in range(len(self.draft.pieces) - count + 1))
        return [span for span in spans if self.draft.text_of(span) == phrase][-1]

    def written(self, *edits, name=None):
        file = self.file.with_name(name or self.file.name)
        return writing.content(self.draft, self.draft.cues(edits), self.original, file)


def edit(cut=range(0), text="", start=0.0, pace=0.4, times=None):
    words = tuple(
        TimedWord(f" {word}", start + n * pace, start + (n + 1) * pace)
        for n, word in enumerate(text.split())
    )
    return Edit("test", start, start, "", "", "", _cut=cut, _words=words, _times=times or {})


def before(span):
    return range(span.start, span.start)


@pytest.mark.filterwarnings("ignore:.*Read as")
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    ("mark", "encoding"),
    [
        ("", "utf-8"),
        ("\ufeff", "utf-8"),
        ("\ufeff", "utf-16-be"),
        ("\ufeff", "utf-16-le"),
        ("", "cp1252"),
    ],
)
def test_untouched_cues_keep_their_bytes_and_only_numbers_shift(tmp_path, newline, mark, encoding):
    opened = Opened(tmp_path, mark + SRT.replace("\n", newline), encoding=encoding)
    assert opened.written() == opened.data
    lost = edit(before(opened.place("We go")), "Señor, wake up.", 10.0)
    new = "3\n00:00:10,000 --> 00:00:11,200\nSeñor, wake up.\n\n4\n00:00:20"
    wanted = mark + SRT.replace("3\n00:00:20", new).replace("\n", newline)
    assert opened.written(lost) == wanted.encode(encoding)


def test_a_mended_cue_keeps_its_speaker_and_its_tags(tmp_path):
    opened = Opened(tmp_path, SRT)
    doubled, phantom = edit(opened.place("to the news.")), edit(opened.place("Thank you."))
    ending = "\n\n2\n00:00:20,000 --> 00:00:24,000\n[ANN]: <b>We go on</b> to the news.\n"
    assert opened.written(doubled, phantom).decode() == SRT.split("\n\n")[0] + ending
    assert "[ANN]: <b></b>to the news," in opened.written(edit(opened.place("We go on"))).decode()


def test_webvtt_keeps_its_notes_and_its_way_to_write_times(tmp_path):
    opened = Opened(tmp_path, VTT, "a.vtt")
    heard = edit(opened.place("Thank you."), "a <b> & c", 8.0)
    moved = edit(times={0: (0.5, 2.5)})
    text = opened.written(heard, moved).decode()
    assert "intro\n00:00.500 --> 00:02.500 align:start\n<v Ann>Fish &amp; chips <00:01.500>" in text
    assert "\n\n00:08.000 --> 00:09.600\na &lt;b&gt; &amp; c\n\n" in text
    assert "NOTE keep me\n\n" in text and "\n\nNOTE and me\n\n00:20.000" in text
    assert "Thank you" not in text


def test_a_letter_that_the_encoding_lacks_makes_the_file_utf8(tmp_path):
    with pytest.warns(match="Read as"):
        opened = Opened(tmp_path, SRT, encoding="cp1252")
    with pytest.warns(match="so this is UTF-8"):
        data = opened.written(edit(before(opened.place("We go")), "Привет", 10.0))
    assert "Привет" in data.decode("utf-8-sig") and "café" in data.decode("utf-8-sig")


def test_a_text_with_no_times_gets_them_from_the_audio(tmp_path):
    text = "One two three four five six seven. Eight nine ten.\r\n\r\n  Eleven twelve.\r\n"
    opened = Opened(tmp_path, text, "a.txt")
    assert opened.written(edit(opened.place("nine"))) == text.replace(" nine", "").encode()
    (tmp_path / "b.vtt").write_bytes(opened.written(name="b.vtt"))
    cues = [(s.start, s.end, s.text.strip()) for s in wb.load(tmp_path / "b.vtt").segments]
    assert cues == [
        (1.0, 7.9, "One two three four five six seven."),
        (8.0, 10.9, "Eight nine ten."),
        (11.0, 12.9, "Eleven twelve."),
    ]


@pytest.mark.parametrize(
    ("texts", "heard", "wanted"),
    [
        (["AND SO MY FELLOW AMERICANS ASK NOT WHAT"], " Yes, 1.5.", " YES 1.5"),
        (["it’s so, my fellow people, ask not what."], " It's", " it’s"),
        (["我們這個國家的經濟發展，很快。"], "这,", "這，"),
        (["我们这个国家的经济发展很快"], "這。", "这"),
        (["この国の経済はとても早い。"], "済", "済"),
    ],
)
def test_new_words_follow_the_texts_case_script_and_marks(texts, heard, wanted):
    assert Style.of(texts, []).written(heard) == wanted


WORD = st.sampled_from(["we", "go", "on,", "tomorrow.", "a<b", "extraordinary", "12", "R&D"])


@settings(max_examples=120, derandomize=True, deadline=None)
@given(st.data(), st.sampled_from(["a.srt", "a.vtt"]))
def test_any_edit_reads_back_as_its_words_and_no_cues_overlap(tmp_path_factory, data, name):
    opened = Opened(tmp_path_factory.mktemp("any"), SRT if name == "a.srt" else VTT, name)
    pieces = opened.draft.pieces
    start = data.draw(st.integers(0, len(pieces)))
    stop = data.draw(st.integers(start, len(pieces)))
    words = data.draw(st.lists(WORD, max_size=40))
    made = edit(range(start, stop), " ".join(words), data.draw(st.floats(0, 30)))
    opened.file.write_bytes(content := opened.written(made))
    kept = [piece.text for piece in (*pieces[:start], *made._words, *pieces[stop:])]
    if not kept:
        assert b"-->" not in content
        return
    read = wb.load(opened.file)
    assert [w.key for w in words_of(read.text)] == [w.key for w in words_of(" ".join(kept))]
    assert all(cue.start < cue.end for cue in read.segments)
    assert all(a.end <= b.start for a, b in itertools.pairwise(read.segments))
    again = writing.Original.of(content, opened.file, read)
    rows = [row for number in range(len(read.segments)) for row in again.rows(number)]
    assert max(columns(row.replace("\u2060", "")) for row in rows) <= opened.draft.style.width + 4
