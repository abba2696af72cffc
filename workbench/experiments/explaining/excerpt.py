"""The part of a long recording that a failure involves, so that only that part is decoded."""

from __future__ import annotations

from dataclasses import dataclass

from workbench.analysis.findings import Finding
from workbench.audio import RATE, Audio
from workbench.settings import Settings
from workbench.traces import Trace, Window

_SHORT = 65  # seconds; up to here the whole recording is cheap enough
_MOST_WINDOWS = 3


@dataclass(frozen=True, eq=False)
class Excerpt:
    audio: Audio
    window: int | None = None  # the bad run's window at which it starts; None if it is the whole
    start: float = 0.0
    context: tuple[int, ...] = ()  # the text so far, as a run that conditions on it had it

    @classmethod
    def around(
        cls, finding: Finding | None, audio: Audio, bad: Trace, good: Trace | None
    ) -> Excerpt:
        if audio.seconds <= _SHORT or finding is None or finding.window is None:
            return cls(audio)
        first = finding.window
        last = min(finding.details.get("last_window", first), first + _MOST_WINDOWS - 1)
        start, end = bad.windows[first].start, bad.windows[last].end
        contexts = [
            _context(run, min(run.windows, key=lambda window: abs(window.start - start)))
            for run in (bad, good)
            if run and run.windows and run.settings and run.settings.condition_on_previous_text
        ]
        samples = audio.samples[round(start * RATE) : round(end * RATE)]
        return cls(Audio(samples, audio.name), first, start, next(filter(None, contexts), ()))

    def localised(self, settings: Settings) -> Settings:
        """`settings`, for a run that begins in the middle of the recording."""
        if self.window is None:
            return settings
        settings = settings.replace(clip_timestamps=())
        if not self.window:
            return settings
        if settings.chunking == "sequential":
            carried = self.context if settings.condition_on_previous_text else None
            settings = settings.replace(initial_prompt=carried)
        return settings.replace(prefix=None)


def _context(run: Trace, window: Window) -> tuple[int, ...]:
    """The previous text in a window's prompt, without the hotwords that precede it."""
    assert run.spelling and run.settings
    layout, prompt = run.spelling.layout, window.prompt
    context = prompt[1 : prompt.index(layout.sot)] if layout.sot in prompt else ()
    if hotwords := run.settings.hotwords:
        spelled = f" {hotwords.strip()}"
        ends = (n for n in range(len(context) + 1) if run.spelling.decode(context[:n]) == spelled)
        context = context[next(ends, 0) :]
    return context
