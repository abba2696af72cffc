import json
import os
import shutil
import subprocess
import sys

from tests.material import ROOT

PROGRAM = """
import json, sys
import workbench as wb

wb.trace
imported = [name for name in sys.modules if name.startswith("workbench")]
from workbench.backends import BACKENDS
from workbench.cli import main

clip, how = wb.bundled("one-talker"), {"model": "tiny", "language": "en", "listen": False}
cut = wb.trace(clip, backend="trtllm", max_new_tokens=4, **how)
whole = wb.trace(clip, backend="faster-whisper", beam_size=1, **how)
pair = wb.compare(cut, whole)
wb.report(pair, "pair.html")
print(json.dumps({
    "home": wb.__file__,
    "imported": len(imported),
    "backends": list(BACKENDS),
    "names": [*wb.__all__, *wb.plots.__all__],
    "axes": len(wb.plots.overview(cut).axes),
    "lines": len(wb.plots.overlay(cut, whole)),
    "kinds": [finding.kind for finding in pair.findings_a],
    "cause": list(wb.explain(cut, whole, symptom="truncated").cause),
    "status": main(["report", str(cut.save("cut.trace")), "--out", "cut.md"]),
}))
"""


def test_the_core_works_with_every_plug_in_deleted(tmp_path):
    shutil.copytree(ROOT / "workbench", tmp_path / "workbench")
    shutil.copytree(ROOT / "data", tmp_path / "data")
    for folder in (tmp_path / "workbench" / "plugins").iterdir():
        if folder.is_dir():
            shutil.rmtree(folder)
    environment = os.environ | {"PYTHONPATH": str(tmp_path)}
    printed = subprocess.check_output(
        [sys.executable, "-c", PROGRAM], cwd=tmp_path, env=environment, text=True
    )
    seen = json.loads(printed.splitlines()[-1])
    assert seen["home"].startswith(str(tmp_path.resolve()))
    assert seen["backends"] == ["faster-whisper", "trtllm"]
    assert not {"sweep", "bisect", "heat_map"} & set(seen["names"])
    assert seen["axes"] >= 5 and seen["lines"] >= 2
    assert "truncated" in seen["kinds"]
    assert (seen["cause"], seen["status"]) == (["max_new_tokens"], 0)
    assert seen["imported"] < 60, "Looking up wb.trace should load only what it needs."
