"""The stepper's state: its runs, and which attempt is shown. The cursor moves in the page."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import traitlets

from workbench.analysis.comparison import Comparison, compare
from workbench.analysis.inspection import inspected
from workbench.audio import AudioSource, flac_bytes
from workbench.decoding.speech import Track
from workbench.errors import InputError, unknown
from workbench.experiments.branch import alone, branch
from workbench.settings import Settings
from workbench.traces import Trace
from workbench.traces.recordings import recording_of
from workbench.traces.values import nearest_window
from workbench.views.focus import Focus
from workbench.views.pages import render
from workbench.views.timeline import Timeline, clock
from workbench.views.widgets import stepper_data
from workbench.views.widgets.background import BackgroundWidget, script
from workbench.views.widgets.stepper_data import excerpt


class Stepper(BackgroundWidget):
    """`runs` holds each trace by its name, branches too, and `step` is the cursor."""

    _esm = script("dom", "charts", "panes", "stepper")
    view = traitlets.Dict().tag(sync=True)
    sheet = traitlets.Dict().tag(sync=True)
    # The page's sheet and step. A late report names an earlier sheet, and so moves nothing.
    cursor = traitlets.List(traitlets.Int()).tag(sync=True)

    def __init__(self) -> None:
        super().__init__()
        self.runs: dict[str, Trace] = {}
        self._branches: dict[str, Trace] = {}  # with the attempts that they left
        self._shown, self._against = "", ""
        self._tracks: dict[Trace, Track] = {}
        self._turn = 0

    @property
    def step(self) -> int:
        if self.cursor and self.cursor[0] == self._turn:
            return int(self.cursor[1])
        return int(self.sheet.get("step", 0))

    @step.setter
    def step(self, step: int) -> None:
        self.go(window=self.sheet.get("window", 0), attempt=self.sheet.get("attempt"), step=step)

    @property
    def branches(self) -> list[Trace]:
        return [trace for name, trace in self._branches.items() if name.startswith("branch")]

    def load(self, runs: Mapping[str, Trace], audio: AudioSource | None = None) -> None:
        """Show these runs, the first against the second. Branches are kept."""
        if audio is not None:
            runs = {n: replace(t, recording=recording_of(t, audio)) for n, t in runs.items()}
        names = list(runs)
        with self._guard:
            self.runs = {**runs, **self._branches}
            shown = next((name for name in names[:2] if runs[name].windows), names[0])
            self._show(shown, next((name for name in names if name != shown), ""))

    def go(self, *, window: int = 0, attempt: int | None = None, step: int = 0) -> None:
        """Move the cursor. A negative step counts from the end."""
        with self._guard, self.hold_sync():
            focus = Focus.on(self.runs[self._shown], window, attempt)
            count = max(1, len(focus.chosen))  # a server can answer a window with nothing
            if step not in range(-count, count):
                raise InputError(f"There is no step {step!r}; they go from 0 to {count - 1}.")
            self._turn += 1  # so that the page hears of it even if nothing else has changed
            sheet = stepper_data.attempt_sheet(focus, self.runs.get(self._against))
            self.sheet = sheet | {"step": int(step) % count, "turn": self._turn}

    def _show(self, shown: str, against: str, place: Mapping[str, Any] | None = None) -> None:
        trace, against = self.runs[shown], "" if against == shown else against
        findings = inspected(trace)
        marks = stepper_data.finding_marks(trace, findings)
        view: dict[str, Any] = {
            "runs": [
                {"name": name, "title": run.title, "evidence": str(run.evidence)}
                for name, run in self.runs.items()
            ],
            "shown": shown,
            "against": against,
            "state": findings.state,
            "meaning": trace.evidence.meaning,
            "notes": list(trace.notes),
            "text": "" if trace.windows else trace.text,
            "windows": [f"{i}: {clock(w.start)}" for i, w in enumerate(trace.windows)],
            "findings": marks,
            "differences": [],
        }
        if trace.windows and max(len(trace.windows), len(trace.segments)) > 1:
            view["timeline"] = render("timeline.html", line=Timeline.of(trace, findings))
        if against:
            pair = [name for name in self.runs if name in (shown, against)]
            comparison = compare(self.runs[pair[0]], self.runs[pair[1]])
            view |= self._pair(comparison, pair)
            side = "a" if pair[0] == shown else "b"
            view["differences"] = stepper_data.difference_marks(comparison, side)
        self._shown, self._against = shown, against
        with self.hold_sync():
            self.view = view
            if trace.windows:
                place = place or next((mark for mark in marks if "window" in mark), {})
                self.go(**{k: v for k, v in place.items() if k != "text"})
            else:
                self.sheet = {}

    @staticmethod
    def _pair(comparison: Comparison, names: list[str]) -> dict[str, Any]:
        states = [each.state for each in comparison.inspections]
        return {
            "pair": names,
            "verdict": "; ".join(map(" ".join, zip(names, states, strict=True))) + ".",
            "caveats": list(comparison.caveats),
            "aligned": stepper_data.aligned_rows(comparison),
        }

    def _on_go(self, **place: Any) -> None:
        self.go(**place)

    def _on_show(self, shown: str, against: str, place: dict[str, int] | None = None) -> None:
        if shown not in self.runs:
            raise unknown("run", shown, self.runs)
        trace = self.runs[shown]
        if place is None and self.sheet and trace.windows:  # stay at the same moment
            focus = Focus.on(trace, nearest_window(trace, self.sheet["start"]))
            place = {"window": focus.window_index, "step": min(self.step, len(focus.chosen) - 1)}
        self._show(shown, against, place)

    def _on_hear(self, step: int | None) -> None:
        """Send the audio that a step attends to, or the whole window's."""
        trace = self.runs[self._shown]
        focus = Focus.on(trace, self.sheet["window"], self.sheet["attempt"])
        attention = focus.signals.get("attention") if focus.chosen else None
        if step is not None and attention is None:
            self._tell(note="This run has no attention, so a token has no moment to play.")
            return
        if trace not in self._tracks:
            if (audio := recording_of(trace)) is None:
                self._tell(note="The audio is not at hand. To listen, pass it as audio=.")
                return
            self._tracks = {trace: Track(audio, trace.settings or Settings())}
        moment = None if step is None or attention is None else float(attention[step])
        samples = excerpt(self._tracks[trace], focus.window, moment)
        if len(samples):
            self.send({"is": "sound"}, [flac_bytes(samples)])

    def _on_branch(self, step: int, label: str, **change: Any) -> None:
        name, trace = self._shown, self.runs[self._shown]
        window, attempt = self.sheet["window"], self.sheet["attempt"]
        verb = "ban" if "ban" in change else "force"

        def keep(result: Trace) -> None:
            parent, origin = name, trace
            if len(trace.windows) > 1 or attempt != trace.windows[0].kept:
                origin = alone(trace, window, trace.windows[window].attempts[attempt])
                parent = f"{name}, window {window}, attempt {attempt}"
            number = len(self.branches) + 1
            if self.runs.get(parent) is not origin:
                parent = f"origin {number}: {parent}"
                self._branches[parent] = origin
            child = f"branch {number}: {verb} {label} at {step}"
            self._branches[child] = result
            self.runs |= self._branches
            self._show(child, parent, {"step": step})

        self._start(
            "Branching", lambda: branch(trace, step, window=window, attempt=attempt, **change), keep
        )

    def __repr__(self) -> str:
        if not self.sheet:
            return "<Stepper with no steps>"
        where = f"window {self.sheet['window']}, attempt {self.sheet['attempt']}, step {self.step}"
        return f"<Stepper on {self.runs[self._shown].title}, {where}>"
