"""`sweep`: every clip under every variant, with each finished clip on disk at once."""

from __future__ import annotations

import os
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from workbench.analysis.symptoms.loop import Loop
from workbench.backends.replay import replay
from workbench.backends.trace import run_setup
from workbench.checkpoints import open_checkpoint
from workbench.errors import InputError
from workbench.files import PathLike, expanded
from workbench.plugins.corpus import folder as stored
from workbench.plugins.corpus import verdict
from workbench.plugins.corpus.manifest import Clip, ClipReader, Corpus, read_corpus
from workbench.plugins.corpus.plan import Variant, Vary, make_plan, scoring_language
from workbench.plugins.corpus.ranking import rank
from workbench.plugins.corpus.rows import flagged, table
from workbench.plugins.corpus.verbs import CorpusResult
from workbench.plugins.corpus.work import Work, opened_store
from workbench.plugins.corpus.worker import Listen, as_run
from workbench.traces import Evidence, Trace


@dataclass(frozen=True, eq=False, repr=False)
class Sweep(CorpusResult):
    """`rows` has a row for each clip and setting, and `ranking` a line for each setting."""

    rows: pd.DataFrame
    baseline: str  # the setting that the others are compared with
    notes: tuple[str, ...]
    decoded: int  # results that this call made; the rest were on disk
    fold_chinese: bool
    clips: Sequence[Clip]
    variants: Sequence[Variant]

    @cached_property
    def ranking(self) -> pd.DataFrame:
        """Best first: by error rate, then by the share of clips with a finding, then by time."""
        return self.rank()

    def rank(
        self, rows: pd.DataFrame | None = None, *, baseline: str | None = None
    ) -> pd.DataFrame:
        """The ranking of some of the rows, or against another setting."""
        return rank(self.rows if rows is None else rows, baseline or self.baseline)

    @cached_property
    def worst(self) -> pd.DataFrame:
        """The decoded rows, by error rate. A harmed row that has none counts as all wrong."""
        rows = self.rows[self.rows["error"].isna()]
        order = ["wrong", "looped", "harmed", "tokens"]
        wrong = rows["error_rate"].fillna(rows["harmed"].astype(float))
        keyed = rows.assign(wrong=wrong, looped=flagged(rows, Loop.kind))
        return rows.loc[keyed.sort_values(order, ascending=False, kind="stable").index]

    @property
    def verdict(self) -> str:
        """Which setting ranks first and why, what that costs in time, and what is still wrong."""
        return verdict.verdict(self.rows, self.ranking)

    @property
    def hardware(self) -> str | None:
        """What the times were taken on. It is missing if no row has a time."""
        return " and ".join(self.rows["hardware"].dropna().unique()) or None

    @property
    def checked(self) -> tuple[str, ...]:
        """What every decoded row was held against: some of "text", "audio" and "reference"."""
        return verdict.checked(self.rows)

    @property
    def scope(self) -> str:
        """The same in words, with what was not checked."""
        return verdict.scope(self.rows)

    def trace(self, row: int | None = None) -> Trace:
        """Decode one row again, with every step's numbers. The default is the worst row."""
        row = self.worst.index[0] if row is None else row
        if row not in self.rows.index:
            raise InputError(f"There is no row {row!r}: they run from 0 to {len(self.rows) - 1}.")
        line = self.rows.loc[row]
        if pd.notna(line["error"]):
            raise InputError(f"Row {row} was not decoded. {line['error']}")
        clip = self.clips[line["item"]]
        variant = next((v for v in self.variants if v.label == line["setting"]), None)
        if variant is None:
            raise InputError(
                "This folder does not record its set-up. Run the same sweep into it once more: "
                "that decodes nothing, and records it."
            )
        setup, audio = variant.for_clip(clip.language), ClipReader().audio(clip)
        if variant.predicted:
            run = replay(audio, as_run(line["text"]), **setup.arguments)
        else:
            run = run_setup(setup, audio)
        if setup.emulated and line["evidence"] == Evidence.MEASURED:
            warnings.warn(
                f"Row {row} is emulated this time: a saved sweep names no server or engine folder.",
                stacklevel=2,
            )
        elif run.text != line["text"]:
            warnings.warn(
                f"Row {row} gave other text this time: the audio has changed, the sampling is "
                "unseeded, or a near-tie fell the other way.",
                stacklevel=2,
            )
        return run

    def save(self, folder: PathLike) -> list[Path]:
        """Write rows.csv and ranking.csv, and the set-ups beside them for `load_sweep`."""
        facts = self.baseline, self.notes, self.fold_chinese, self.clips, self.variants
        return stored.write(stored.Stored(self.rows, *facts), self.ranking, expanded(folder))

    def __repr__(self) -> str:
        return f"<Sweep of {len(self.clips)} clips × {len(self.ranking)} settings: {self.verdict}>"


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
    stored.require_room(folder, clips)
    how = {
        "backend": backend,
        "model": model_name(model),
        "profile": profile,
        "emulate": emulate,
        "device": device,
    }
    plan = make_plan(vary, how | options)
    warn_of_other_languages(listed, options.get("language"))
    with opened_store(folder) as kept:
        if folder:
            stored.begin(folder, "sweep")
        work = Work(kept, scheduler)
        work.run(listed, plan.variants, Listen.SCREEN if listen else Listen.NO, "Sweeping")
        results = (work.results(clip, plan.variants) for clip in listed)
        spoken = scoring_language(plan.variants)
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


def load_sweep(folder: PathLike) -> Sweep:
    """The result that `sweep` or `bisect` left in `folder`, with nothing decoded.

    A folder of release d9bfec7 does not record its set-up. Its tables open, but no row of it can
    be traced until the same sweep has been resumed there.
    """
    return Sweep(**vars(stored.read(expanded(folder))), decoded=0)


def as_sweep(given: Sweep | PathLike) -> Sweep:
    if isinstance(given, Sweep):
        return given
    if not isinstance(given, str | os.PathLike):
        raise InputError(f"Give a sweep or its folder, not {type(given).__name__}.")
    return load_sweep(given)


def model_name(model: str | Path) -> str:
    """A folder is named in full, since a worker has a working directory of its own."""
    folder = open_checkpoint(model).folder
    return str(folder if Path(model).resolve() == folder else model)


def warn_of_other_languages(clips: Sequence[Clip], language: str | None) -> None:
    if language and (others := sum(c.language not in (None, language) for c in clips)):
        warnings.warn(
            f"For {verdict.counted(others, 'clip')}, the manifest's language is used and not "
            f"{language}. To override the manifest, use --vary language={language}; in bisect, "
            "use --bad-set and --good-set.",
            stacklevel=3,
        )
