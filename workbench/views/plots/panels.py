"""Draws one panel onto given axes. `plots` is the public face of these."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from workbench.analysis.positions import is_whole
from workbench.analysis.symptoms import SYMPTOMS, Mark
from workbench.analysis.symptoms.loop import Loop
from workbench.audio import RATE
from workbench.backends import BACKENDS
from workbench.mel import FRAMES_PER_SECOND, HOP
from workbench.text.quoting import quoted
from workbench.traces import Trace
from workbench.views.focus import AXIS_LABELS, Fault, Focus
from workbench.views.fonts import drawable, literal
from workbench.views.plots import tokens

# A colour means one thing in every plot and page; style.css has the same. They are Okabe and Ito's,
# which colour-blind readers can tell apart.
SIDES = {"A": "#D55E00", "B": "#0072B2", "C": "#009E73", "D": "#6f6f6f"}  # which run
AMBER = "#E69F00"  # a finding
PINK = "#CC79A7"  # doubt
GREY, FAINT, INK = "#9a9a9a", "#555555", "#222222"
_MOST_CONTESTS = 3  # steps whose rivals are named


@dataclass(frozen=True)
class PanelStyle:
    colour: str = SIDES["A"]
    fork: int | None = None  # the step at which it parts from another run
    faults: Sequence[Fault] = ()
    steps: range | None = None  # those to show; None for all
    seconds: tuple[float, float] | None = None  # the same, as times of the recording

    def shown(self, focus: Focus) -> range:
        return range(len(focus.chosen)) if self.steps is None else self.steps


def heading(ax: Axes, message: str, evidence: str) -> None:
    ax.set_title(drawable(message), loc="left", fontsize=10, fontweight="normal", **literal())
    ax.set_title(evidence, loc="right", fontsize=8, color=FAINT, fontstyle="italic")


def outcome(focus: Focus, faults: Sequence[Fault]) -> str:
    """What an attempt does, to follow its name."""
    kinds = [Loop.kind] if focus.loops else []
    kinds += [fault.kind for fault in faults if fault.kind in SYMPTOMS]
    symptoms = [SYMPTOMS[kind] for kind in dict.fromkeys(kinds)]
    states = [symptom.state for symptom in symptoms if symptom.mark is not Mark.CUT_OFF]
    endings = {
        "eot": "ends by itself",
        "cap": "runs into the token cap",
        "audio end": "stops at the end of the audio",
    }
    ending = endings.get(focus.attempt.stop, "stops for a reason that was not recorded")
    return f"{', '.join(states)} and {ending}" if states else ending


def entropy_change(focus: Focus) -> str | None:
    """How the entropy stands before a loop and within it."""
    if not (focus.loops and focus.loops[0].onset and "entropy" in focus.signals):
        return None
    loop, values = focus.loops[0], focus.signals["entropy"]
    before, within = values[: loop.onset].mean(), values[loop.onset : loop.end].mean()
    return f"averages {before:.2f} nats before the loop and {within:.2f} within it"


def repeats(focus: Focus) -> str:
    loop = focus.loops[0]
    return f"{quoted(loop.unit, 30)} repeats {loop.count} times from step {loop.onset}"


def _frame(ax: Axes, focus: Focus, look: PanelStyle, label: str) -> None:
    loops = [range(loop.onset, loop.end) for loop in focus.loops]
    for steps in (*loops, *(fault.steps for fault in look.faults if fault.steps)):
        ax.axvspan(steps.start - 0.5, steps.stop - 0.5, color=AMBER, alpha=0.13, lw=0)
    for step, _ in (fault.missing for fault in look.faults if fault.missing):
        ax.axvline(step - 0.5, color=AMBER, lw=2.5, alpha=0.6)
    if look.fork is not None:
        ax.axvline(look.fork, color=INK, lw=0.9, ls=":")
    shown = look.shown(focus)
    ax.set(xlim=(shown.start - 1, shown.stop), xlabel="step")
    ax.set_ylabel(label, fontsize=9)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.spines[["top", "right"]].set_visible(False)
    ax.tick_params(labelsize=8)


def legend(ax: Axes, place: str = "best", columns: int = 4) -> None:
    drawn = ax.legend(loc=place, fontsize=8, ncols=columns, framealpha=0.8, edgecolor="none")  # type: ignore[call-overload]
    for text in drawn.get_texts():
        text.set(text=drawable(text.get_text()), **literal())


def _finite(values: np.ndarray) -> np.ndarray:
    return np.where(np.isfinite(values), values, np.nan)


def line(
    ax: Axes, places: ArrayLike, values: np.ndarray, dots: ArrayLike = False, **style: Any
) -> list[Any]:
    """A line with gaps where a value is masked. A value between two gaps gets a dot."""
    known = np.pad(np.isfinite(values), 1)
    dotted = known[1:-1] & (np.asarray(dots) | (~known[:-2] & ~known[2:]))
    if dotted.any():
        style |= {"marker": "o", "ms": 3.2, "markevery": dotted}
    return ax.plot(places, _finite(values), **style)


def spectrogram(ax: Axes, focus: Focus, look: PanelStyle) -> list[Any]:
    from librosa.display import specshow

    window, artists = focus.window, []
    if window.mel is None:
        heading(ax, "No spectrogram was recorded", "")
        return []
    scale: dict[str, Any] = {
        "sr": RATE,
        "hop_length": HOP,
        "fmax": RATE / 2,
        "vmin": -1,
        "vmax": 1.5,
    }
    mel = window.mel.astype(np.float32)
    artists.append(
        specshow(mel, x_axis="s", y_axis="mel", cmap="magma", ax=ax, rasterized=True, **scale)
    )
    total = mel.shape[1] / FRAMES_PER_SECOND
    message = f"The encoder hears {window.seconds:.1f} s of audio"
    if total - window.seconds > 0.05:
        filler = "the mel value 0.0" if not mel[:, -1].any() else "silence"
        message += f" and {total - window.seconds:.1f} s of padding with {filler}"
        ax.axvline(window.seconds, color="white", lw=1, ls="--")
        if total - window.seconds > 2:
            middle, across = (window.seconds + total) / 2, ax.get_xaxis_transform()
            ax.text(
                middle, 0.5, "padding", color="white", ha="center", transform=across, clip_on=True
            )
    for kind, (start, end) in ((f.kind, f.seconds) for f in look.faults if f.seconds):
        ax.axvspan(start, end, facecolor="none", edgecolor=AMBER, lw=2)
        box = {"facecolor": AMBER, "edgecolor": "none", "pad": 1.5}
        where: dict[str, Any] = {"transform": ax.get_xaxis_transform(), "clip_on": True}
        ax.text(start, 0.97, kind, va="top", size=9, bbox=box, **where)
    ax.set_xlabel("seconds into the window")
    ax.tick_params(labelsize=8)
    evidence = _mel_evidence(focus.trace)
    if (attention := focus.signals.get("attention")) is not None:
        path, order = ax.twinx(), np.arange(len(attention))
        artists += path.plot(attention, order, color="white", lw=0.5, alpha=0.5)
        artists += path.plot(
            attention, order, "o", color="white", ms=3, mec=INK, mew=0.4, label="attention"
        )
        for loop in focus.loops[:1]:
            span = slice(loop.onset, loop.end)
            artists += path.plot(
                attention[span],
                order[span],
                "D",
                color=AMBER,
                ms=4,
                mec="white",
                mew=0.4,
                label="in the loop",
            )
        if look.fork is not None:
            path.axhline(look.fork, color="white", lw=0.9, ls=":")
        shown = look.shown(focus)
        path.set(ylabel="step", ylim=(shown.start - 1, shown.stop), xlim=(0, total))
        path.tick_params(labelsize=8)
        legend(path, "lower right")
        evidence += "" if focus.trace.emulated else f", attention {focus.evidence('attention')}"
    if look.seconds and is_whole(window):
        start, end = (moment - window.start for moment in look.seconds)
        ax.set_xlim(max(0, start), min(total, end))
    heading(ax, message, evidence)
    return artists


def logits(ax: Axes, focus: Focus, look: PanelStyle, raw: bool = False) -> list[Any]:
    """Raw logits drift by tens from step to step. Less their log-sum-exp, the gaps are the same."""
    steps, shown = focus.steps, np.array(look.shown(focus), int)
    after = steps.after
    level = np.zeros(len(shown)) if raw else after.log_norm[shown]
    is_chosen = after.ids[shown] == np.array(focus.chosen)[shown, None]
    others = np.where(is_chosen, np.nan, _finite(after.logits[shown] - level[:, None]))
    across = np.broadcast_to(shown[:, None], others.shape)
    artists = ax.plot(across.ravel(), others.ravel(), ".", color=GREY, ms=3, label="its rivals")
    picked = _finite((after.logprob + after.log_norm)[shown] - level)
    artists += ax.plot(shown, picked, "o-", color=look.colour, ms=3, lw=0.7, label="chosen token")
    if steps.before and steps.overruled_by is not None and (steps.overruled_by[shown] >= 0).any():
        where = shown[steps.overruled_by[shown] >= 0]
        winners = (steps.before.logits if raw else steps.before.logprobs)[where, 0]
        label = f"overruled by a rule ({steps.before.evidence})"
        artists += ax.plot(where, winners, "x", color=INK, label=label)
    _frame(ax, focus, look, "logit" if raw else "logit − log-sum-exp")
    closest = int(shown[np.argmin(after.margin[shown])])
    contests = _contests(focus, look, closest) if any(focus.pieces) else {}
    low, high = ax.get_ylim()  # with room for the contests below, and for the legend above
    ax.set_ylim(low - 0.13 * len(contests) * (high - low), high + 0.2 * (high - low))
    for row, (step, said) in enumerate(contests.items()):
        foot = low - 0.13 * (len(contests) - row - 0.35) * (high - low)
        ax.vlines(step, foot, picked[step - shown[0]], color=FAINT, lw=0.5, zorder=1)
        align = "left" if step - shown[0] < 0.6 * len(shown) else "right"
        box = {"facecolor": "white", "edgecolor": "none", "alpha": 0.8, "pad": 0.5}
        words = drawable(f" step {step}: {said} ")
        ax.text(step, foot, words, ha=align, size=8.5, bbox=box, **literal())
    if any(focus.pieces):
        tokens.write_above(ax, focus, look.shown(focus))
    legend(ax, "upper right")
    message = f"Logits: the two best tokens are closest at step {closest}"
    message += f", {tokens.logit_gap(after.margin[closest])} apart"
    if not np.isfinite(after.margin[closest]):
        message = "Logits: the rules leave only one token"
    heading(ax, message, str(after.evidence))
    return artists


def _contests(focus: Focus, look: PanelStyle, closest: int) -> dict[int, str]:
    """The steps that decide most, in order, each with its chosen token against its best rival."""
    wanted = [] if look.fork is None else [look.fork]
    wanted += [step for loop in focus.loops[:1] for step in (loop.onset, loop.onset + loop.period)]
    wanted += [fault.step for fault in look.faults if fault.step is not None]
    steps = [step for step in dict.fromkeys([*wanted, closest]) if step in look.shown(focus)]
    said = {step: tokens.contest(focus, step) for step in sorted(steps[:_MOST_CONTESTS])}
    return {step: words for step, words in said.items() if words}


def entropy(ax: Axes, focus: Focus, look: PanelStyle) -> list[Any]:
    values, shown = focus.steps.after.entropy, look.shown(focus)
    artists = line(ax, shown, values[shown], color=look.colour, lw=1.2)
    _frame(ax, focus, look, AXIS_LABELS["entropy"])
    ax.set_ylim(bottom=0)
    peak = shown[values[shown].argmax()]
    usual = f"averages {values[shown].mean():.2f} nats and peaks at step {peak}"
    heading(ax, f"Entropy {entropy_change(focus) or usual}", focus.evidence("entropy"))
    return artists


def _mel_evidence(trace: Trace) -> str:
    if trace.emulated:
        return "emulated"
    engine = BACKENDS.get(trace.backend or "")
    ran = trace.versions.keys() - {
        "python",
        "whisper-workbench",
        "torch",
    }  # a replay names no engine
    return "mel measured" if ran and engine and engine.shows_features else "mel replayed"


def end_of_text(ax: Axes, focus: Focus, look: PanelStyle) -> list[Any]:
    after, shown = focus.steps.after, np.array(look.shown(focus), int)
    artists = ax.plot(shown, after.logprobs[shown, 0], color=look.colour, lw=1.2, label="winner")
    style: dict[str, Any] = {"color": INK, "lw": 1, "ls": "--", "label": "end-of-text"}
    artists += line(ax, shown, after.eot_logprob[shown], **style)
    if len(masked := shown[np.isneginf(after.eot_logprob[shown])]):
        floor: dict[str, Any] = {"transform": ax.get_xaxis_transform(), "label": "masked by a rule"}
        artists += ax.plot(masked, np.full(len(masked), 0.04), "x", color=INK, ms=3, **floor)
    if focus.attempt.stop == "eot" and (last := len(focus.chosen) - 1) in shown:
        artists += ax.plot(last, after.eot_logprob[last], "*", color=INK, ms=9, label="chosen")
    _frame(ax, focus, look, "log-probability")
    low, high = ax.get_ylim()
    ax.set_ylim(low - 0.1 * (high - low), high + 0.35 * (high - low))  # room for the legend
    legend(ax, "upper left")
    behind = after.logprobs[:, 0] - after.eot_logprob
    message = f"End-of-text is chosen at step {len(behind) - 1}"
    if focus.attempt.stop != "eot":
        capped = focus.attempt.stop in ("cap", "audio end")
        message = f"End-of-text is {'never chosen' if capped else 'not among the recorded tokens'}"
        if np.isfinite(behind.min()):
            message += f": it comes closest at step {behind.argmin()}, {behind.min():.2f} behind"
    heading(ax, message, focus.evidence("eot_logprob"))
    return artists


def repetition(ax: Axes, focus: Focus, look: PanelStyle) -> list[Any]:
    shown = look.shown(focus)
    counts, ratio = focus.signals["repeat_count"][shown], focus.signals["compression_ratio"][shown]
    artists = ax.step(shown, counts, where="mid", color=look.colour, label="repeats")
    _frame(ax, focus, look, AXIS_LABELS["repeat_count"])
    ax.set_ylim(0, max(4, counts.max() * 1.1))
    ax.yaxis.set_major_locator(MaxNLocator(5, integer=True))
    right = ax.twinx()
    artists += right.plot(shown, ratio, color=FAINT, lw=1, label="compression ratio")
    gate = focus.trace.settings and focus.trace.settings.compression_ratio_threshold
    label = f"gate, {gate:g}" if gate else "usual gate, 2.4 (not in use)"
    artists.append(right.axhline(gate or 2.4, color=FAINT, lw=0.8, ls="--", label=label))
    right.set_ylabel(AXIS_LABELS["compression_ratio"], fontsize=9)
    right.set_ylim(0, max(gate or 2.4, ratio.max()) * 1.45)
    right.tick_params(labelsize=8)
    right.spines["top"].set_visible(False)
    right.legend(handles=artists, loc="upper left", fontsize=8, ncols=3, frameon=False)
    message = "Nothing repeats more than people do"
    if focus.loops:
        message = f"{repeats(focus)}, period {focus.loops[0].period}"
    heading(ax, message, focus.evidence("repeat_count"))
    return artists
