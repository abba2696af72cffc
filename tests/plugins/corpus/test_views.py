import json
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import workbench as wb
from workbench.cli import main
from workbench.plugins.corpus.commands import varied
from workbench.plugins.corpus.views import pages, plots, tables
from workbench.plugins.corpus.views.browser import browser

HOSTILE = "<img src=x>$^^$ 中文.flac"


@pytest.fixture(scope="module")
def swept(tmp_path_factory):
    folder = tmp_path_factory.mktemp("swept")
    table = pd.read_csv(wb.bundled("noise").parent / "MANIFEST.tsv", sep="\t").fillna("")
    table["path"] = [wb.bundled(name.removesuffix(".flac")) for name in table["path"]]
    table.loc[0, "path"] = shutil.copy(table["path"][0], folder / HOSTILE)
    table.loc[2, "path"] = folder / "<b>gone.wav"
    table.to_csv(folder / "clips.csv", index=False)
    vary = {"beam_size": [1, 2]}
    return folder, wb.sweep(
        folder / "clips.csv", backend="trtllm", model="tiny", vary=vary, out=folder
    )


def test_the_command_ranks_the_settings_and_writes_the_report(swept, capsys):
    folder, _ = swept
    command = [
        "sweep",
        f"{folder}/clips.csv",
        "--backend=trtllm",
        "--model=tiny",
        f"--out={folder}",
    ]
    assert main([*command, "--vary", "beam_size=1,2"]) == 0
    printed = capsys.readouterr().out
    assert printed.startswith("beam_size=2 ranks first")
    assert (
        "could be chance" in " ".join(printed.split())
        and "does not exist" in printed
        and "emulated" in printed
    )
    assert "beam_size=1: loop: " in printed and "“old” repeats" in printed
    assert (folder / "report.html").read_text("utf-8").count("data:image/png") == 2
    assert main([*command, "--vary", "beam_size=[1,2]", "--json", "--strict"]) == 1
    rows = json.loads(capsys.readouterr().out)["rows"]
    assert (len(rows), rows[0]["findings"]) == (7, ["loop", "truncated", "word-errors"])
    assert rows[-1]["error_rate"] is None


def test_values_to_vary_are_read_by_their_type():
    pairs = [
        "temperature=[0,[0,0.2]]",
        "language=en, null",
        "initial_prompt=1,a b",
        "profile=triton",
    ]
    assert list(varied("trtllm", pairs).values()) == [
        [0, [0, 0.2]],
        ["en", None],
        ["1", "a b"],
        ["triton"],
    ]
    for pair in ("beam_size", "beam_size=", "beam_size=[1,"):
        with pytest.raises(wb.InputError, match="--vary"):
            varied("trtllm", [pair])


def test_the_plots_show_the_tables_numbers(swept):
    _, result = swept
    ax = plots.heat_map(result, ax=Figure().subplots())
    cells = ax.images[0].get_array().filled(np.nan)
    assert cells[0].tolist() == result.rows["error_rate"][[1, 0]].tolist()
    assert np.isnan(cells).sum() == 2
    assert ax.collections[0].get_offsets().tolist() == [[1, 0]]
    ax = plots.tradeoff(result, ax=Figure().subplots())
    points = [line.get_xydata()[0].tolist() for line in ax.lines[2:]]
    assert points == result.ranking[["cost", "error_rate"]].to_numpy().tolist()


def test_a_timed_sweep_shows_errors_against_time(swept):
    _, result = swept
    decoded = result.rows["error"].isna()
    taken = result.rows["beam_size"].where(decoded).astype(float)
    rows = result.rows.assign(decode_seconds=taken, hardware=decoded.map({True: "a CPU"}))
    timed = replace(result, rows=rows)
    ax = plots.tradeoff(timed, ax=Figure().subplots())
    points = [line.get_xydata()[0].tolist() for line in ax.lines[2:]]
    assert points == timed.ranking[["rtf", "error_rate"]].to_numpy().tolist()
    best, base = (timed.ranking.iloc[place] for place in (0, 1))
    whisker = ax.collections[0].get_segments()[0][:, 1] - base["error_rate"]
    assert whisker == pytest.approx([best["error_change_low"], best["error_change_high"]])
    assert "a CPU" in ax.get_xlabel() and "no slower is beam_size=1" in ax.get_title("left")
    assert tables.ranking(timed).columns["time"] == ["2.00×", "1.00×"]
    assert not {"RTF", "time", "CER"} & tables.ranking(result).columns.keys()


def test_the_worst_rows_have_something_wrong_and_show_their_references(swept):
    _, result = swept
    rows = result.rows.copy()
    rows.loc[1, ["findings", "error_rate"]] = "", 0.0
    shown = tables.worst(replace(result, rows=rows), 15).columns
    assert "1" not in shown["row"] and shown["row"][0] == "0"
    assert rows["reference"][0][:30] in shown["reference"][0]


def test_users_text_stays_text(swept):
    folder, result = swept
    judged = wb.triage(pd.DataFrame({"path": ["<b>gone"], "pred_text": ["<img src=x>" * 20]}))
    page = pages.write(result, folder / "page.html").read_text("utf-8")
    for shown in (page, result._repr_html_(), judged._repr_html_()):
        assert "&lt;b&gt;gone" in shown
        assert "<img src=x" not in shown and "<b>gone" not in shown


def test_one_click_opens_the_worst_row_in_the_stepper(swept, looping):
    opened = []
    listing, status, stage = browser(
        swept[1], lambda run: opened.append(run) or wb.stepper(run)
    ).children
    listing.children[0].children[0].click()
    assert [run.tokens for run in opened] == [looping.tokens]
    assert len(stage.children) == 1
    assert "&lt;img" in status.value
