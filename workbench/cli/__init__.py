"""The `workbench` command.

`--encoding`, warnings, the check of the outputs and a save that fails are handled here, for every
subcommand.
"""

import argparse
import atexit
import contextlib
import ctypes
import io
import json
import os
import sys
import traceback
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import replace

from workbench import plugins
from workbench.cli import explaining, runs  # noqa: F401  importing registers their commands
from workbench.cli.printing import harmless
from workbench.cli.shell import COMMANDS, OUTPUT_FLAGS, Output
from workbench.errors import InputError, WorkbenchError
from workbench.files import carrying_on, require_apart
from workbench.progress import aside
from workbench.text.encodings import assuming

CRASHED, INTERRUPTED = 4, 130
# Any other argument may name a file that is read, so a new command's inputs are safe unlisted.
_NOT_INPUTS = (*OUTPUT_FLAGS, "command", "backend", "profile", "language", "device", "symptom")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="workbench",
        description="Shows why a Whisper runtime produced the text it did.",
        epilog="Exit status: 0 done; 1 findings, with --strict; 2 bad input, or a file that could "
        "not be saved; 3 an engine, server or download failed; 4 a fault in the workbench; "
        "130 interrupted.",
    )
    plugins.load("commands")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, declared in sorted(COMMANDS.items()):
        command = commands.add_parser(
            name, help=declared.__doc__, description=declared.__doc__, allow_abbrev=False
        )
        declared.arguments(command)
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
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a console that lacks Chinese
    with carrying_on() as outputs:
        try:
            arguments = _parser().parse_args(argv)
            output = _run(arguments, is_process=argv is None)
            unsaved = {str(file) for file, reason in outputs.items() if reason}
            _print(_without(unsaved, output), arguments.json)
            status = _status(output, arguments.strict, bool(unsaved))
        except WorkbenchError as error:
            _tell(error)
            status = error.exit_status
        except OSError as error:
            _tell(error)
            status = InputError.exit_status
        except KeyboardInterrupt as stop:
            _tell(str(stop) or "interrupted")
            status = INTERRUPTED
        except Exception as error:  # Python would exit with 1, which means findings
            _tell_of_crash(error)
            status = CRASHED
    for reason in filter(None, outputs.values()):
        _tell(reason)
    return status


def _status(output: Output, strict: bool, unsaved: bool) -> int:
    if output.interrupted:
        return INTERRUPTED
    if unsaved:
        return InputError.exit_status
    return 1 if strict and output.findings else 0


def _tell_of_crash(error: Exception) -> None:
    if sys.flags.dev_mode:
        traceback.print_exception(error)
    place = traceback.extract_tb(error.__traceback__)[-1]
    _tell(
        f"internal error, at {place.filename}:{place.lineno}: {type(error).__name__}: {error}\n"
        "Please report it. With PYTHONDEVMODE=1, the same command prints where it came from."
    )


def _tell(message: object) -> None:
    aside(f"workbench: {harmless(str(message))}")


def _run(arguments: argparse.Namespace, is_process: bool) -> Output:
    command = COMMANDS[arguments.command]
    require_apart(command.outputs(arguments), list(_possible_inputs(arguments)))
    warned: dict[str, None] = {}

    def show(message: Warning | str, *_: object, **__: object) -> None:
        if str(message) not in warned:
            warned[str(message)] = None
            _tell(f"warning: {message}")

    # Whatever a library prints on its own must not end up in the JSON.
    with (
        warnings.catch_warnings(),
        _stdout_to_stderr(until_exit=is_process),
        assuming(arguments.encoding),
    ):
        warnings.showwarning = show
        output = command.run(arguments)
    return replace(output, data=output.data | {"warnings": list(warned)}) if warned else output


def _possible_inputs(arguments: argparse.Namespace) -> Iterator[str]:
    for name, given in vars(arguments).items():
        if name in _NOT_INPUTS:
            continue
        for value in given if isinstance(given, list) else [given]:
            if isinstance(value, str | os.PathLike):
                yield str(value)
                if "=" in str(value):  # as in --set vocabulary=FOLDER and --vary model=A,B
                    yield from str(value).partition("=")[2].split(",")


@contextlib.contextmanager
def _stdout_to_stderr(until_exit: bool) -> Iterator[None]:
    """Also for compiled code, which writes to descriptor 1 itself, as TensorRT-LLM's log does.

    An engine logs again as it is unloaded. `until_exit` sends that to standard error too.
    """
    stream = sys.stdout
    stream.flush()
    kept = os.dup(1)
    os.dup2(2, 1)
    try:
        with contextlib.redirect_stdout(sys.stderr):
            yield
    finally:
        stream.flush()
        if os.name == "posix":
            ctypes.CDLL(None).fflush(None)
        os.dup2(kept, 1)
        os.close(kept)
        if until_exit:
            atexit.register(os.dup2, 2, 1)


def _without(unsaved: set[str], output: Output) -> Output:
    """The data name no file that is not there."""
    if not unsaved:
        return output
    gone = {k: None for k, v in output.data.items() if isinstance(v, str) and v in unsaved}
    return replace(output, data=output.data | gone | {"not_saved": sorted(unsaved)})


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
