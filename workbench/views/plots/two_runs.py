"""Two runs in one figure: where they part, what lost there, and how a loop feeds itself."""

from __future__ import annotations

import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator, ScalarFormatter

from workbench.analysis.symptoms import SYMPTOMS
from workbench.analysis.symptoms.loop import Loop
from workbench.backends import BACKENDS
from workbench.traces import Trace
from workbench.views import tables
from workbench.views.focus import AXIS_LABELS, Fault, Focus
from workbench.views.fonts import drawable, literal
from workbench.views.pair import StepAlignment, StepPair, at_steps
from workbench.views.plots import panels, tokens
from workbench.views.plots.panels import AMBER, FAINT, GREY, INK, SIDES
from workbench.views.runs import colours, titles

_WIDTH, _LEFT, _RIGHT = 11, 0.85, 0.2  # inches
_ACROSS = 72 * (_WIDTH - _LEFT - _RIGHT)  # points
_SPELLED_SHARE = 0.68  # of the width, for the tokens around the deciding fork
_TOKEN_SIZE, _SMALL = 10, 8  # points
_LEAD_IN = 0.5  # of that room may go to the tokens before the fork
_RIVALS = 3  # of each side
_MOST_ROUNDS = 20  # repeats of a loop; it takes hold in the first few
_DASHES = ("-", (0, (4, 1.5)))


@dataclass(frozen=True)
class PairPlot:
    """Two aligned attempts, and how they are named and marked."""

    aligned: StepAlignment
    names: Sequence[str] = ("A", "B")
    faults: tuple[Sequence[Fault], Sequence[Fault]] = ((), ())
    steps: range | None = None  # of the first side; None for all

    @property
    def sides(self) -> tuple[Focus, Focus]:
        return self.aligned.sides

    @cached_property
    def colours(self) -> list[str]:
        return [SIDES[colour] for colour in colours(self.names)]

    @cached_property
    def columns(self) -> range:
        return self.aligned.columns_of(self.steps)

    @property
    def has_text(self) -> bool:
        """A redacted run has none."""
        return any(piece for focus in self.sides for piece in focus.pieces)

    def shown(self, side: int) -> range:
        return self.aligned.steps_in(side, self.columns)

    def legend(self, side: int, signal: str) -> str:
        title, focus = titles([focus.trace for focus in self.sides])[side], self.sides[side]
        return f"{self.names[side]}: {title}{focus.place} [{focus.evidence(signal)}]"

    def at(self, fork: StepPair) -> str:
        return at_steps(fork, self.names)

    @property
    def parting(self) -> str:
        """Where the two part, as a sentence."""
        (a, b), (name_a, name_b), fork = self.sides, self.names, self.aligned.deciding
        if fork is None:
            if self.has_text and a.chosen == b.chosen:
                return "They choose the same tokens."
            if self.aligned.same_text:
                return "They write the same text."
            return "They agree until one of them stops."
        opening = "They part"
        if fork != self.aligned.forks[0]:
            opening = f"After smaller differences, they part{'' if a.loops or b.loops else ' most'}"
        if not self.has_text:
            return f"{opening} at {self.at(fork)}."
        return (
            f"{opening} at {self.at(fork)}: {name_a} chooses “{tokens.word(a, fork[0])}”, "
            f"and {name_b} “{tokens.word(b, fork[1])}”."
        )


def overlay(ax: Axes, plot: PairPlot, signal: str) -> list[Any]:
    """One signal of both sides, with a column for each pair of aligned steps."""
    edges = np.arange(plot.aligned.width + 1) - 0.5
    artists = _lines(ax, plot, edges, signal)
    _step_axes(ax, plot, edges)
    panels.heading(ax, plot.parting, "")
    if artists:
        panels.legend(ax, columns=1)
    return artists


def draw_pair(figure: Figure, plot: PairPlot) -> Figure:
    """The aligned texts over logits, entropy and repetition, and below them the rivals."""
    signals = [s for s in _HEADINGS if any(s in focus.signals for focus in plot.sides)]
    forks = _featured_forks(plot) if plot.has_text and "lead" in signals else []
    looping = next((side for side in (0, 1) if len(plot.sides[side].rounds) > 2), None)
    closeups = len(forks) if looping is None else len(forks) + 1
    # Each row's height, and the room above it, in inches.
    rows = [(1.15, 0.25)] if plot.has_text else []
    rows += [(1.35 if signal == "lead" else 0.72, 0.33) for signal in signals]
    rows += [(1.35, 1.05)] if closeups else []
    axes = _stacked(figure, rows)

    spelled, edges = _laid_out(plot)
    if plot.has_text:
        _texts(axes.pop(0), plot, edges, spelled)
    for ax, signal in zip(axes, signals, strict=False):
        _lines(ax, plot, edges, signal, spelled)
        for column in {spelled.start, spelled.stop} - {plot.columns.start, plot.columns.stop}:
            ax.axvline(edges[column], color=GREY, lw=0.6)  # where the scale of the steps changes
        ax.set_xticks([])
        panels.heading(ax, _HEADINGS[signal](plot), "")
    if forks:
        _name_rivals(axes[0], plot, edges, forks)
    _step_axes(axes[len(signals) - 1], plot, edges)
    if closeups:
        charts = _side_by_side(figure, axes[-1], closeups)
        for ax, fork in zip(charts, forks, strict=False):
            _rivals(ax, plot, fork)
        if looping is not None:
            _rounds(charts[-1], plot, looping)
    _title(figure, plot)
    return figure


def _stacked(figure: Figure, rows: Sequence[tuple[float, float]]) -> list[Axes]:
    """The margins are fixed, since the tokens are fitted to the width before it is drawn."""
    head, foot = 1.15, 0.5
    total = head + sum(height + above for height, above in rows) + foot
    figure.set_layout_engine("none")
    figure.set_size_inches(_WIDTH, total)
    axes, bottom = [], total - head
    for height, above in rows:
        bottom -= above + height
        box = (_LEFT / _WIDTH, bottom / total, _ACROSS / 72 / _WIDTH, height / total)
        axes.append(figure.add_axes(box))
    return axes


def _side_by_side(figure: Figure, row: Axes, count: int) -> list[Axes]:
    box, gap = row.get_position(), 0.085
    row.remove()
    width = (box.width - gap * (max(count, 2) - 1)) / max(count, 2)
    lefts = (box.x0 + n * (width + gap) for n in range(count))
    return [figure.add_axes((left, box.y0, width, box.height)) for left in lefts]


def _title(figure: Figure, plot: PairPlot) -> None:
    states = []
    for name, focus, faults in zip(plot.names, plot.sides, plot.faults, strict=True):
        outcome, retry = panels.outcome(focus, faults), focus.attempt_index > 0
        states.append(f"{name} ({_engine(focus.trace)}) {outcome}{', on a retry' if retry else ''}")
    text = f"{textwrap.shorten('; '.join(states), 125, placeholder=' …')}.\n{plot.parting}"
    height = figure.get_figheight()
    figure.suptitle(
        drawable(text), x=0.01, y=1 - 0.1 / height, ha="left", fontsize=12, linespacing=1.35
    ).set(**literal())
    keys: list[Any] = [
        Line2D([], [], color=plot.colours[side], ls=_DASHES[side], lw=2) for side in (0, 1)
    ]
    labels = [textwrap.shorten(plot.legend(s, "logprob"), 100, placeholder=" …") for s in (0, 1)]
    keys.append(Line2D([], [], color=INK, ls=":", lw=1))
    labels.append("they part")
    if marked := _marked(plot):
        keys.append(Patch(color=AMBER, alpha=0.3, lw=0))
        labels.append(textwrap.shorten(", ".join(marked), 50, placeholder=" …"))
    place: dict[str, Any] = {"loc": "upper left", "bbox_to_anchor": (0.003, 1 - 0.58 / height)}
    drawn = figure.legend(keys, labels, ncols=2, fontsize=9, frameon=False, **place)
    for label in drawn.get_texts():
        label.set(text=drawable(label.get_text()), **literal())


def _engine(trace: Trace) -> str:
    """By the name that people know it by. An emulation is not the engine, and says so."""
    engine, name = BACKENDS.get(trace.backend or ""), trace.title
    if engine and trace.profile and trace.profile in engine.profiles:
        name = engine.runtime(trace.profile)
    return f"{name}, emulated" if trace.emulated else name


def _marked(plot: PairPlot) -> list[str]:
    """What the amber stands for in this figure."""
    kinds = [Loop.kind for focus in plot.sides if focus.loops]
    kinds += [f.kind for faults in plot.faults for f in faults if f.steps or f.missing]
    return [SYMPTOMS[kind].noun if kind in SYMPTOMS else kind for kind in dict.fromkeys(kinds)]


def _laid_out(plot: PairPlot) -> tuple[range, np.ndarray]:
    """The columns whose tokens are spelled out, and the edges of all columns, in points.

    Those around the deciding fork get the width of their tokens. The rest share what is left.
    """
    aligned, columns = plot.aligned, plot.columns
    widths = np.zeros(aligned.width)
    for side, focus in enumerate(plot.sides):
        for step in plot.shown(side):
            column, (text, size) = aligned.columns[side][step], _token(focus, step)
            widths[column] = max(widths[column], tokens.width(text, size) + 9)
    spelled = columns
    if not plot.has_text:
        widths[columns.start : columns.stop] = 1
    elif widths.sum() > _ACROSS:
        fork = aligned.deciding
        centre = aligned.column_of(fork) if fork else columns.start
        spelled = _fitting(widths, columns, centre if centre in columns else columns.start)
        before, after = range(columns.start, spelled.start), range(spelled.stop, columns.stop)
        # By the root of their lengths, so that a short stretch still has room for its text.
        shares = np.sqrt([len(before), len(after)])
        rooms = (_ACROSS - widths[spelled].sum()) * shares / shares.sum()
        for part, room in zip((before, after), rooms, strict=True):
            widths[part.start : part.stop] = room / max(1, len(part))
    edges = np.concatenate([[0], np.cumsum(widths)])
    return spelled, edges * _ACROSS / edges[-1]


def _fitting(widths: np.ndarray, columns: range, centre: int) -> range:
    room = _SPELLED_SHARE * _ACROSS
    start, stop = centre, centre + 1
    while start > columns.start and widths[start - 1 : centre].sum() <= _LEAD_IN * room:
        start -= 1
    while stop < columns.stop and widths[start : stop + 1].sum() <= room:
        stop += 1
    while start > columns.start and widths[start - 1 : stop].sum() <= room:
        start -= 1
    # A stretch of a few tokens would get more room, squeezed, than it needs spelled out.
    if widths[columns.start : start].sum() <= 0.2 * _ACROSS:
        start = columns.start
    if widths[stop : columns.stop].sum() <= 0.1 * _ACROSS:
        stop = columns.stop
    return range(start, stop)


def _token(focus: Focus, step: int) -> tuple[str, float]:
    special = focus.chosen[step] >= focus.spelling.layout.eot
    return drawable(tokens.word(focus, step)), _SMALL - 1 if special else _TOKEN_SIZE


def _faulty_steps(plot: PairPlot, side: int) -> list[range]:
    loops = [range(loop.onset, loop.end) for loop in plot.sides[side].loops]
    return loops + [fault.steps for fault in plot.faults[side] if fault.steps]


def _shade(ax: Axes, plot: PairPlot, edges: np.ndarray, side: int, **style: float) -> None:
    columns = plot.aligned.columns[side]
    for steps in _faulty_steps(plot, side):
        span = edges[columns[steps.start]], edges[columns[steps.stop - 1] + 1]
        ax.axvspan(*span, color=AMBER, lw=0, **style)


def _gaps(plot: PairPlot, side: int) -> list[int]:
    """The columns before which a side has lost speech."""
    columns = plot.aligned.columns[side]
    steps = [fault.missing[0] for fault in plot.faults[side] if fault.missing]
    return [int(columns[step]) for step in steps if step < len(columns)]


def _mark_forks(ax: Axes, plot: PairPlot, edges: np.ndarray) -> None:
    for fork in _featured_forks(plot):
        middle = _middles(edges)[plot.aligned.column_of(fork)]
        ax.axvline(middle, color=INK, lw=1.4 if fork == plot.aligned.deciding else 0.8, ls=":")


def _featured_forks(plot: PairPlot) -> list[StepPair]:
    """The first fork that is in view and the deciding one, or else the first two."""
    forks = [f for f in plot.aligned.forks if plot.aligned.column_of(f) in plot.columns]
    if plot.aligned.deciding in forks:
        return [fork for fork in forks if fork in (forks[0], plot.aligned.deciding)]
    return forks[:2]


def _middles(edges: np.ndarray) -> np.ndarray:
    return (edges[:-1] + edges[1:]) / 2


def _texts(ax: Axes, plot: PairPlot, edges: np.ndarray, spelled: range) -> None:
    """A row a side. A token that the other side lacks there is in its side's colour."""
    aligned, middles = plot.aligned, _middles(edges)
    written = [
        {aligned.columns[side][s]: _token(focus, s) for s in aligned.steps_in(side, spelled)}
        for side, focus in enumerate(plot.sides)
    ]
    squeezed = range(plot.columns.start, spelled.start), range(spelled.stop, plot.columns.stop)
    for side, (focus, colour) in enumerate(zip(plot.sides, plot.colours, strict=True)):
        level = 0.75 - 0.5 * side
        ax.axhspan(level - 0.235, level + 0.235, color="#ebebeb", lw=0)
        _shade(ax, plot, edges, side, ymin=level - 0.235, ymax=level + 0.235, alpha=0.25)
        lost = edges[[column for column in _gaps(plot, side) if column in spelled]]
        ax.vlines(lost, level - 0.235, level + 0.235, color=AMBER, lw=4, zorder=3)
        for column, (text, size) in written[side].items():
            differs = written[1 - side].get(column) != (text, size)
            style = {"color": colour if differs else INK, "fontsize": size, **literal()}
            ax.text(middles[column], level, text, ha="center", va="center", **style)
        for part, leads in zip(squeezed, (True, False), strict=True):
            if steps := aligned.steps_in(side, part):
                room = edges[part.stop] - edges[part.start] - 8
                lines = tokens.wrapped(tokens.folded(focus, steps), room, _SMALL, 4, end=leads)
                style = {"color": FAINT, "fontsize": _SMALL, "linespacing": 1.05, **literal()}
                ax.text(edges[part.start] + 4, level, "\n".join(lines), va="center", **style)
    ax.vlines(edges[spelled.start : spelled.stop + 1], 0, 1, color="white", lw=1.2)
    for fork in (fork for fork in _featured_forks(plot) if aligned.column_of(fork) in spelled):
        left, right = edges[aligned.column_of(fork) :][:2]
        weight = 1.5 if fork == aligned.deciding else 0.8
        ax.fill_betweenx([0.01, 0.99], left, right, fc="none", ec=INK, ls=":", lw=weight, zorder=3)
    ax.set(xlim=(0, _ACROSS), ylim=(0, 1), xticks=[])
    ax.set_yticks([0.75, 0.25], [textwrap.fill(name, 8) for name in plot.names], weight="bold")
    for label, colour in zip(ax.get_yticklabels(), plot.colours, strict=True):
        label.set_color(colour)
    ax.tick_params(left=False)
    ax.spines[:].set_visible(False)
    remark = "in small type, the steps are drawn closer together" if any(squeezed) else ""
    panels.heading(ax, "The texts, token by token", remark)


def _lines(
    ax: Axes, plot: PairPlot, edges: np.ndarray, signal: str, dotted: range = range(0)
) -> list[Any]:
    artists = []
    for side, focus in enumerate(plot.sides):
        _shade(ax, plot, edges, side, alpha=0.1)
        for column in _gaps(plot, side):
            ax.axvline(edges[column], color=AMBER, lw=4, alpha=0.4)
        if signal in focus.signals:
            steps = plot.shown(side)
            columns = plot.aligned.columns[side][steps]
            style = {"ls": _DASHES[side], "color": plot.colours[side], "lw": 1.3}
            artists += panels.line(
                ax,
                _middles(edges)[columns],
                focus.signals[signal][steps],
                dots=np.isin(columns, dotted),
                label=plot.legend(side, signal),
                **style,
            )
    _mark_forks(ax, plot, edges)
    if signal == "lead":
        ax.axhline(0, color=FAINT, lw=0.6)
    if signal == "repeat_count":
        ax.set_ylim(0, max(4, ax.get_ylim()[1]))
        ax.yaxis.set_major_locator(MaxNLocator(3, integer=True))
    if signal == "eot_rank":
        ax.set_yscale("log")
        ax.yaxis.set_major_formatter(ScalarFormatter())
    ax.set_xlim(edges[plot.columns.start], edges[plot.columns.stop])
    ax.set_ylabel(AXIS_LABELS[signal], fontsize=9)
    ax.spines[["top", "right"]].set_visible(False)
    ax.tick_params(labelsize=8)
    return artists


def _step_axes(ax: Axes, plot: PairPlot, edges: np.ndarray) -> None:
    """Each side's own step numbers, in a row of its colour."""
    least = (edges[plot.columns.stop] - edges[plot.columns.start]) / 36  # room for three digits
    for side, axes in enumerate((ax, ax.secondary_xaxis("bottom"))):
        places = _middles(edges)[plot.aligned.columns[side]]
        ticks: list[int] = []
        forks = [fork[side] for fork in _featured_forks(plot)]
        steps = plot.shown(side)
        for step in [*forks, *(s for s in steps if s % 10 == 0), *steps]:
            roomy = places[step] - edges[plot.aligned.columns[side][step]] >= least / 3
            wanted = roomy or step % 10 == 0 or step in forks
            if wanted and all(abs(places[step] - places[other]) >= least for other in ticks):
                ticks.append(step)
        ticks.sort()
        axes.set_xticks(places[ticks], list(map(str, ticks)), color=plot.colours[side], size=8)
        axes.tick_params(axis="x", length=0 if side else 3, pad=16 if side else 2)
        ax.annotate(
            f"step of {plot.names[side]}" if len(plot.names[side]) == 1 else plot.names[side],
            (0, 0),
            (-5, -6 - 11 * side),
            xycoords="axes fraction",
            textcoords="offset points",
            ha="right",
            va="top",
            fontsize=8,
            color=plot.colours[side],
        )


def _name_rivals(ax: Axes, plot: PairPlot, edges: np.ndarray, forks: Sequence[StepPair]) -> None:
    """Above the leads at the last of the forks, which token came second on each side."""
    fork = plot.aligned.deciding if plot.aligned.deciding in forks else forks[0]
    assert fork is not None
    middle = _middles(edges)[plot.aligned.column_of(fork)]
    low, high = ax.get_ylim()
    ax.set_ylim(low, high + 0.35 * (high - low))
    align, offset = ("right", -5) if middle > 0.35 * _ACROSS else ("left", 5)
    for side, (focus, step) in enumerate(zip(plot.sides, fork, strict=True)):
        if said := tokens.contest(focus, step):
            ax.annotate(
                drawable(f"{plot.names[side]}: {said}"),
                (middle, 1),
                (offset, -2 - 12 * side),
                xycoords=ax.get_xaxis_transform(),
                textcoords="offset points",
                bbox={"facecolor": "white", "edgecolor": "none", "alpha": 0.8, "pad": 1},
                **{"ha": align, "va": "top", "size": 9, "color": plot.colours[side], **literal()},
            )


def _rivals(ax: Axes, plot: PairPlot, fork: StepPair) -> None:
    """The likeliest tokens of both sides at a fork, with each side's probability for each."""
    lists = [tables.candidate_list(f, step) for f, step in zip(plot.sides, fork, strict=True)]
    by_label = [{str(row.label): row for row in reversed(rows)} for rows in lists]
    wanted = [row for rows in lists for n, row in enumerate(rows) if n < _RIVALS or row.chosen]
    wanted.sort(key=lambda row: (not row.chosen, -row.probability))
    labels = list(dict.fromkeys(str(row.label) for row in wanted))[: _RIVALS + 1]
    for side, (rows, colour) in enumerate(zip(by_label, plot.colours, strict=True)):
        for place, label in enumerate(labels if rows else ()):
            level, row = place + 0.42 * (side - 0.5), rows.get(label)
            if row is None:  # only the top few are recorded, so its probability is not known
                end, said = 0.0, f"not in the top {len(rows)}"
            else:
                end, said = row.probability, tokens.probability(row.probability)
                said += ", chosen" if row.chosen else ""
                ax.barh(level, end, 0.38, color=colour, alpha=1 if row.chosen else 0.45)
            said = drawable(f" {plot.names[side]}: {said}")
            ax.text(end, level, said, va="center", fontsize=8, color=colour, **literal())
    texts = {str(row.label): row.label.text for row in wanted}
    shown = [tokens.plain(texts[label]) for label in labels]
    if len(set(shown)) < len(shown):  # two differ only by their space
        shown = [texts[label] for label in labels]
    shown = [drawable(text[:11]) for text in shown]
    ax.set_yticks(range(len(labels)), shown, fontsize=9, **literal())
    highest = max((row.probability for row in wanted), default=1)
    ax.set(ylim=(len(labels) - 0.5, -0.5), xlim=(0, 1.85 * highest), xticks=[])
    ax.set_xlabel("probability after the rules", fontsize=8)
    ax.spines[["top", "right", "bottom"]].set_visible(False)
    which = "where they part" if fork == plot.aligned.deciding else "at a smaller difference"
    panels.heading(ax, f"The rivals {which}:\n{plot.at(fork)}", "")


def _rounds(ax: Axes, plot: PairPlot, side: int) -> None:
    every, name = plot.sides[side].rounds, plot.names[side]
    rounds = every[:_MOST_ROUNDS]
    ax.bar(range(1, len(rounds) + 1), rounds, color=plot.colours[side])
    ax.set(ylim=(0, 1), xlim=(0.3, len(rounds) + 0.7), yticks=[0, 0.5, 1])
    ax.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    which = "repeat" if rounds == every else f"the first {len(rounds)} repeats"
    ax.set_xlabel(which, fontsize=8)
    ax.set_ylabel("probability", fontsize=8)
    ax.tick_params(labelsize=8)
    ax.spines[["top", "right"]].set_visible(False)
    first, last = (tokens.probability(p) for p in (rounds[0], rounds[-1]))
    trend = f"{name}'s loop feeds itself" if rounds[-1] > rounds[0] else f"{name}'s loop fades"
    panels.heading(ax, f"{trend}: a repeat's\nprobability goes from {first} to {last}", "")


def _about_leads(plot: PairPlot) -> str:
    return "Logits: how far the chosen token leads its best rival. Near 0 is a toss-up"


def _about_entropy(plot: PairPlot) -> str:
    for name, focus in zip(plot.names, plot.sides, strict=True):
        if change := panels.entropy_change(focus):
            return f"Entropy: {name} {change}"
    return "Entropy: how unsure the model is, over the whole vocabulary"


def _about_repeats(plot: PairPlot) -> str:
    said = [
        f"in {name}, {panels.repeats(focus)}"
        for name, focus in zip(plot.names, plot.sides, strict=True)
        if focus.loops
    ]
    return f"Repetition: {'; '.join(said) or 'neither repeats more than people do'}"


_HEADINGS = {"lead": _about_leads, "entropy": _about_entropy, "repeat_count": _about_repeats}
