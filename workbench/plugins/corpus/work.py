"""Decodes what is not on disk yet, and keeps each result by a key of all that it depends on."""

from __future__ import annotations

import contextlib
import hashlib
import json
import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from filelock import FileLock, Timeout

from workbench.errors import InputError
from workbench.plugins.corpus.manifest import Clip, ClipReader
from workbench.plugins.corpus.plan import Variant
from workbench.plugins.corpus.worker import Listen, Result, Task, on_cluster, perform
from workbench.progress import Bar, bar

STORE = "results.sqlite"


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
def opened_store(folder: Path | None) -> Iterator[Store]:
    """The store in `folder`, held against other sweeps; or a passing one, with no folder."""
    file = folder / STORE if folder else ":memory:"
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


@dataclass
class Work:
    """Failures are not kept on disk, so a second run tries them again."""

    kept: Store
    scheduler: str | None = None
    decoded: int = 0  # results that were not on disk
    _sources: dict[Clip, str | InputError] = field(default_factory=dict)
    _failed: dict[str, Result] = field(default_factory=dict)

    def run(
        self, clips: Sequence[Clip], variants: Sequence[Variant], listen: Listen, doing: str
    ) -> None:
        """Afterwards, `results` has each of these clips under each of these variants."""
        under_way: set[str] = set()
        with bar(doing, len(clips), "clips") as progress:
            tasks = self._tasks(clips, variants, listen, under_way, progress)
            if (first := next(tasks, None)) is None:
                return
            tasks = (task for some in ([first], tasks) for task in some)
            here = self.scheduler is None
            done = (perform(t) for t in tasks) if here else on_cluster(tasks, str(self.scheduler))
            with contextlib.closing(done):
                for results in done:
                    good = {key: each for key, each in results.items() if "error" not in each}
                    self.kept.put(good)
                    self._failed |= {key: results[key] for key in results.keys() - good.keys()}
                    under_way -= results.keys()
                    self.decoded += len(good)
                    progress.update()

    def results(self, clip: Clip, variants: Sequence[Variant]) -> list[Result] | InputError:
        """A clip's result under each variant, or why it could not be read."""
        if isinstance(source := self._sources[clip], InputError):
            return source
        keys = (_keys(source, clip, variant) for variant in variants)
        return [self._stored(each) or self._failed[each[0]] for each in keys]

    def _stored(self, keys: Sequence[str]) -> Result | None:
        return next(filter(None, map(self.kept.get, keys)), None)

    def _tasks(
        self,
        clips: Sequence[Clip],
        variants: Sequence[Variant],
        listen: Listen,
        under_way: set[str],
        progress: Bar,
    ) -> Iterator[Task]:
        reader = ClipReader()
        for clip in clips:
            task = None
            try:
                if clip not in self._sources:
                    self._sources[clip] = reader.digest(clip)
                if wanted := self._wanted(clip, variants, listen, under_way):
                    task = Task(reader.audio(clip), clip.language, wanted, listen, clip.prediction)
            except InputError as error:
                self._sources[clip] = InputError(str(error))  # without the frames that it holds
            if task:
                under_way |= task.variants.keys()
                yield task
            else:
                progress.update()

    def _wanted(
        self, clip: Clip, variants: Sequence[Variant], listen: Listen, under_way: set[str]
    ) -> dict[str, Variant]:
        """The variants that this clip has yet to be decoded under, by their keys."""
        if isinstance(source := self._sources[clip], InputError):
            return {}
        wanted = {}
        for variant in variants:
            keys = _keys(source, clip, variant)
            tried = keys[0] in under_way or keys[0] in self._failed
            if not tried and not _serves(self._stored(keys), listen):
                wanted[keys[0]] = variant
        return wanted


def _keys(audio: str, clip: Clip, variant: Variant) -> list[str]:
    """A new result is stored under the first. Earlier releases stored theirs under the others."""
    given = f" {clip.prediction!r}" if variant.predicted else ""
    facts = (f"{audio} {digest}{given}" for digest in variant.digests(clip.language))
    return [hashlib.sha256(each.encode()).hexdigest() for each in facts]


def _serves(result: Result | None, listen: Listen) -> bool:
    """Results of release d9bfec7 were never listened to, and still serve a sweep."""
    if result is None:
        return False
    return result.get("listen", Listen.SCREEN) >= listen
