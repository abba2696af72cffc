"""`sweep`: every clip under every variant, with each finished clip on disk at once."""

from __future__ import annotations

import os
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from workbench.checkpoints import open_checkpoint
from workbench.errors import InputError
from workbench.files import PathLike, expanded, writable
from workbench.plugins.corpus import layout, store
from workbench.plugins.corpus.manifest import Clip, Corpus, read_corpus
from workbench.plugins.corpus.plan import Vary, make_plan
from workbench.plugins.corpus.results import TABLES, Sweep
from workbench.plugins.corpus.rows import table
from workbench.plugins.corpus.work import Work
from workbench.plugins.corpus.worker import Listen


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
    require_room(folder, clips)
    how = {
        "backend": backend,
        "model": model_name(model),
        "profile": profile,
        "emulate": emulate,
        "device": device,
    }
    plan = make_plan(vary, how | options)
    warn_of_other_languages(listed, options.get("language"))
    with store.opened(folder) as kept:
        work = Work(kept, scheduler)
        work.run(listed, plan.variants, Listen.SCREEN if listen else Listen.NO, "Sweeping")
        results = (work.results(clip, plan.variants) for clip in listed)
        fixed = (v.setup.options for v in plan.variants if "language" not in v.changes)
        spoken = next(fixed, {}).get("language")
        rows, notes = table(listed, results, plan.variants, spoken, fold_chinese)
        if rows["error"].notna().all():
            raise InputError(f"No clip could be decoded. {rows['error'].iloc[0]}")
        ran = list(rows.loc[rows["error"].isna(), "setting"].unique())
        baseline = plan.baseline if plan.baseline in ran else ran[0]
        notes = (*corpus.notes, *notes)
        result = Sweep(rows, baseline, notes, work.decoded, fold_chinese, listed, plan.variants)
        if folder:
            result.save(folder)
    return result


def require_room(folder: Path | None, *inputs: object) -> None:
    """Before any work: the folder's files can be written, and none of them is an input."""
    keep = tuple(each for each in inputs if isinstance(each, str | os.PathLike))
    for name in (*TABLES, store.NAME, layout.NAME) if folder else ():
        writable(Path(folder or "", name), keep=keep)


def model_name(model: str | Path) -> str:
    """A folder is named in full, since a worker has a working directory of its own."""
    folder = open_checkpoint(model).folder
    return str(folder if Path(model).resolve() == folder else model)


def warn_of_other_languages(clips: Sequence[Clip], language: str | None) -> None:
    if language and (others := sum(c.language not in (None, language) for c in clips)):
        warnings.warn(
            f"{others} clips keep the manifest's language, not {language}. "
            "To override the manifest, vary the language, or set it for a side of a bisection.",
            stacklevel=3,
        )
