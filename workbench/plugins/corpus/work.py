"""Decodes what the store does not hold yet, here or on a cluster."""

from __future__ import annotations

import contextlib
import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from workbench.errors import InputError
from workbench.plugins.corpus.cluster import on_cluster
from workbench.plugins.corpus.manifest import Clip, Reader
from workbench.plugins.corpus.plan import Variant
from workbench.plugins.corpus.store import Store
from workbench.plugins.corpus.worker import Listen, Result, Task, perform
from workbench.progress import Bar, bar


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
        keys = (_key(source, clip, variant) for variant in variants)
        return [self.kept.get(key) or self._failed[key] for key in keys]

    def _tasks(
        self,
        clips: Sequence[Clip],
        variants: Sequence[Variant],
        listen: Listen,
        under_way: set[str],
        progress: Bar,
    ) -> Iterator[Task]:
        reader = Reader()
        for clip in clips:
            task = None
            try:
                if clip not in self._sources:
                    self._sources[clip] = reader.digest(clip)
                if isinstance(source := self._sources[clip], str) and (
                    wanted := {
                        key: variant
                        for variant in variants
                        if (key := _key(source, clip, variant)) not in under_way
                        and key not in self._failed
                        and not _serves(self.kept.get(key), listen)
                    }
                ):
                    task = Task(reader.audio(clip), clip.language, wanted, listen, clip.prediction)
            except InputError as error:
                self._sources[clip] = InputError(str(error))  # without the frames that it holds
            if task:
                under_way |= task.variants.keys()
                yield task
            else:
                progress.update()


def _key(audio: str, clip: Clip, variant: Variant) -> str:
    given = f" {clip.prediction!r}" if variant.predicted else ""
    return hashlib.sha256(f"{audio} {variant.digest(clip.language)}{given}".encode()).hexdigest()


def _serves(result: Result | None, listen: Listen) -> bool:
    """Results of the first format were never listened to, and still serve a sweep."""
    if result is None:
        return False
    return result.get("listen", Listen.SCREEN) >= listen
