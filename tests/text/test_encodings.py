import json

import pytest

import workbench as wb
from workbench.cli import main

SIMPLIFIED = "明天早上的渡轮七点出发，请大家提前到码头排队"
TRADITIONAL = "明天早上的渡輪七點出發，請大家提前到碼頭排隊"
RUSSIAN = "Паром отходит в семь утра."


def saved(folder, data, name="a.txt"):
    (folder / name).write_bytes(data)
    return str(folder / name)


@pytest.mark.parametrize(
    ("text", "encoding", "title"),
    [
        (SIMPLIFIED, "gbk", "GB18030"),
        (SIMPLIFIED + "欸" * 200, "gb18030", "GB18030"),
        (TRADITIONAL + "欸" * 30, "big5", "Big5"),
        ("明日のフェリーは七時に出発します。", "shift_jis", "Shift-JIS"),
        ("明日のフェリーは七時に出発します。", "euc_jp", "EUC-JP"),
        ("내일 배는 일곱 시에 출발합니다.", "euc_kr", "EUC-KR"),
        ("Die Fähre verlässt den Hafen – pünktlich.", "cp1252", "Windows-1252"),
        (RUSSIAN, "cp1251", "Windows-1251"),
        (SIMPLIFIED.join(map(str, range(3000))), "gbk", "GB18030"),
    ],
    ids=lambda value: value[:12],
)
def test_another_encoding_is_detected_and_named(tmp_path, text, encoding, title):
    with pytest.warns(UserWarning, match=f"Read as {title}"):
        run = wb.load(saved(tmp_path, text.encode(encoding)))
    assert run.text == text and title in run.notes[0]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32"])
@pytest.mark.parametrize(
    "text",
    ["é", "欸" * 31, "a" * 99, "\ufffd", "😀" * 9, RUSSIAN * 3000, "a" * 250_000 + "é"],
    ids=len,
)
def test_unicode_is_read_without_a_word(tmp_path, text, encoding):
    assert wb.load(saved(tmp_path, text.encode(encoding))).text == text


@pytest.mark.parametrize(
    "text", ["欸" * 200, SIMPLIFIED[:10] + "欸" * 200, "So. " * 50_000 + SIMPLIFIED], ids=len
)
def test_what_misleads_the_detector_is_never_misread_in_silence(tmp_path, capsys, text):
    file = saved(tmp_path, text.encode("gbk"))
    main(["inspect", file])
    assert "--encoding" in capsys.readouterr().err
    assert main(["inspect", file, "--encoding", "gbk", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["text"] == text


def test_a_character_that_is_cut_costs_that_character_alone(tmp_path):
    with pytest.warns(UserWarning, match="line 1, the bytes are no whole character"):
        run = wb.load(saved(tmp_path, SIMPLIFIED.encode()[:-1]))
    assert run.text == SIMPLIFIED[:-1] + "\ufffd"


@pytest.mark.filterwarnings("error")
def test_json_is_utf_8_though_its_tokens_split_a_character(tmp_path):
    tokens = [{"text": half, "id": 1} for half in ("\udce6\udcb8", "\udca1")]
    content = {"transcription": [{"text": SIMPLIFIED, "tokens": tokens}]}
    data = json.dumps(content, ensure_ascii=False).encode(errors="surrogateescape")
    assert wb.load(saved(tmp_path, data, "a.json")).text == SIMPLIFIED


def test_python_can_name_the_encoding(tmp_path):
    file = saved(tmp_path, RUSSIAN.encode("koi8-r"))
    assert wb.load(file, encoding="koi8-r").text == RUSSIAN
    with pytest.raises(wb.InputError, match="not text in UTF-8"):
        wb.load(file, encoding="utf-8")
    with pytest.raises(wb.InputError, match="Unknown encoding 'hex'"):
        wb.load(file, encoding="hex")
    table = saved(tmp_path, f"pred\n{RUSSIAN}".encode("koi8-r"), "a.csv")
    assert wb.triage(table, encoding="koi8-r").rows["text"].tolist() == [RUSSIAN]


def test_the_flag_reaches_every_file_but_spares_unicode_unless_it_names_the_file(tmp_path, capsys):
    def answer(*arguments):
        assert main([*arguments, "--json"]) == 0
        return json.loads(capsys.readouterr().out)

    old, new = saved(tmp_path, RUSSIAN.encode("cp1251")), saved(tmp_path, RUSSIAN.encode(), "b.txt")
    assert answer("inspect", old, "--encoding", "cp1251")["text"] == RUSSIAN
    assert answer("compare", old, new, "--encoding", "cp1251")["first_difference"] is None
    assert answer("inspect", new, "--reference", old, "--encoding", "koi8-r")["findings"]
    assert not answer("inspect", new, "--reference", old, "--encoding", "cp1251")["findings"]
    assert "Unicode" in answer("inspect", new, "--encoding", "cp1251")["warnings"][0]
    forced = answer("inspect", new, "--encoding", f"{new}=cp1251")
    assert forced["text"] == RUSSIAN.encode().decode("cp1251")
    table = saved(tmp_path, f"ref,pred\n{RUSSIAN},".encode("cp1251"), "a.csv")
    assert answer("triage", table, "--encoding", "cp1251")["rows"][0]["reference"] == RUSSIAN
    assert "Big5" in answer("inspect", saved(tmp_path, TRADITIONAL.encode("big5")))["warnings"][0]


@pytest.mark.filterwarnings("error")
def test_ascii_with_a_control_character_draws_no_warning(tmp_path):
    row = b'"b\x1b[2J.wav",Several planets contain liquid water,Some planets hold liquid water\n'
    assert len(wb.triage(saved(tmp_path, b"path,text,pred_text\n" + row * 3, "a.csv")).rows) == 3
