"""The `workbench` command. Each module here but `shell` is a subcommand.

Each has `arguments` and `run`, and imports the library only in `run`, so `--help` is immediate.
"""

import argparse
import contextlib
import io
import json
import os
import pkgutil
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module

from workbench.cli.shell import Output, harmless
from workbench.errors import WorkbenchError

COMMANDS = {
    found.name: import_module(f"{__name__}.{found.name}")
    for found in pkgutil.iter_modules(__path__)
    if found.name != "shell"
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
        command.add_argument("--json", action="store_true", help="print one JSON object")
        command.add_argument("--strict", action="store_true", help="exit with 1 on any finding")
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    arguments = _parser().parse_args(argv)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a console that lacks Chinese
    try:
        # Whatever a library prints on its own must not end up in the JSON.
        with warnings.catch_warnings(), contextlib.redirect_stdout(sys.stderr):
            warnings.showwarning = lambda message, *_, **__: print(f"workbench: warning: {message}")
            output: Output = COMMANDS[arguments.command].run(arguments)
    except WorkbenchError as error:
        print(f"workbench: {harmless(str(error))}", file=sys.stderr)
        return error.exit_status
    except KeyboardInterrupt:
        print("workbench: interrupted", file=sys.stderr)
        return 130
    try:
        if arguments.json:
            unicode = (sys.stdout.encoding or "").lower().startswith("utf")
            print(json.dumps(output.data, ensure_ascii=not unicode, allow_nan=False), flush=True)
        else:
            print(harmless("\n".join(output.lines)), flush=True)
    except BrokenPipeError:  # as under `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    return 1 if arguments.strict and output.findings else 0
