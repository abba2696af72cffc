"""Each clip's errors under any variant, decoded when first asked for."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from workbench.errors import InputError
from workbench.plugins.corpus.changes import rate_change, share_change
from workbench.plugins.corpus.manifest import Clip
from workbench.plugins.corpus.plan import Variant
from workbench.plugins.corpus.work import Work
from workbench.plugins.corpus.worker import Listen, Result
from workbench.text.scoring import Errors, error_counts


@dataclass
class Trials:
    """With no references, a clip counts as one error if it has a harmful finding."""

    work: Work
    clips: Sequence[Clip]
    scored: bool  # against references
    listen: Listen
    language: str | None
    fold_chinese: bool
    refusals: dict[str, None] = field(default_factory=dict)
    _counts: dict[tuple[int, str], Errors] = field(default_factory=dict)

    @property
    def everywhere(self) -> list[int]:
        return list(range(len(self.clips)))

    @property
    def fewest(self) -> int:
        """The errors below which nothing is named."""
        return 3 if self.scored else 1

    @property
    def lengths(self) -> np.ndarray:
        return np.array([self.counts(i, "").length if self.scored else 1 for i in self.everywhere])

    def results(self, variants: Sequence[Variant], on: Sequence[int]) -> list[list[Result]]:
        """For each clip, a result for each variant."""
        clips = [self.clips[index] for index in on]
        doing = "Confirming" if len(on) == len(self.clips) else "Searching"
        self.work.run(clips, variants, self.listen, doing)
        found = []
        for clip in clips:
            if isinstance(results := self.work.results(clip, variants), InputError):
                raise results
            found.append(results)
        return found

    def errors(self, variants: Sequence[Variant], on: Sequence[int]) -> np.ndarray:
        """A row for each variant, and a column for each clip."""
        found = zip(on, self.results(variants, on), strict=True)
        counts = [[self._errors(index, result) for result in results] for index, results in found]
        return np.array(counts, float).reshape(len(on), len(variants)).T

    def _errors(self, index: int, result: Result) -> int:
        if "error" in result:  # a refusal is no cure: it loses the whole text
            self.refusals[result["error"]] = None
        if self.scored:
            return self.counts(index, result.get("text", "")).total
        return int(result.get("harmed", True))

    def counts(self, index: int, text: str) -> Errors:
        if (index, text) not in self._counts:
            clip = self.clips[index]
            self._counts[index, text] = error_counts(
                clip.text or "",
                text,
                clip.language or self.language,
                fold_chinese=self.fold_chinese,
            )
        return self._counts[index, text]

    def points(self, errors: np.ndarray) -> float:
        return 100 * float(errors.sum() / self.lengths.sum())

    def closed(self, before: np.ndarray, after: np.ndarray) -> tuple[float | None, float | None]:
        """The 95% interval of the fall from `before` to `after`, in points."""
        if self.scored:
            _, low, high = rate_change(before, after, self.lengths)
        else:
            _, low, high = share_change(before > 0, after > 0)
        return (None, None) if np.isnan(low) else (0 - 100 * high, 0 - 100 * low)
