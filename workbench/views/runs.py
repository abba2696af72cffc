"""One run, or a pair of them, as every page, widget and summary names, colours and presents it."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

from markupsafe import Markup

from workbench.analysis.comparison import Comparison, Side
from workbench.analysis.evidence import word_table
from workbench.analysis.findings import characters_of
from workbench.analysis.inspection import Inspection, inspected
from workbench.analysis.symptoms import Finding, folded
from workbench.sentences import renamed
from workbench.settings import spell
from workbench.text.quoting import opening
from workbench.traces import Trace
from workbench.views import tables
from workbench.views.focus import Focus, faults_in, is_of_times, span_of
from workbench.views.pair import StepAlignment, counterpart
from workbench.views.timeline import Timeline, has_timeline

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_WINDOWS = 3  # of a long recording, shown step by step
_MOST_TRAITS = 3  # that tell runs of one title apart
_LONGEST_VALUE = 24  # characters


def _traits(trace: Trace) -> dict[str, str]:
    options = {
        name: f"{name}={opening(spell(value), _LONGEST_VALUE)}"
        for name, value in trace.options.items()
    }
    return {
        "branch": " and ".join(each.description for each in trace.overrides),
        "model": trace.model.name if trace.model else "",
        "audio": f"on {trace.audio.name}" if trace.audio else "",
        **options,
        "emulated": "emulated" if trace.emulated else "",
    }


def titles(traces: Sequence[Trace]) -> list[str]:
    """Each run's title and, where runs share one, what tells them apart."""
    traits, found = [_traits(trace) for trace in traces], []
    for trace, own in zip(traces, traits, strict=True):
        alike = [t for t, other in zip(traits, traces, strict=True) if other.title == trace.title]
        keys = dict.fromkeys(key for each in alike for key in each)
        apart = [key for key in keys if len({each.get(key) for each in alike}) > 1]
        words = [word for key in apart if (word := own.get(key, _unset(trace, key)))]
        if len(words) > _MOST_TRAITS:
            words = [*words[:_MOST_TRAITS], "…"]
        found.append(", ".join([trace.title, *words]))
    return found


def _unset(trace: Trace, option: str) -> str:
    known = trace.settings.to_dict() if trace.settings else {}
    value = known.get(option)
    return f"{option}={spell(value)}" if isinstance(value, int | float) else f"default {option}"


def colours(names: Sequence[str]) -> list[str]:
    """The class of each run in style.css: A and B, C for a branch, and D for an earlier run."""

    def colour(place: int, name: str) -> str:
        if name in ("A", "B", ""):
            return name
        if name.startswith("branch"):
            return "C"
        return "D" if {"A", "B"} & set(name.replace(",", " ").split()) else "ABCD"[place % 4]

    return [colour(place, name) for place, name in enumerate(names)]


@dataclass(frozen=True)
class RunView:
    name: str  # such as "A" or "A before"; none for a run by itself
    title: str
    colour: str
    trace: Trace
    findings: Inspection
    parted: Sequence[Side] = ()  # where its text differs from the other side's
    sound: Callable[[float, float], Markup] | None = None  # gives what plays these seconds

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
        """Cues show a fault of their times on those, and not on their words."""
        of_words = [f for f in self.findings if not (self.has_cues and is_of_times(f))]
        return tables.stretches(self.trace, of_words, self.parted)

    @property
    def cues(self) -> list[tables.CueRow]:
        return tables.cue_rows(self.trace, self.findings, self.stretches)

    @property
    def has_doubts(self) -> bool:
        return tables.doubts(self.trace) is not None

    @property
    def excerpt(self) -> list[tables.MarkedText]:
        return tables.shortened(tables.stretches(self.trace, self.findings))

    @cached_property
    def listed(self) -> list[Finding]:
        """The findings for a list, in which a run of like ones is one line."""
        return folded(self.findings, self.trace)

    @property
    def has_cues(self) -> bool:
        """Whether it is a transcript in timed pieces, as subtitles are."""
        timed = any(segment.start is not None for segment in self.trace.segments)
        return timed and not self.trace.windows

    def span_to_hear(self, finding: Finding) -> tuple[float, float] | None:
        """The seconds to play for a finding. One that has no place is about the whole recording."""
        if finding.seconds is not None:
            return span_of(finding) or (finding.seconds, finding.seconds)
        table, (start, end) = word_table(self.trace), characters_of(finding) or (0, 0)
        if table and (words := table.written_rows(start, end)):
            return words[0].seconds, words[-1].until
        return (0.0, self.trace.audio.seconds) if self.trace.audio else None

    def player(self, finding: Finding) -> Markup:
        span = self.span_to_hear(finding)
        return self.sound(*span) if self.sound and span else Markup()

    def player_of(self, stretch: Mapping[str, Any]) -> Markup:
        """For a stretch that is wrong against the reference."""
        start, end = stretch["seconds"], stretch["until"]
        return self.sound(start, end or start) if self.sound and start is not None else Markup()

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

    @cached_property
    def aligned(self) -> StepAlignment | None:
        """The kept attempts to show side by side, of a window that both runs decoded.

        It is the one with the gravest finding, or else the first in which the texts part.
        """
        c, found = self.comparison, []
        for side, run in enumerate(self.runs):
            found += [(f.harms_text, side, f.window) for f in run.findings if f.window is not None]
        wanted = [(side, window) for harmful, side, window in found if harmful]
        wanted += [(0, parting.a.place.window) for parting in c.partings if parting.a.place]
        wanted += [(side, window) for _, side, window in found] + [(0, 0)]
        for side, window in dict.fromkeys(wanted) if c.a.windows and c.b.windows else ():
            own, other = (c.b, c.a) if side else (c.a, c.b)
            if (twin := counterpart(own.windows[window], other)) is not None:
                ours, theirs = Focus.on(own, window), Focus.on(other, twin)
                if ours.chosen and theirs.chosen:
                    return StepAlignment.of(*((theirs, ours) if side else (ours, theirs)))
        return None

    def fork_in(self, focus: Focus, side: int) -> int | None:
        """The deciding step of an attempt, if it is one of the two that are aligned."""
        aligned = self.aligned
        if aligned and aligned.deciding and aligned.sides[side] == focus:
            return aligned.deciding[side]
        return None

    @property
    def picture(self) -> Picture | None:
        return pair_picture(self.aligned, self.runs) if self.aligned else None


@dataclass(frozen=True)
class Picture:
    png: str  # in base64
    headings: Sequence[str]

    @classmethod
    def of(cls, figure: Figure) -> Picture:
        from workbench.views.plots import figures

        return cls(figures.png(figure), figures.headings(figure))


def overview_picture(
    focus: Focus, colour: str, fork: int | None, findings: Sequence[Finding]
) -> Picture:
    from matplotlib.figure import Figure

    from workbench.views.plots import figures, panels

    look = panels.PanelStyle(panels.SIDES[colour or "A"], fork, faults_in(focus, findings))
    return Picture.of(figures.draw_overview(Figure(), focus, look))


def pair_picture(aligned: StepAlignment, runs: Sequence[RunView]) -> Picture:
    from matplotlib.figure import Figure

    from workbench.views.plots.two_runs import PairPlot, draw_pair

    ours, theirs = (faults_in(f, run.findings) for f, run in zip(aligned.sides, runs, strict=True))
    plot = PairPlot(aligned, [run.name for run in runs], (ours, theirs))
    return Picture.of(draw_pair(Figure(), plot))
