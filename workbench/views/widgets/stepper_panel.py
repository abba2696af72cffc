"""The stepper's state: its runs, and which attempt is shown. The cursor moves in the page."""

from __future__ import annotations

import itertools
import os
from collections.abc import Mapping
from concurrent.futures import Future
from dataclasses import replace
from pathlib import Path
from typing import Any

import traitlets

from workbench.analysis.comparison import compare
from workbench.analysis.findings import clock
from workbench.analysis.positions import is_whole
from workbench.audio import AudioSource, flac_bytes
from workbench.decoding.voice import Track
from workbench.errors import InputError, unknown
from workbench.experiments.branch import alone, branch
from workbench.files import expanded
from workbench.settings import Settings
from workbench.traces import Trace, recording_of
from workbench.traces.values import nearest_window
from workbench.views.focus import Focus
from workbench.views.pages import render
from workbench.views.pair import StepAlignment, counterpart
from workbench.views.report.data import Named
from workbench.views.report.html import report
from workbench.views.report.summary import summary
from workbench.views.runs import PairView, RunView, pair_picture
from workbench.views.sound import audible, played_span, to_hear
from workbench.views.widgets import stepper_data
from workbench.views.widgets.background import BackgroundWidget, script
from workbench.views.widgets.stepper_data import excerpt

_LARGEST_DOWNLOAD = 32 << 20  # a larger report is only written to disk
_NO_AUDIO = "The audio is not at hand. Choose its clip on a bench, or give the stepper audio=."
_PLACE = ("window", "attempt", "step")


class Stepper(BackgroundWidget):
    """`runs` holds each trace by its name, branches too, and `step` is the cursor."""

    _esm = script("dom", "sound", "charts", "panes", "exports", "stepper")
    _unprompted = ("picture",)
    view = traitlets.Dict().tag(sync=True)
    sheet = traitlets.Dict().tag(sync=True)
    picture = traitlets.Dict().tag(sync=True)  # of the pair; drawn when a page asks for it
    exported = traitlets.Unicode().tag(sync=True)  # where the last report was written
    subjects = traitlets.List(traitlets.Unicode()).tag(sync=True)  # to export, the likeliest first
    # The page's sheet and step. A late report names an earlier sheet, and so moves nothing.
    cursor = traitlets.List(traitlets.Int()).tag(sync=True)

    def __init__(self, folded: bool = False) -> None:
        """A `folded` one shows its picture and its exports, and its steps after a click."""
        super().__init__()
        self._folded, self._loads = folded, 0
        self._offered: dict[str, Named] = {}
        self._opening: set[str] = set()
        self.runs: dict[str, Trace] = {}
        self._branches: dict[str, Trace] = {}  # with the attempts that they left
        self._shown, self._against = "", ""
        self._tracks: dict[Trace, Track] = {}
        self._views: dict[str, RunView] = {}
        self._aligned: StepAlignment | None = None  # the sheet's attempt, and the other run's
        self._export: Future[None] | None = None  # the last one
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
        return [t for name, t in self.runs.items() if name in self._branches and "branch" in name]

    def load(self, runs: Mapping[str, Trace], audio: AudioSource | None = None) -> None:
        """Show these runs, the first against the second, with any branches of their recording."""
        if audio is not None:
            runs = {n: replace(t, recording=recording_of(t, audio)) for n, t in runs.items()}
        names = list(runs)
        with self._guard, self.hold_sync():
            if self._export is None or self._export is not self._latest:
                self._drop()
            self._loads, self._offered = self._loads + 1, {}
            heard = [run.audio for run in runs.values() if run.audio]
            self.runs = dict(runs) | {
                name: run
                for name, run in self._branches.items()
                if run.audio and any(map(run.audio.same_as, heard))
            }
            shown = next((name for name in names[:2] if runs[name].windows), names[0])
            against = next((name for name in names if name != shown), "")
            self._opening = {shown, against}
            self._show(shown, against)

    def offer(self, subjects: Mapping[str, Named]) -> None:
        """More to export, beside the runs on screen."""
        with self._guard:
            self._offered = dict(subjects)
            self.subjects = list(self._subjects())

    def _subjects(self) -> dict[str, Named]:
        names = self._on_screen()
        shown = {" and ".join(names): Named({name: self.runs[name] for name in names})}
        chosen = {self._shown, self._against} != self._opening
        return shown | self._offered if chosen else self._offered | shown

    def _on_screen(self) -> list[str]:
        """The names of the runs that are shown, with an earlier result before its successor."""
        names = [name for name in self.runs if name in (self._shown, self._against)]
        return names[::-1] if names[1:] == [f"{names[0]} before"] else names

    def go(self, *, window: int = 0, attempt: int | None = None, step: int = 0) -> None:
        """Move the cursor. A negative step counts from the end."""
        with self._guard, self.hold_sync():
            focus = Focus.on(self.runs[self._shown], window, attempt)
            count = max(1, len(focus.chosen))  # a server can answer a window with nothing
            if step not in range(-count, count):
                raise InputError(f"There is no step {step!r}; they go from 0 to {count - 1}.")
            self._turn += 1  # so that the page hears of it even if nothing else has changed
            sheet = stepper_data.attempt_sheet(focus, self._views[self._shown].findings)
            sheet |= self._beside(focus)
            self.sheet = sheet | {"step": int(step) % count, "turn": self._turn}

    def _beside(self, focus: Focus) -> dict[str, Any]:
        """Align the other run with this attempt, if it has a window that heard the same audio."""
        self._aligned, other, names = None, self.runs.get(self._against), self._on_screen()
        if other is None or not other.windows:
            return {}
        if (index := counterpart(focus.window, other)) is None:
            return {"unmatched": f"{focus.window.start:.1f} to {focus.window.end:.1f} s"}
        twin, side = Focus.on(other, index), names.index(self._shown)
        self._aligned = StepAlignment.of(*((twin, focus) if side else (focus, twin)))
        attempts = [(each.window_index, each.attempt_index) for each in self._aligned.sides]
        key = str([self._loads, names, attempts]) if focus.chosen and twin.chosen else None
        return stepper_data.beside_sheet(self._aligned, side) | {"picture": key}

    def _on_picture(self) -> None:
        key = self.sheet.get("picture")
        if self._aligned and key and key != self.picture.get("key"):
            drawn = pair_picture(self._aligned, [self._views[name] for name in self._on_screen()])
            self.picture = {"key": key, "png": drawn.png, "headings": list(drawn.headings)}

    def _show(self, shown: str, against: str, place: Mapping[str, Any] | None = None) -> None:
        trace, against = self.runs[shown], "" if against == shown else against
        self._shown, self._against = shown, against
        views = RunView.several(list(self.runs.values()), list(self.runs))
        self._views = {view.name: view for view in views}
        run, names = self._views[shown], self._on_screen()
        marks = stepper_data.finding_marks(run)
        view: dict[str, Any] = {
            "runs": [
                {"name": v.name, "title": v.title, "colour": v.colour}
                | {"evidence": str(v.trace.evidence)}
                for v in views
            ],
            "clip": trace.audio and trace.audio.name,
            "loads": self._loads,
            "folded": self._folded,
            "shown": shown,
            "against": against,
            "state": run.state,
            "scope": run.findings.scope,
            "estimated": run.findings.estimate is not None,
            "meaning": trace.evidence.meaning,
            "notes": list(trace.notes),
            "text": "" if trace.windows else render("text.html", run=run),
            "windows": [f"{i}: {clock(w.start)}" for i, w in enumerate(trace.windows)],
            "findings": marks,
            "differences": [],
            "timeline": run.timeline and render("timeline.html", line=run.timeline),
        }
        if against:
            a, b = (self._views[name] for name in names)
            pair = PairView(compare(a.trace, b.trace, (a.findings, b.findings)), names)
            view |= self._pair(pair)
            side = "a" if names[0] == shown else "b"
            view["differences"] = stepper_data.difference_marks(pair.comparison, side)
        with self.hold_sync():
            self.view, self.subjects = view, list(self._subjects())
            if trace.windows:
                place = place or next((mark for mark in marks if "window" in mark), {})
                self.go(**{key: place[key] for key in _PLACE if key in place})
            else:
                self.sheet = {}

    @staticmethod
    def _pair(pair: PairView) -> dict[str, Any]:
        return {
            "pair": list(pair.names),
            "verdict": "; ".join(f"{run.name} {run.state}" for run in pair.runs) + ".",
            "caveats": list(pair.comparison.caveats),
            "aligned": stepper_data.aligned_rows(pair.comparison),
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

    def _on_hear(self, step: int | None, ticket: str = "") -> None:
        """Send the audio that a step attends to, or the whole window's."""
        trace = self.runs[self._shown]
        focus = Focus.on(trace, self.sheet["window"], self.sheet["attempt"])
        attention = focus.signals.get("attention") if focus.chosen else None
        if step is not None and attention is None:
            self._tell(note="This run has no attention, so a token has no moment to play.")
            return
        if trace not in self._tracks:
            if (audio := recording_of(trace)) is None:
                self._tell(note=_NO_AUDIO)
                return
            self._tracks = {trace: Track(audio, trace.settings or Settings())}
        moment = None if step is None or attention is None else float(attention[step])
        samples = excerpt(self._tracks[trace], focus.window, moment)
        follow = self._following(focus.window.start) if step is None else {}
        if step is None and not is_whole(focus.window):  # it is played without its silences
            follow = {"inWindow": 0, "moments": None if attention is None else attention.tolist()}
        if len(samples):
            self.send({"is": "sound", "ticket": ticket, **follow}, [flac_bytes(samples)])

    def play(self, run: str, start: float, end: float, ticket: str = "") -> None:
        """Go to the finding of a run that has these seconds, and have the page play them."""
        with self._guard:
            if run not in self.runs:
                raise unknown("run", run, self.runs)
            if (audio := recording_of(self.runs[run])) is None:
                self._tell(note=_NO_AUDIO)
                return
            marks = stepper_data.finding_marks(self._views[run])
            place = next((m for m in marks if m["span"] == (start, end) and "window" in m), None)
            if run != self._shown:
                self._show(run, self._shown, place)
            elif place:
                self.go(**{key: place[key] for key in _PLACE})
            start, end = played_span(audio, start, end)
            sound = flac_bytes(audible(to_hear(audio), start, end))
            self.send({"is": "sound", "ticket": ticket, **self._following(start)}, [sound])

    _on_play = play

    def _following(self, start: float) -> dict[str, Any]:
        """For a sound from this moment on: where its playheads begin, and when each step is."""
        if not self.sheet:
            return {"inRecording": start}
        focus = Focus.on(self.runs[self._shown], self.sheet["window"], self.sheet["attempt"])
        return {
            "inRecording": start,
            "inWindow": start - focus.window.start if is_whole(focus.window) else None,
            "moments": None if focus.moments is None else (focus.moments - start).tolist(),
        }

    def _on_branch(self, step: int, **change: Any) -> None:
        name, trace = self._shown, self.runs[self._shown]
        window, attempt = self.sheet["window"], self.sheet["attempt"]

        def keep(result: Trace) -> None:
            number = sum(each.startswith("branch") for each in self._branches) + 1
            made, parent, child = {}, name, f"branch {number}"
            if len(trace.windows) > 1 or attempt != trace.windows[0].kept:
                origin = alone(trace, window, trace.windows[window].attempts[attempt])
                note = f"Window {window}, attempt {attempt} of {name}, by itself."
                made[parent := f"origin {number}"] = replace(origin, notes=(note, *origin.notes))
            self._branches |= made | {child: result}
            self.runs |= made | {child: result}
            self._show(child, parent, {"step": step})

        self._start(
            "Branching", lambda: branch(trace, step, window=window, attempt=attempt, **change), keep
        )

    def _subject(self, name: str) -> Named:
        if name not in (subjects := self._subjects()):
            raise unknown("result", name, subjects)
        return subjects[name]

    def _on_export(self, subject: str, path: str, audio: bool, redact: bool) -> None:
        chosen, wanted = self._subject(subject), expanded(path or "report.html")
        numbered = (wanted.with_stem(f"{wanted.stem}-{n}") for n in itertools.count(2))
        free = next(itertools.filterfalse(os.path.isfile, itertools.chain([wanted], numbered)))

        def offer(file: Path) -> None:
            self.exported = f"Wrote {file.resolve()}."
            # The kernel may be on another machine.
            if file.is_file() and file.stat().st_size <= _LARGEST_DOWNLOAD:
                self.send({"is": "report", "name": file.name, "of": subject}, [file.read_bytes()])

        def write() -> Path:
            return report(chosen, free, audio=audio, redact=redact)

        self._start("Writing the report", write, offer)
        self._export = self._latest  # a new run neither cancels it nor takes its error away

    def _on_summary(self, subject: str, redact: bool) -> None:
        text = summary(self._subject(subject), redact=redact)
        self.send({"is": "text", "text": text, "of": subject})

    def __repr__(self) -> str:
        if not self.sheet:
            return "<Stepper with no steps>"
        where = f"window {self.sheet['window']}, attempt {self.sheet['attempt']}, step {self.step}"
        return f"<Stepper on {self.runs[self._shown].title}, {where}>"
