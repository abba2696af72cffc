"""`sweep`: every clip under every variant, with each finished clip on disk at once."""

from __future__ import annotations

import os
import warnings
from pathlib import Path
from typing import Any

from workbench.checkpoints import open_checkpoint
from workbench.corpus import store
from workbench.corpus.manifest import Corpus, read_corpus
from workbench.corpus.plan import Vary, make_plan
from workbench.corpus.results import TABLES, Sweep
from workbench.corpus.rows import table
from workbench.corpus.work import Work
from workbench.corpus.worker import Listen
from workbench.errors import InputError
from workbench.files import PathLike, expanded, writable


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
    listen: bool = True,
    **options: Any,
) -> Sweep:
    """Decode every clip under every variant, and rank the variants.

    `clips` is a folder, a manifest (CSV, TSV or JSON Lines), a DataFrame or a list of files.
    `vary` is a grid, `{"beam_size": [1, 2], "padding": ["mel", "none"]}`, or a list of variants,
    `[{}, {"beam_size": 2}]`. `options` hold for all of them, as in `trace`.

    With `out`, each finished clip is kept in that folder, the same call resumes from there, and
    the tables are written to it as CSV. `scheduler` is the address of a Dask scheduler.
    `fold_chinese` scores a traditional character as its simplified form. `encoding` is the
    manifest's, if the detected one is wrong. With `listen`, each text is screened against the
    audio, as in `trace`.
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
        work = Work(kept, scheduler)
        work.run(listed, plan.variants, Listen.SCREEN if listen else Listen.NO, "Sweeping")
        results = (work.results(clip, plan.variants) for clip in listed)
        rows, notes = table(listed, results, plan.variants, fold_chinese)
        if rows["error"].notna().all():
            raise InputError(f"No clip could be decoded. {rows['error'].iloc[0]}")
        ran = list(rows.loc[rows["error"].isna(), "setting"].unique())
        baseline = plan.baseline if plan.baseline in ran else ran[0]
        notes = (*corpus.notes, *notes)
        result = Sweep(rows, baseline, notes, work.decoded, fold_chinese, listed, plan.variants)
        if folder:
            result.save(folder)
    return result
