import json
import random
import shutil
from pathlib import Path

import pandas as pd
import pytest

import workbench as wb
from tests.material import manifest, shared
from workbench.cli import main

WORDS = "the ferry leaves and it never waits for anyone that we moved meeting to small room floor"
DRAW = random.Random(0)
SAID = [" ".join(DRAW.choices(WORDS.split(), k=DRAW.randint(8, 40))) + "." for _ in range(120)]


def triaged(written, said=SAID, **options):
    return wb.triage(pd.DataFrame({"text": said, "pred_text": written}), **options)


def named(result):
    return [pattern.kind for pattern in result.patterns]


def test_good_predictions_raise_nothing():
    slightly_off = [text.replace("ferry", "fairy", 1) for text in SAID]
    for result in (triaged(slightly_off), triaged(slightly_off, None)):
        assert (named(result), len(result.suspects)) == ([], 0)


def test_real_references_raise_nothing():
    texts = [row["text"] for row in manifest() if row["text"]]
    result = triaged(texts, None, model="tiny")
    assert (named(result), len(result.suspects)) == ([], 0)


def test_suspect_rows_come_first_with_the_gravest_reason():
    pairs = {
        "": ("no no no no no no no no no", "No, no, no, no, no, no, no, no, no."),
        "no-reference": ("", "Hello."),
        "many-errors": ("we moved the meeting", "he proved a seating"),
        "cut": ("we moved the meeting to the small room", "we moved the meeting to"),
        "stock-phrase": ("", "Thanks for watching!"),
        "special-tokens": ("we moved", "<|en|> we moved"),
        "other-language": ("广州市房地产中介协会", "The real estate association"),
        "empty": ("we moved", None),
        "loop": ("这个不是", shared("cases/loop-trtllm.txt").read_text("utf-8")),
    }
    said, written = zip(*pairs.values(), strict=True)
    rows = triaged(written, said).rows
    assert [found.partition(" ")[0] for found in rows["findings"]] == list(pairs)[::-1]
    assert "repeats 30 times" in rows["message"].iloc[0]


@pytest.mark.parametrize("said", [SAID, None])
@pytest.mark.parametrize(
    ("kind", "spoil", "words"),
    [
        ("empty", lambda text: "", "All 120 outputs are empty"),
        ("cut", lambda text: text[:100], "at 100 characters"),
        ("cut", lambda text: " ".join(text.split()[:20]), "at 20 words"),
        ("other-language", lambda text: text.translate(range(0x3CF, 0x4CF)), "another language"),
        ("same-output", lambda text: "you", "the same text"),
        ("loop", lambda text: text + " old" * 20, "All 120 outputs loop"),
    ],
)
def test_a_fault_of_the_whole_corpus_is_named(kind, spoil, words, said):
    result = triaged([spoil(text) for text in SAID], said, language="en")
    assert words in next(p.message for p in result.patterns if p.kind == kind)


def test_a_token_cap_is_found_roughly_by_references_and_exactly_by_the_tokenizer(reference):
    vocabulary = reference.checkpoint.vocabulary
    said = [text.replace("ferry", "hovercraft").replace("room", "antechamber") for text in SAID]
    written = [vocabulary.decode(vocabulary.encode(f" {text}")[:25]) for text in said]
    assert named(triaged(written, said)) == ["cut"]
    (pattern,) = triaged(written, None, model="tiny").patterns
    assert (pattern.details["length"], pattern.details["unit"]) == (25, "tokens")


def test_a_translation_shifted_rows_and_traditional_script_are_named():
    german = ["Die Fähre verlässt den Hafen um sieben"] * 3
    english = [f"The ferry leaves the harbour at {hour}" for hour in ("six", "seven", "noon")]
    assert named(triaged(english, german, language="de")) == ["other-language"]
    assert "shifted" in named(triaged(SAID[1:], SAID[:-1]))
    chinese = (["廣州市房地產中介協會"], ["广州市房地产中介协会"])
    assert named(triaged(*chinese)) == ["chinese-script"]
    assert triaged(*chinese, fold_chinese=True).scores["cer"] == 0


def test_the_command_reads_the_leaderboards_results(tmp_path, capsys):
    rows = [("Twenty colours.", "20 colors"), ("a b c d", "=a x"), ("", "you")]
    entries = [
        {"audio_filepath": f"sample_{n}", "duration": None, "time": 1, "text": t, "pred_text": p}
        for n, (t, p) in enumerate(rows)
    ]
    file, out = tmp_path / "results.jsonl", tmp_path / "rows.csv"
    file.write_text("\n".join(map(json.dumps, entries)))
    assert main(["triage", str(file), "--json", "--strict", "--out", str(out)]) == 1
    data = json.loads(capsys.readouterr().out)
    assert [row["clip"] for row in data["rows"]] == ["sample_1", "sample_2"]
    assert (data["scores"]["wer"], data["scores"]["cer"]) == (0.5, None)
    assert data["scores"]["empty_references"] == 1
    assert "'=a x" in out.read_text("utf-8-sig")
    file.write_text('{"text": "a"}')
    assert main(["triage", str(file)]) == 2
    assert "no prediction column" in capsys.readouterr().err


@pytest.mark.parametrize("release", ["d9bfec7", "067981b"])
def test_a_sweeps_table_is_not_replaced_and_an_earlier_triage_is(release, tmp_path, capsys):
    sweep = shutil.copytree(Path(__file__).parent / "released" / release, tmp_path / "sweep")
    stored, texts = (sweep / "rows.csv").read_bytes(), tmp_path / "texts.csv"
    pd.DataFrame({"text": SAID, "pred_text": SAID}).to_csv(texts, index=False)
    assert main(["triage", str(texts), "--out", str(sweep / "rows.csv")]) == 2
    assert "a table of a sweep" in capsys.readouterr().err
    with pytest.raises(wb.InputError, match="a table of a sweep"):
        triaged(SAID).save(sweep / "rows.csv")
    assert (sweep / "rows.csv").read_bytes() == stored
    for _ in range(2):
        assert main(["triage", str(texts), "--out", str(tmp_path / "rows.csv")]) == 0
