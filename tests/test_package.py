import json
import os
import runpy
import subprocess
import sys

import nbclient
import nbformat
import pytest

import workbench as wb
from tests.material import ROOT


def test_every_public_name_resolves():
    assert all(getattr(wb, name) is not None for name in wb.__all__)
    assert callable(wb.trace) and callable(wb.report) and callable(wb.compare)


def test_a_wheel_holds_the_clips_and_templates(tmp_path):
    subprocess.check_call(
        [sys.executable, "-m", "build", "--outdir", tmp_path, ROOT], stdout=subprocess.DEVNULL
    )
    (wheel,) = tmp_path.glob("*.whl")
    subprocess.check_call(
        [
            sys.executable,
            "-m",
            "pip",
            "install",
            "-q",
            "--no-deps",
            "--target",
            tmp_path / "site",
            wheel,
        ]
    )
    code = "import workbench as wb, workbench.cli as c; assert 'site' in c.__file__;"
    code += "c.main(['diagnose', str(wb.bundled('one-talker')), '--backend=trtllm',"
    code += "'--model=tiny', '--report=why.html', '--json'])"
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    result = json.loads(
        subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, env=environment)
    )
    assert result["verdict"] == "no-failure"
    assert "harbor" in (tmp_path / "why.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("name", sorted(file.name for file in (ROOT / "notebooks").glob("*.ipynb")))
def test_each_notebook_runs_and_shows_something(name, tmp_path, monkeypatch, request):
    monkeypatch.delenv("MPLBACKEND", raising=False)
    notebook = nbformat.read(ROOT / "notebooks" / name, as_version=4)
    if any('"tiny.en"' in cell.source for cell in notebook.cells):
        request.getfixturevalue("tiny_en")
    nbclient.execute(notebook, cwd=str(tmp_path), timeout=600)
    shown = [
        kind
        for cell in notebook.cells
        for out in cell.get("outputs", [])
        for kind in out.get("data", {})
    ]
    assert {"text/html", "image/png", "application/vnd.jupyter.widget-view+json"} & set(shown)


def test_the_settings_pages_are_what_the_declarations_give():
    script = runpy.run_path(str(ROOT / "benchmarks" / "make_settings_page.py"))
    assert script["PAGE"].read_text(encoding="utf-8") == script["page"]()
    assert script["DIALECTS_PAGE"].read_text(encoding="utf-8") == script["dialects_page"]()
