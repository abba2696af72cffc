"""The subcommand `repair`."""

from __future__ import annotations

import argparse
from pathlib import Path

import workbench as wb
from workbench.cli import printing, shell
from workbench.files import writable


@shell.register
class RepairCommand(shell.Command):
    """Write a transcript with its faults mended, and nothing else touched."""

    name = "repair"
    out_suffixes = (".srt", ".vtt", ".txt")

    def arguments(self, parser: argparse.ArgumentParser) -> None:
        add = parser.add_argument
        add("audio")
        add("transcript", help="subtitles, any other transcript that inspect reads, or a trace")
        add("--model", help="the one that listens, best larger than the one that wrote the text")
        add("--language", help="the one that should be spoken")
        add("--out", required=True, metavar="FILE", help="the mended text: .srt, .vtt or .txt")
        add("--report", metavar="FILE", help="an HTML page with each edit and its audio")
        add("--device", default="auto", help="auto, cpu or cuda")

    def outputs(self, given: argparse.Namespace) -> list[Path]:
        if given.report:
            writable(given.report, suffixes=(".html", ".htm"))
        return super().outputs(given)

    def run(self, given: argparse.Namespace) -> shell.Output:
        from workbench.plugins.repair import views

        how = {name: getattr(given, name) for name in ("model", "language", "out", "device")}
        mended = wb.repair(given.audio, given.transcript, **how)
        lines = [views.headline(mended)]
        for edit in mended.edits:
            lines += views.edit_lines(edit)
        if mended.left:
            lines += ["Left as it is:", *printing.finding_lines(mended.left)]
        lines += [*views.closing_words(mended), printing.file_line("Mended", given.out)]
        if given.report:
            lines.append(printing.file_line("Report", wb.report(mended, given.report)))
        faults = sum(finding.harms_text for finding in mended.left)
        return shell.Output(mended.to_dict(), lines, faults)
