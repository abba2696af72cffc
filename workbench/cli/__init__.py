"""The `workbench` command. Each module here is a subcommand, but `shell` and those named `_…`.

Each has `arguments` and `run`, and imports the library only in `run`, so `--help` is immediate.
`--encoding`, warnings and a save that fails are handled here, for every command: one only has to
call `writable` on each output before its work.
"""

import argparse
import contextlib
import io
import json
import os
import pkgutil
import re
import sys
import warnings
from collections.abc import Sequence
from dataclasses import replace
from importlib import import_module

from workbench.cli.shell import Output, harmless
from workbench.errors import InputError, WorkbenchError
from workbench.files import REPORT_SUFFIXES, carrying_on, writable
from workbench.progress import aside
from workbench.streams import stdout_to_stderr
from workbench.text.encodings import assuming

COMMANDS = {
    found.name: import_module(f"{__name__}.{found.name}")
    for found in pkgutil.iter_modules(__path__)
    if found.name != "shell" and not found.name.startswith("_")
}


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="workbench",
        description="Shows why a Whisper runtime produced the text it did.",
        epilog="Exit status: 0 done, 1 findings (with --strict), 2 bad input, 3 an engine failed.",
    )
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, module in COMMANDS.items():
        command = commands.add_parser(
            name, help=module.__doc__, description=module.__doc__, allow_abbrev=False
        )
        module.arguments(command)
        command.add_argument(
            "--encoding",
            action="append",
            default=[],
            metavar="NAME",
            help="of transcripts and manifests that are not Unicode, such as big5; or FILE=NAME",
        )
        command.add_argument("--json", action="store_true", help="print one JSON object")
        command.add_argument("--strict", action="store_true", help="exit with 1 on any finding")
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    arguments = _parser().parse_args(argv)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a console that lacks Chinese
    with carrying_on() as outputs:
        try:
            output = _run(arguments, is_process=argv is None)
            unsaved = {str(file) for file, reason in outputs.items() if reason}
            _print(_without(unsaved, output), arguments.json)
            status = 2 if unsaved else int(arguments.strict and output.findings > 0)
        except WorkbenchError as error:
            _tell(error)
            status = error.exit_status
        except OSError as error:
            _tell(error)
            status = 2
        except KeyboardInterrupt as stop:
            _tell(str(stop) or "interrupted")
            status = 130
    for reason in filter(None, outputs.values()):
        _tell(reason)
    return status


def _tell(message: object) -> None:
    aside(f"workbench: {harmless(str(message))}")


def _run(arguments: argparse.Namespace, is_process: bool) -> Output:
    if report := getattr(arguments, "report", None):  # else its suffix is refused after the work
        writable(report, suffixes=REPORT_SUFFIXES)
    warned: dict[str, None] = {}

    def show(message: Warning | str, *_: object, **__: object) -> None:
        if str(message) not in warned:
            warned[str(message)] = None
            _tell(f"warning: {message}")

    # Whatever a library prints on its own must not end up in the JSON.
    with (
        warnings.catch_warnings(),
        stdout_to_stderr(until_exit=is_process),
        assuming(arguments.encoding),
    ):
        warnings.showwarning = show
        output: Output = COMMANDS[arguments.command].run(arguments)
    return replace(output, data=output.data | {"warnings": list(warned)}) if warned else output


def _without(unsaved: set[str], output: Output) -> Output:
    """A command names its files as "Label: path" in its lines, and by their paths in its data."""
    if not unsaved:
        return output
    paths = sorted(unsaved | {os.path.realpath(path) for path in unsaved})
    named = re.compile(rf"(?<![^ ])(?:{'|'.join(map(re.escape, paths))})(?![^ ,])")
    lines = [
        named.sub(r"\g<0> (not saved)", line) if re.match(r"[A-Z]\w+: ", line) else line
        for line in output.lines
    ]
    gone = {k: None for k, v in output.data.items() if isinstance(v, str) and v in unsaved}
    return replace(output, lines=lines, data=output.data | gone | {"not_saved": sorted(unsaved)})


def _print(output: Output, as_json: bool) -> None:
    if as_json:
        unicode = (sys.stdout.encoding or "").lower().startswith("utf")
        text = json.dumps(output.data, ensure_ascii=not unicode, allow_nan=False)
    else:
        text = harmless("\n".join(output.lines))
    try:
        print(text, flush=True)
    except OSError as error:
        # Else Python tries what is left again as it exits.
        with contextlib.suppress(OSError):
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if not isinstance(error, BrokenPipeError):  # as under `| head`
            raise InputError(f"Cannot write to standard output: {error.strerror}.") from None
