"""One run, or a pair of them, as every page, widget and summary presents it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from workbench.analysis.comparison import Comparison, Side
from workbench.analysis.inspection import Inspection, inspected
from workbench.analysis.symptoms import Finding
from workbench.sentences import renamed
from workbench.traces import Trace
from workbench.views import tables
from workbench.views.focus import Focus, counterpart, faults_in, first_difference
from workbench.views.names import colours, titles
from workbench.views.timeline import Timeline, has_timeline

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_WINDOWS = 3  # of a long recording, shown step by step


@dataclass(frozen=True)
class RunView:
    name: str  # such as "A" or "A before"; none for a run by itself
    title: str
    colour: str
    trace: Trace
    findings: Inspection
    parted: Sequence[Side] = ()  # where its text differs from the other side's

    @classmethod
    def several(
        cls,
        traces: Sequence[Trace],
        names: Sequence[str] = (),
        inspections: Sequence[Inspection] = (),
        parted: Sequence[Sequence[Side]] = (),
    ) -> list[RunView]:
        names = names or [""] * len(traces)
        found = inspections or [inspected(trace) for trace in traces]
        columns = names, titles(traces), colours(names), traces, found, parted or [()] * len(traces)
        return [cls(*row) for row in zip(*columns, strict=True)]

    @classmethod
    def alone(cls, trace: Trace) -> RunView:
        return cls.several([trace])[0]

    @cached_property
    def stretches(self) -> list[tables.MarkedText]:
        return tables.stretches(self.trace, self.findings, self.parted)

    @property
    def excerpt(self) -> list[tables.MarkedText]:
        return tables.shortened(tables.stretches(self.trace, self.findings))

    @cached_property
    def timeline(self) -> Timeline | None:
        laid_out = has_timeline(self.trace, self.findings)
        return Timeline.of(self.trace, self.findings) if laid_out else None

    @property
    def state(self) -> str:
        return self.findings.state

    @property
    def windows(self) -> list[int]:
        """The windows most worth showing: those with the gravest findings, or else the first."""
        flagged = dict.fromkeys(f.window for f in self.findings if f.window is not None)
        return (
            sorted(list(flagged)[:_MOST_WINDOWS])
            or list(range(len(self.trace.windows)))[:_MOST_WINDOWS]
        )

    @property
    def focuses(self) -> list[Focus]:
        """In those windows, the first attempt and the kept one."""
        pairs = ((Focus.on(self.trace, w, 0), Focus.on(self.trace, w)) for w in self.windows)
        return list(dict.fromkeys(focus for pair in pairs for focus in pair if focus.chosen))

    @cached_property
    def attempts(self) -> list[Focus]:
        windows = enumerate(self.trace.windows)
        return [
            Focus.on(self.trace, w, a) for w, window in windows for a in range(len(window.attempts))
        ]


def headline(runs: Sequence[RunView]) -> str:
    names = [f"{run.name} ({run.title})" if run.name else run.title for run in runs]
    return "; ".join(f"{name} {run.state}" for name, run in zip(names, runs, strict=True)) + "."


@dataclass(frozen=True)
class PairView:
    """A comparison, in the names that its runs go by."""

    comparison: Comparison
    names: Sequence[str] = ("A", "B")

    @cached_property
    def runs(self) -> list[RunView]:
        c = self.comparison
        parted = [p.a for p in c.partings], [p.b for p in c.partings]
        return RunView.several((c.a, c.b), self.names, c.inspections, parted)

    @property
    def sentences(self) -> list[str]:
        """What follows the headline."""
        return [renamed(sentence, self.names) for sentence in self.comparison.verdict[1:]]

    @property
    def differences(self) -> list[tuple[str, str]]:
        return [(d.kind, renamed(d.message, self.names)) for d in self.comparison.differences]


def overlaid(runs: Sequence[RunView]) -> tuple[Focus, Focus] | None:
    """The kept attempts to lay over each other: the gravest window, if both runs decoded it."""
    if len(runs) != 2 or not all(run.trace.windows for run in runs):
        return None
    lead = 0 if runs[0].findings or not runs[1].findings else 1
    flagged = [f.window for f in runs[lead].findings if f.window is not None]
    ours = Focus.on(runs[lead].trace, flagged[0] if flagged else 0)
    if (index := counterpart(ours.window, runs[1 - lead].trace)) is None:
        return None
    theirs = Focus.on(runs[1 - lead].trace, index)
    if not (ours.chosen and theirs.chosen):
        return None
    return (theirs, ours) if lead else (ours, theirs)


def difference_in(focus: Focus, side: int, pair: tuple[Focus, Focus] | None) -> int | None:
    """Where an attempt first differs from the other side, if it is of the overlaid window."""
    if pair and focus.window_index == pair[side].window_index:
        return first_difference(focus, pair[1 - side])
    return None


@dataclass(frozen=True)
class Picture:
    png: str  # in base64
    headings: Sequence[str]

    @classmethod
    def of(cls, figure: Figure) -> Picture:
        from workbench.views.plots import figures

        return cls(figures.png(figure), figures.headings(figure))


def overview_picture(
    focus: Focus, colour: str, difference: int | None, findings: Sequence[Finding]
) -> Picture:
    from matplotlib.figure import Figure

    from workbench.views.plots import figures, panels

    look = panels.PanelStyle(panels.SIDES[colour or "A"], difference, faults_in(focus, findings))
    return Picture.of(figures.draw_overview(Figure(), focus, look))


def overlay_picture(
    pair: tuple[Focus, Focus], difference: int | None, names: Sequence[str]
) -> Picture:
    from matplotlib.figure import Figure

    from workbench.views.plots import figures

    return Picture.of(figures.draw_overlay(Figure(), *pair, difference, names))
