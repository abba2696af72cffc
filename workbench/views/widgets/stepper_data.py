"""What the stepper is sent: one attempt at a time, however long the trace."""

from __future__ import annotations

import base64
import io
import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from workbench.analysis.comparison import Comparison, Side
from workbench.analysis.signals import Beam, race
from workbench.analysis.symptoms import Finding
from workbench.analysis.symptoms.fallback import gate_words
from workbench.audio import RATE
from workbench.decoding.voice import Track
from workbench.mel import FRAMES_PER_SECOND
from workbench.text import characters
from workbench.text.quoting import elided
from workbench.traces import Trace, Window
from workbench.traces.values import attempt_index, nearest_window
from workbench.views import tables
from workbench.views.focus import AXIS_LABELS, Focus, faults_in
from workbench.views.pair import StepAlignment
from workbench.views.runs import RunView
from workbench.views.sound import audible

_BEAM_TAIL = 36  # columns shown of each beam


def _numbers(values: Iterable[float]) -> list[float | None]:
    """JSON has no infinity and no NaN."""
    return [round(float(value), 4) if math.isfinite(value) else None for value in values]


def _signals(focus: Focus) -> dict[str, Any]:
    return {
        "signals": {
            name: {"values": _numbers(values), "evidence": focus.evidence(name)}
            for name, values in focus.signals.items()
        },
        "loops": [(loop.onset, loop.end) for loop in focus.loops],
        "length": len(focus.chosen),
    }


def _candidates(focus: Focus, before: bool) -> dict[str, Any] | None:
    if (scores := focus.scores(before=before)) is None:
        return None
    lists = [tables.candidate_list(focus, s, before=before) for s in range(len(focus.chosen))]
    rows = [
        [
            (c.token, vars(c.label), *_numbers([c.logit, c.probability]), c.chosen, c.rule)
            for c in listed
        ]
        for listed in lists
    ]
    return {"evidence": str(scores.evidence), "steps": rows}


def _spectrogram(window: Window) -> dict[str, Any] | None:
    """The audio's frames and the first of the padding, which is all alike."""
    from matplotlib import colormaps
    from PIL import Image

    if window.mel is None or not window.mel.size:
        return None
    mel = window.mel[::-1, : round(window.frames * 1.08) + 1].astype(np.float32)
    image = Image.fromarray(np.clip((mel + 1) / 2.5 * 255, 0, 255).astype(np.uint8))
    image.putpalette(colormaps["magma"](np.arange(256), bytes=True)[:, :3].tobytes())
    image.save(stream := io.BytesIO(), "png", compress_level=1)
    return {
        "png": base64.b64encode(stream.getvalue()).decode(),
        "shown": mel.shape[1] / FRAMES_PER_SECOND,
        "audio": window.seconds,
        "padding": (window.mel.shape[1] - window.frames) / FRAMES_PER_SECOND,
    }


def _beams(focus: Focus) -> dict[str, Any] | None:
    found = race(focus.attempt, focus.spelling.layout.eot)
    if found is None:
        return None

    def tail(beam: Beam) -> str:
        onward = focus.chosen[len(beam.tokens) :] if beam.wins else ()
        return characters.ending(
            characters.running(focus.spelling, beam.tokens, onward), _BEAM_TAIL
        )

    steps = [[(tail(b), *_numbers([b.score]), b.wins) for b in beams] for beams in found.steps]
    return {"steps": steps, "overtook": found.overtook, "trails": found.trails}


def attempt_sheet(focus: Focus, findings: Sequence[Finding]) -> dict[str, Any]:
    """Every step of one attempt."""
    trace, window = focus.trace, focus.window
    attempts = []
    for index, attempt in enumerate(window.attempts):
        gates = gate_words(attempt, trace.settings) if trace.settings else ""
        fate = "kept" if index == window.kept else "discarded"
        attempts.append(f"{index}: T={attempt.temperature:g}, {fate}{gates and ': '}{gates}")
    return _signals(focus) | {
        "window": focus.window_index,
        "attempt": focus.attempt_index,
        "attempts": attempts,
        "start": window.start,
        "prompt": characters.running(focus.spelling, window.prompt),
        "stop": focus.attempt.stop,
        "tokens": list(tables.token_cells(focus, findings)),
        "labels": [vars(label) for label in focus.labels],
        "faults": [(f.kind, *f.seconds) for f in faults_in(focus, findings) if f.seconds],
        "names": {name: label.replace("\n", " ") for name, label in AXIS_LABELS.items()},
        "before": _candidates(focus, before=True),
        "after": _candidates(focus, before=False),
        "mel": _spectrogram(window),
        "beams": _beams(focus),
    }


def beside_sheet(aligned: StepAlignment, side: int) -> dict[str, Any]:
    """For the sheet of one side: the other side's signals, and the column of each one's steps."""
    other = _signals(aligned.sides[1 - side]) | {"columns": aligned.columns[1 - side].tolist()}
    return {
        "other": other,
        "columns": aligned.columns[side].tolist(),
        "fork": aligned.deciding and aligned.column_of(aligned.deciding),
        "forks": [fork[side] for fork in aligned.forks],
    }


def _mark(trace: Trace, window: int, attempt: int | None, step: int, text: str) -> dict[str, Any]:
    attempt = attempt_index(trace, window, attempt)
    step = min(step, len(trace.windows[window].attempts[attempt].chosen(0)) - 1)
    return {"window": window, "attempt": attempt, "step": step, "text": text}


def finding_marks(run: RunView) -> list[dict[str, Any]]:
    """Where each finding lies, and the seconds to play for it. The gravest comes first."""
    marks, trace = [], run.trace
    for finding in run.listed:
        window, text = finding.window, f"{finding.kind}: {finding.message}"
        if window is None and finding.seconds is not None and trace.windows:
            window = nearest_window(trace, finding.seconds)
        placed = window is not None and _mark(
            trace, window, finding.attempt, finding.step or 0, text
        )
        more = {"span": run.span_to_hear(finding), "remark": not finding.harms_text}
        marks.append((placed or {"text": text}) | more)
    return marks


def difference_marks(comparison: Comparison, side: str) -> list[dict[str, Any]]:
    """Where one side's text parts from the other's."""
    trace = comparison.a if side == "a" else comparison.b
    places = [(p.window, p.step) for x in comparison.partings if (p := getattr(x, side).place)]
    return [_mark(trace, window, None, step, "") for window, step in sorted(set(places))]


def aligned_rows(comparison: Comparison) -> list[dict[str, Any]]:
    """The two texts in rows: what they share, then each side's part of a parting, and so on."""

    def cell(side: Side) -> dict[str, Any]:
        place = side.place and {"window": side.place.window, "step": side.place.step}
        return {"text": side.text, "loops": side.loops, "place": place}

    rows: list[dict[str, Any]] = []
    text, reached = comparison.a.text, 0
    for parting in (*comparison.partings, None):
        same = elided(text[reached : parting.a.start if parting else None].strip())
        rows += [{"same": same}] if same else []
        if parting:
            rows.append({"role": parting.role, "sides": [cell(parting.a), cell(parting.b)]})
            reached = parting.a.end
    return rows


_AROUND = (0.3, 0.5)  # seconds before and after the peak of attention, which lies early in a word


def excerpt(track: Track, window: Window, seconds: float | None) -> np.ndarray:
    """What the encoder heard around a moment of a window, or in all of it, levelled."""
    start, end = 0.0, window.seconds
    if seconds is not None:
        start, end = max(0, seconds - _AROUND[0]), min(end, seconds + _AROUND[1])
    offset = track.sample_at(window.start) / RATE
    return audible(track.samples, offset + start, offset + end)
