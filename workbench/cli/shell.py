"""What a subcommand is, and the flags that several of them share."""

from __future__ import annotations

import argparse
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, TypeVar

from workbench.backends import BACKENDS, backend_named
from workbench.errors import InputError
from workbench.files import REPORT_SUFFIXES, spare_recording, writable

# A flag with one of these names gives a file to write, in whichever command it stands.
OUTPUT_FLAGS = ("out", "report", "script", "srt", "vtt")


@dataclass(frozen=True)
class Output:
    data: dict[str, Any]  # for --json
    lines: list[str]  # for people
    findings: int = 0
    interrupted: bool = False  # it holds only what was known by then


class Command:
    """A subcommand. Its docstring is its help, and it imports heavy libraries only in `run`."""

    name: ClassVar[str]
    out_suffixes: ClassVar[tuple[str, ...]] = ()  # if the name that --out gives decides the format

    def arguments(self, parser: argparse.ArgumentParser) -> None:
        raise NotImplementedError

    def run(self, given: argparse.Namespace) -> Output:
        raise NotImplementedError

    def outputs(self, given: argparse.Namespace) -> list[Path]:
        """The files that `run` will write. They are checked against the inputs before it runs."""
        files = []
        for flag in OUTPUT_FLAGS:
            if name := getattr(given, flag, None):
                suffixes = {"report": REPORT_SUFFIXES, "out": self.out_suffixes}.get(flag, ())
                files.append(writable(name, suffixes=suffixes))
                spare_recording(files[-1])
        return files


COMMANDS: dict[str, Command] = {}
_Declared = TypeVar("_Declared", bound=type[Command])


def register(command: _Declared) -> _Declared:
    """Make a command known by its name. A plug-in extends one by registering a subclass."""
    COMMANDS[command.name] = command()
    return command


def run_arguments(parser: argparse.ArgumentParser, unnamed: str = "") -> None:
    """The flags that say how to run a backend. `unnamed` says what happens without one."""
    add = parser.add_argument
    default = f" (default: {unnamed})" if unnamed else ""
    add("--backend", required=not unnamed, help=", ".join(BACKENDS) + default)
    add("--model", required=True, help="tiny, large-v2, …, a hub repository or a folder")
    add("--profile", help="one of the backend's ways of running, such as example-dataset")
    add("--language", help="a code such as en or zh")
    add("--set", action="append", default=[], metavar="KEY=VALUE", help="a setting; repeatable")
    add("--emulate", action="store_true", help="run the reference under the backend's rules")
    location_arguments(parser)
    add("--device", default="auto", help="auto, cpu or cuda")


def location_arguments(parser: argparse._ActionsContainer) -> None:
    """A flag for each option by which some backend is told where its real engine is."""
    for name, backends in _backends_by_location().items():
        parser.add_argument(
            f"--{name.replace('_', '-')}",
            metavar=name.rpartition("_")[2].upper(),
            help=f"where the real {' or '.join(backends)} is; without it, that is emulated",
        )


def locations(given: argparse.Namespace) -> dict[str, str]:
    """Those of these flags that were given."""
    return {name: getattr(given, name) for name in _backends_by_location() if getattr(given, name)}


def _backends_by_location() -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for backend in BACKENDS.values():
        for name in backend.locations:
            found.setdefault(name, []).append(backend.title)
    return found


def reference_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--reference", type=Path, metavar="FILE", help="a file with what was really said"
    )


def run_options(given: argparse.Namespace) -> dict[str, Any]:
    """The flags of `run_arguments`, as `trace` takes them."""
    chosen = {
        name: getattr(given, name) for name in ("backend", "model", "profile", "emulate", "device")
    }
    settings = options(given.backend or "faster-whisper", given.set, given.language)
    return chosen | locations(given) | settings


def options(backend: str, pairs: Iterable[str], language: str | None = None) -> dict[str, Any]:
    """`--set` pairs, each read by its setting's type."""
    engine = backend_named(backend)
    parsed: dict[str, Any] = {"language": language} if language else {}
    for pair in pairs:
        name, equals, text = pair.partition("=")
        if not equals:
            raise InputError(f"A setting is written KEY=VALUE, not {pair!r}.")
        parsed[name.strip()] = engine.kind(name.strip()).parse(text)
    return parsed
