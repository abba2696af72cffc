"""`sweep`: every clip under every variant, with each finished clip on disk at once."""

from __future__ import annotations

import contextlib
import hashlib
import os
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from workbench.checkpoints import open_checkpoint
from workbench.corpus import store
from workbench.corpus.cluster import on_cluster
from workbench.corpus.manifest import Clip, Corpus, Reader, read_corpus
from workbench.corpus.plan import Plan, Vary, make_plan
from workbench.corpus.results import TABLES, Sweep
from workbench.corpus.rows import table
from workbench.corpus.worker import Result, Task, perform
from workbench.errors import InputError
from workbench.files import PathLike, expanded, writable
from workbench.progress import Bar, bar


def sweep(
    clips: Corpus,
    *,
    backend: str,
    model: str | Path,
    vary: Vary | None = None,
    out: PathLike | None = None,
    profile: str | None = None,
    emulate: bool = False,
    device: str = "auto",
    fold_chinese: bool = False,
    scheduler: str | None = None,
    encoding: str | None = None,
    **options: Any,
) -> Sweep:
    """Decode every clip under every variant, and rank the variants.

    `clips` is a folder, a manifest (CSV, TSV or JSON Lines), a DataFrame or a list of files.
    `vary` is a grid, `{"beam_size": [1, 2], "padding": ["mel", "none"]}`, or a list of variants,
    `[{}, {"beam_size": 2}]`. `options` hold for all of them, as in `trace`.

    With `out`, each finished clip is kept in that folder, the same call resumes from there, and
    the tables are written to it as CSV. `scheduler` is the address of a Dask scheduler.
    `fold_chinese` scores a traditional character as its simplified form. `encoding` is the
    manifest's, if the detected one is wrong.
    """
    corpus = read_corpus(clips, encoding)
    listed, folder = corpus.clips, None if out is None else expanded(out)
    for name in (*TABLES, store.NAME) if folder else ():
        inputs = (clips,) if isinstance(clips, str | os.PathLike) else ()
        writable(Path(folder or "", name), keep=inputs)
    checkpoint = open_checkpoint(model)
    # A worker has a working directory of its own.
    name = str(checkpoint.folder if Path(model).resolve() == checkpoint.folder else model)
    how = {
        "backend": backend,
        "model": name,
        "profile": profile,
        "emulate": emulate,
        "device": device,
    }
    plan = make_plan(vary, how | options)
    language = options.get("language")
    if language and (others := sum(c.language not in (None, language) for c in listed)):
        warnings.warn(
            f"{others} clips keep the manifest's language, not {language}. "
            "To override the manifest, vary the language.",
            stacklevel=2,
        )
    with store.opened(folder) as kept:
        with bar("Sweeping", len(listed), "clips") as progress:
            work = _Work(plan, kept, progress)
            work.run(listed, scheduler)
        rows, notes = table(listed, map(work.results, range(len(listed))), plan, fold_chinese)
        if rows["error"].notna().all():
            raise InputError(f"No clip could be decoded. {rows['error'].iloc[0]}")
        ran = list(rows.loc[rows["error"].isna(), "setting"].unique())
        baseline = plan.baseline if plan.baseline in ran else ran[0]
        notes = (*corpus.notes, *notes)
        result = Sweep(rows, baseline, notes, work.decoded, fold_chinese, listed, plan.variants)
        if folder:
            result.save(folder)
    return result


@dataclass
class _Work:
    """What is left to decode. Failures are not kept on disk, so a second run tries them again."""

    plan: Plan
    kept: store.Store
    progress: Bar
    decoded: int = 0
    sources: list[tuple[str, str | None] | InputError] = field(default_factory=list)
    failed: dict[str, Result] = field(default_factory=dict)
    under_way: set[str] = field(default_factory=set)

    def run(self, clips: Sequence[Clip], scheduler: str | None) -> None:
        tasks = self._tasks(clips)
        done = (perform(t) for t in tasks) if scheduler is None else on_cluster(tasks, scheduler)
        with contextlib.closing(done):
            for results in done:
                good = {key: result for key, result in results.items() if "error" not in result}
                self.kept.put(good)
                self.failed |= {key: results[key] for key in results.keys() - good.keys()}
                self.under_way -= good.keys()
                self.decoded += len(good)
                self.progress.update()

    def _tasks(self, clips: Sequence[Clip]) -> Iterator[Task]:
        reader = Reader()
        for clip in clips:
            task = None
            try:
                source = (reader.digest(clip), clip.language)
                wanted = {
                    key: variant
                    for key, variant in zip(self._keys(*source), self.plan.variants, strict=True)
                    if key not in self.under_way and self.kept.get(key) is None
                }
                if wanted:
                    task = Task(reader.audio(clip), clip.language, wanted)
                self.sources.append(source)
            except InputError as error:
                self.sources.append(InputError(str(error)))  # without the frames that it holds
            if task:
                self.under_way |= task.variants.keys()
                yield task
            else:
                self.progress.update()

    def _keys(self, audio: str, language: str | None) -> list[str]:
        digests = self.plan.digests(language)
        return [hashlib.sha256(f"{audio} {digest}".encode()).hexdigest() for digest in digests]

    def results(self, index: int) -> list[Result] | InputError:
        """A clip's result under each variant, or why it could not be read."""
        if isinstance(source := self.sources[index], InputError):
            return source
        return [self.kept.get(key) or self.failed[key] for key in self._keys(*source)]
