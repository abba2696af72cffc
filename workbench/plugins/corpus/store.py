"""Finished results on disk, by a key of everything that they depend on."""

from __future__ import annotations

import contextlib
import json
import sqlite3
from collections.abc import Iterator, Mapping
from pathlib import Path

from filelock import FileLock, Timeout

from workbench.errors import InputError
from workbench.plugins.corpus.worker import Result

NAME = "results.sqlite"


class Store:
    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database
        database.execute("create table if not exists results (key text primary key, result text)")

    def get(self, key: str) -> Result | None:
        row = self._database.execute("select result from results where key = ?", [key]).fetchone()
        return json.loads(row[0]) if row else None

    def put(self, results: Mapping[str, Result]) -> None:
        """One transaction, so that a kill leaves all of a clip or none of it."""
        rows = [(key, json.dumps(result)) for key, result in results.items()]
        with self._database:
            self._database.executemany("insert or replace into results values (?, ?)", rows)


@contextlib.contextmanager
def opened(folder: Path | None) -> Iterator[Store]:
    """The store in `folder`, held against other sweeps; or a passing one, with no folder."""
    file = folder / NAME if folder else ":memory:"
    try:
        with contextlib.ExitStack() as stack:
            if folder:
                stack.enter_context(FileLock(folder / ".lock", timeout=0))
            yield Store(stack.enter_context(contextlib.closing(sqlite3.connect(file))))
    except Timeout:
        raise InputError(f"Another sweep is writing to {folder}.") from None
    except sqlite3.OperationalError as error:
        raise InputError(f"Cannot keep results in {file}: {error}.") from None
    except sqlite3.DatabaseError as error:
        raise InputError(f"{file} is damaged ({error}). Move it away to start again.") from None
