"""What a sweep gives back."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import pandas as pd

from workbench.backends.replay import replay
from workbench.backends.trace import run_setup
from workbench.display import Displayable
from workbench.errors import InputError
from workbench.files import PathLike, expanded, writable
from workbench.plugins.corpus import layout, verdict
from workbench.plugins.corpus.manifest import Clip, Reader
from workbench.plugins.corpus.plan import Variant
from workbench.plugins.corpus.ranking import flagged, rank
from workbench.plugins.corpus.rows import write_csv
from workbench.plugins.corpus.worker import as_run
from workbench.traces import Evidence, Trace

TABLES = ("rows.csv", "ranking.csv")


@dataclass(frozen=True, eq=False, repr=False)
class Sweep(Displayable):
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
        """Best first: by error rate, then by the share of clips with a finding, then by cost."""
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
        keyed = rows.assign(wrong=wrong, looped=flagged(rows, "loop"))
        return rows.loc[keyed.sort_values(order, ascending=False, kind="stable").index]

    @property
    def verdict(self) -> str:
        """Which setting ranks first and why, and what is still wrong."""
        return verdict.verdict(self.rows, self.ranking)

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
        setup, audio = variant.for_clip(clip.language), Reader().audio(clip)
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
        if self.variants:
            facts = layout.Layout(self.clips, self.variants, self.fold_chinese, self.notes)
            layout.write(facts, writable(expanded(folder) / layout.NAME).parent)
        rows, ranking = (Path(folder).expanduser() / name for name in TABLES)
        return [write_csv(self.rows, rows), write_csv(self.ranking.reset_index(), ranking)]

    def __repr__(self) -> str:
        return f"<Sweep of {len(self.clips)} clips × {len(self.ranking)} settings: {self.verdict}>"
