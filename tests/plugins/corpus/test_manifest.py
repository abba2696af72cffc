import csv
import json

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import workbench as wb
from workbench.cli import main
from workbench.plugins.corpus.manifest import ClipReader, read_clips, read_corpus

CSV = 'path,text,language\nzh/a.wav,广州市房地产,zh\nen/B.wav,"NA, ""null""",en\n'
TSV = 'path\ttext\tlanguage\nzh/a.wav\t广州市房地产\tzh\nen/B.wav\tNA, "null"\ten\n'
NEMO = [
    {"audio_filepath": "zh/a.wav", "text": "广州市房地产", "lang": "zh", "duration": 1.5},
    {"audio_filepath": "en/B.wav", "text": 'NA, "null"', "lang": "en", "duration": None},
]


@pytest.fixture
def folder(tmp_path):
    for name in ("zh/a.wav", "en/B.wav", "en/._B.wav", "en/notes.txt"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(b"x")
    return tmp_path


@pytest.mark.filterwarnings("ignore:Paths on", "ignore:.*Read as GB18030")
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "gb18030"])
@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("m.csv", CSV),
        ("m.txt", TSV),
        ("m.csv", f"```csv\n{CSV}Total,,\n```"),
        ("m.CSV", CSV.replace("\n", "\r\n")),
        ("m.csv", "sep=;\n" + CSV.replace(",", ";").replace("NA;", "NA,")),
        ("m.csv", "Audio\nExported 1 May, by us,\n\n" + CSV.replace("\nen", "\n\n,,\nen")),
        ("m.csv", CSV.replace("path,text,language", "Audio File, TEXT ,Language")),
        ("m.csv", CSV.replace("\nen", "\npath,text,language\nen")),
        ("m.tsv", TSV.replace("\tzh", "\tcmn_hans_cn").replace("\ten\n", "\tEnglish\n")),
        ("m.tsv", TSV.replace("/", "\\")),
        ("m.tsv", TSV.replace("zh/a", "C:\\Data\\ZH\\a").replace("en/B.wav", ".\\EN\\b.WAV")),
        ("m.jsonl", "\n\n".join(json.dumps(row, ensure_ascii=False) for row in NEMO)),
        ("m.json", "\n".join(map(json.dumps, NEMO))),
        ("m.json", json.dumps(NEMO, indent=2)),
    ],
)
def test_every_way_to_save_one_manifest_reads_the_same(folder, name, content, encoding):
    (folder / name).write_bytes(content.encode(encoding))
    assert [(c.file, c.text, c.language) for c in read_clips(folder / name)] == [
        (folder / "zh/a.wav", "广州市房地产", "zh"),
        (folder / "en/B.wav", 'NA, "null"', "en"),
    ]


def test_a_quote_in_a_tsv_does_not_swallow_the_rows_after_it(folder):
    (folder / "m.tsv").write_text('path\tsentence\na\t"Stop\nb\the said\nc\tnow"\n')
    assert [c.text for c in read_clips(folder / "m.tsv")] == ['"Stop', "he said", 'now"']


@given(
    texts=st.lists(st.text("a ,;|\"'\n中", max_size=8), min_size=1, max_size=4),
    delimiter=st.sampled_from(",;\t"),
)
def test_what_a_spreadsheet_writes_is_read_back(tmp_path, texts, delimiter):
    with (tmp_path / "m.csv").open("w", newline="", encoding="utf-8") as stream:
        rows = [("path", "text"), *(("a.wav", text) for text in texts)]
        csv.writer(stream, delimiter=delimiter).writerows(rows)
    assert [c.text for c in read_clips(tmp_path / "m.csv")] == [t.strip() for t in texts]


def test_a_folder_a_list_and_a_table_are_corpora_too(folder):
    files = [folder / "en/B.wav", folder / "zh/a.wav"]
    table = pd.DataFrame({"audio": files, "text": [None, float("nan")]})
    for corpus in (folder, files, table):
        assert [(c.file, c.text) for c in read_clips(corpus)] == [(f, None) for f in files]


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("m.csv", "name,words\na,b\n", "no path column.*'name', 'words'"),
        ("m.csv", "path,text\n", "no rows"),
        ("m.csv", "path,text\na.wav,one, two\n", "line 2, has 3 cells"),
        ("m.csv", 'path,text\na.wav,"one\nb.wav,two\n', "line 2: the quotes"),
        ("m.csv", "path,text,Text\na,b,c\n", "two columns"),
        ("m.csv", "path,language\n\na.wav,klingon\n", "line 3: Unknown language"),
        ("m.csv", "path;offset\na.wav;1,250\n", "line 2.*two ways"),
        ("m.csv", "path,start (samples)\na.wav,16000\n", "unit of the column"),
        ("m.csv", "", "is empty"),
        ("m.jsonl", '{"path": "a"}\n{"path": \n', "line 2, is not valid JSON"),
        ("m.jsonl", '{"path": "a"}\n3\n', "line 2: expected an object"),
        ("m.xlsx", "PK\3\4\0\0", "Export the sheet as CSV"),
    ],
)
def test_a_manifest_that_cannot_be_read_is_refused_with_the_cause(folder, name, content, words):
    (folder / name).write_text(content)
    with pytest.raises(wb.InputError, match=words):
        read_clips(folder / name)


@pytest.mark.parametrize("spelled", ["1234.5", "1234,5", "1,234.5", "1.234,5", "1 234,5"])
def test_seconds_are_read_in_any_locale(folder, spelled):
    (folder / "m.csv").write_text(f"path;offset\na.wav;{spelled}\n")
    assert read_clips(folder / "m.csv")[0].offset == 1234.5


def written(folder, content, name="m.csv"):
    (folder / name).write_text(content, encoding="utf-8")
    return folder / name


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("names", "cells"),
    [
        ("offset (s),duration (s)", "1.5,2"),
        ("Offset [ms],Duration [ms]", "1500,2000"),
        ("start,end", "1.5,3.5"),
        ("start_ms,end_ms", "1500,3500"),
        ("startTime,endTime", "00:00:01.500,00:00:03.500"),
        ("start time (in seconds),duration_sec", "1.5,2"),
        ("begin (hh:mm:ss),stop (min)", "0:01.5,0.0583333333"),
    ],
)
def test_a_clip_is_cut_by_its_times_in_any_spelling(folder, names, cells):
    (clip,) = read_clips(written(folder, f"path,{names}\n{wb.bundled('one-talker')},{cells}\n"))
    assert (clip.offset, ClipReader().audio(clip).seconds) == (1.5, 2)


def test_milliseconds_under_a_bare_name_do_not_pass_in_silence(folder):
    (clip,) = read_clips(written(folder, f"path,start,end\n{wb.bundled('one-talker')},0,2000\n"))
    with pytest.warns(UserWarning, match="runs past its end.*milliseconds"):
        ClipReader().audio(clip)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "header",
    ["text (reference),prediction", "Text (ref),Text (hypothesis)", "ground truth,transcript"],
)
def test_the_reference_and_the_prediction_are_told_apart_and_named(folder, header):
    result = wb.triage(written(folder, f"{header},sentence_id\nsaid,written,7\n"))
    assert result.rows[["reference", "text"]].to_numpy().tolist() == [["said", "written"]]
    reference, prediction = header.split(",")
    assert f"reference from “{reference}”, prediction from “{prediction}”" in result.notes[0]


@pytest.mark.parametrize(
    ("name", "like"),
    [("gold", "reference"), ("Human transcript", "reference"), ("seg_start", "time")],
)
def test_a_column_that_looks_needed_and_is_left_out_draws_a_warning(folder, name, like):
    with pytest.warns(UserWarning, match=f"“{name}” looks like a {like}"):
        corpus = read_corpus(written(folder, f"wav,{name}\na.wav,1\n"))
    assert corpus.notes == ("Columns: path from “wav”. There is no reference.",)


def test_a_row_with_a_fault_of_its_own_costs_that_row_alone(folder):
    clip = str(wb.bundled("one-talker"))
    rows = [{"path": clip, "lang": "en"}, {"path": clip, "lang": "kab"}, {"path": "gone.wav"}]
    rows += [{"lang": "en"}, {"path": clip, "start": 3, "end": 2}]
    file = written(folder, "\n".join(json.dumps(row | {"pred": "a"}) for row in rows), "m.jsonl")
    result = wb.sweep(file, backend="trtllm", model="tiny", max_new_tokens=2, padding="none")
    faults = ["Unknown language 'kab'", "does not exist", "names no audio", "not after the start"]
    assert pd.isna(result.rows["error"][0]) and "language from “lang”" in result.notes[0]
    assert all(map(str.__contains__, result.rows["error"][1:], faults))
    with pytest.warns(UserWarning) as warned:
        assert len(wb.triage(file).rows) == 5
    assert "line 2: Unknown language 'kab'" in str(warned[0].message)


def test_the_recogs_file_of_nvidias_example_is_a_manifest(folder):
    clips = [("a-1", ["it's", "late"], ["it's", *["so"] * 20]), ("b", [*"你好"], [*"你号"])]
    clips += [(0, [""], ["alone"])]
    content = "".join(f"{name}:\tref={ref}\n{name}:\thyp={hyp}\n" for name, ref, hyp in clips)
    rows = wb.triage(written(folder, content, "recogs-x.txt")).rows.set_index("clip")
    assert rows["reference"].to_dict() == {"a-1": "it's late", "b": "你好", "0": None}
    assert rows.at["a-1", "findings"].startswith("loop") and rows.at["b", "error_rate"] == 0.5
    with pytest.raises(wb.InputError, match="cut short: line 5"):
        wb.triage(written(folder, content.rsplit("0:", 1)[0], "recogs-x.txt"))


@pytest.mark.parametrize("name", ["rows.csv", "rows.tsv"])
def test_the_rows_that_triage_writes_give_the_same_result_again(folder, name):
    said, wrote = ["- a b", None, "", "c d"], ["=a b", "words", "words", 'so "so" ' * 20]
    first = wb.triage(pd.DataFrame({"path": [*"abcd"], "text": said, "pred": wrote}))
    again = wb.triage(first.save(folder / name))
    kept = ["clip", "findings", "text", "reference"]
    assert again.rows[kept].to_numpy().tolist() == first.rows[kept].to_numpy().tolist()
    assert again.scores == first.scores


def test_the_rows_that_a_sweep_writes_are_a_manifest_for_both_commands(folder):
    clip = wb.bundled("one-talker")
    file = written(folder, f"path,start,end,text\n{clip},1,3,the harbour\ngone.wav,0,1,lost\n")
    quick = {"backend": "trtllm", "model": "tiny", "padding": "none"}
    swept = wb.sweep(file, vary={"max_new_tokens": [2, 3]}, out=folder, **quick)
    with pytest.warns(UserWarning) as warned:
        rows = wb.triage(folder / "rows.csv").rows.sort_values("line")
    assert ["not decoded (1)" in str(warned[0].message), len(warned)] == [True, 2]
    assert rows["text"].tolist() == swept.rows["text"][:2].tolist()
    assert rows["error_rate"].tolist() == swept.rows["error_rate"][:2].tolist()
    clips = [(c.text, c.offset, c.duration) for c in read_clips(folder / "rows.csv")]
    assert clips == [("the harbour", 1, 2), ("lost", 0, None)]


def test_the_command_says_which_columns_it_took(folder, capsys):
    assert main(["triage", str(written(folder, "sentence,hyp\na,a\n"))]) == 0
    assert "reference from “sentence”, prediction from “hyp”" in capsys.readouterr().out


def test_a_manifest_over_the_limit_is_refused_unread(folder):
    with (folder / "m.csv").open("wb") as stream:
        stream.truncate(10**11)
    with pytest.raises(wb.InputError, match="over 1,000 MB"):
        wb.triage(folder / "m.csv")
