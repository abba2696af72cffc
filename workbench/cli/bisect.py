"""Find which settings make one set-up worse than another on many clips, and by how much."""

from __future__ import annotations

import argparse
import textwrap
from pathlib import Path
from typing import TYPE_CHECKING, Any

from workbench.cli import shell
from workbench.cli.sweep import corpus_arguments
from workbench.errors import InputError
from workbench.files import writable

if TYPE_CHECKING:
    from workbench.plugins.corpus.bisect.result import Bisection

_SIDES = ("bad", "good")
_LOCATIONS = ("engine_dir", "server")


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "manifest", help="a folder of audio, or a manifest in CSV, TSV or JSON Lines"
    )
    corpus_arguments(parser)
    add = parser.add_argument_group("for both sides").add_argument
    add("--model", help="tiny, large-v2, …, a hub repository or a folder")
    add("--backend", help="unless a side names its own")
    add("--profile", help="unless a side names its own")
    add("--language", help="of the clips for which the manifest names none")
    add("--set", action="append", default=[], metavar="KEY=VALUE", help="a setting; repeatable")
    add("--emulate", action="store_true", help="run the reference under each backend's rules")
    add("--engine-dir", metavar="DIR", help="run this engine for a trtllm side")
    add("--server", metavar="URL", help="ask this server for a side that takes one")
    add("--device", default="auto", help="auto, cpu or cuda")
    for side in _SIDES:
        add = parser.add_argument_group(f"the {side} side").add_argument
        add(f"--{side}-backend", metavar="BACKEND")
        add(f"--{side}-profile", metavar="PROFILE")
        add(f"--{side}-model", metavar="MODEL")
        add(f"--{side}-set", action="append", default=[], metavar="KEY=VALUE")
        add(
            f"--{side}-predictions",
            nargs="?",
            const=True,
            metavar="FILE",
            help="its texts are the pred_text of this file, or else of the manifest",
        )


def run(given: argparse.Namespace) -> shell.Output:
    from workbench.plugins.corpus.bisect.bisect import bisect
    from workbench.plugins.corpus.views import sweep_page

    bad, good = (_side(given, side) for side in _SIDES)
    for name in _LOCATIONS:
        if getattr(given, name) and name not in bad | good:
            raise InputError(f"Neither side's backend takes --{name.replace('_', '-')}.")
    inputs = (given.manifest, given.bad_predictions, given.good_predictions)
    report = writable(
        Path(given.out) / "report.html", keep=tuple(i for i in inputs if isinstance(i, str))
    )
    language = shell.options(bad["backend"], given.set, given.language).get("language")
    found = bisect(
        given.manifest,
        bad=bad,
        good=good,
        out=given.out,
        fold_chinese=given.fold_chinese,
        scheduler=given.scheduler,
        listen=not given.no_listen,
        emulate=given.emulate,
        device=given.device,
        **({"language": language} if language else {}),
    )
    sweep_page.write(found, report)
    lines = [*_lines(found), "", f"Report: {report}"]
    return shell.Output(found.to_dict() | {"report": str(report)}, lines, len(found.shares))


def _side(given: argparse.Namespace, side: str) -> dict[str, Any]:
    from workbench.backends import backend_named

    own = {
        name: getattr(given, f"{side}_{name}") or getattr(given, name)
        for name in ("backend", "profile", "model")
    }
    for name in ("backend", "model"):
        if not own[name]:
            raise InputError(f"The {side} side needs a {name}: give --{side}-{name} or --{name}.")
    takes = backend_named(own["backend"]).locations
    own |= {name: value for name in _LOCATIONS if name in takes and (value := getattr(given, name))}
    shared = shell.options(own["backend"], given.set)
    if shared.get("language"):
        del shared["language"]  # as --language, it yields to the manifest's
    own |= shared | shell.options(own["backend"], getattr(given, f"{side}_set"))
    return own | {"predictions": getattr(given, f"{side}_predictions")}


def _lines(found: Bisection) -> list[str]:
    from workbench.plugins.corpus.views import sweep_tables

    lines = [textwrap.fill(found.summary, 100, break_on_hyphens=False)]
    if found.shares:
        lines += ["", *sweep_tables.waterfall(found).lines()]
    for fix in found.fixes:
        lines += ["", f"The smallest change to {found.names[0]}: {fix.name}"]
        lines += [f"  It {fix.price}. [{fix.evidence}]", *(f"  {how}" for how in fix.how)]
        lines += [f"  You must {fix.rebuild}."] if fix.rebuild else []
        if fix.snippet:
            lines += ["", *(f"    {line}".rstrip() for line in fix.snippet.split("\n"))]
    return [*lines, *[""] * bool(found.caveats), *found.caveats]
