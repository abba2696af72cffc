import csv
import json

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import workbench as wb
from workbench.corpus.manifest import read_clips, read_rows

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


@pytest.mark.filterwarnings("ignore:Paths on")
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
    assert [c.text for c in read_rows(tmp_path / "m.csv", "path")] == [t.strip() for t in texts]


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
        ("m.jsonl", '{"path": "a"}\n{"path": \n', "line 2, is not valid JSON"),
        ("m.jsonl", '{"path": "a"}\n3\n', "line 2: expected an object"),
        ("m.xlsx", "PK\3\4\0\0", "is not text"),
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
