"""The bench: a clip, two setups, and every result that they have had."""

from __future__ import annotations

import tempfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import ipywidgets
import traitlets

from workbench.analysis.comparison import Comparison, compare, mismatches
from workbench.analysis.inspection import inspected
from workbench.audio import Audio, AudioSource, bundled, bundled_names, read_audio
from workbench.backends import BACKENDS
from workbench.backends.trace import run_setup
from workbench.errors import InputError, WorkbenchError
from workbench.experiments.explain.result import Explanation
from workbench.experiments.inspect import heard
from workbench.files import expanded, is_recording
from workbench.languages import CODES
from workbench.sentences import renamed
from workbench.text.language import language_name
from workbench.traces import Trace, load, recording_of
from workbench.views.account import AccountView, FixView
from workbench.views.pages import render
from workbench.views.report.data import Named
from workbench.views.runs import RunView
from workbench.views.sound import hear_button
from workbench.views.widgets.background import BackgroundWidget, script
from workbench.views.widgets.controls import BenchSide, changes, control_rows
from workbench.views.widgets.stepper_panel import Stepper


@dataclass(eq=False)
class Entry:
    clip: Audio | None
    setups: dict[str, BenchSide]
    traces: dict[str, Trace]
    label: str
    before: dict[str, Trace]  # for a side that was changed on the same clip, what it gave before
    explanation: Explanation | None = None
    account: AccountView | None = None

    @cached_property
    def runs(self) -> list[RunView]:
        return RunView.several(list(self.traces.values()), list(self.traces))

    @property
    def line(self) -> str:
        return f"{self.label} → " + "; ".join(f"{run.name} {run.state}" for run in self.runs)

    @property
    def _ranked(self) -> list[RunView]:
        """The side that fails first."""
        return sorted(self.runs, key=lambda run: not any(f.harms_text for f in run.findings))

    @property
    def awaits_explanation(self) -> bool:
        worst = self._ranked[0]
        fails = any(finding.harms_text for finding in worst.findings)
        return fails and not self.explanation and bool(self.clip and worst.trace.backend)

    def explained(self, on_verdict: Callable[[str], object]) -> Explanation:
        """`on_verdict` is given the headline as soon as it is known."""
        from workbench.experiments.diagnose import diagnose
        from workbench.experiments.explain.explain import explain

        worst, *others = self._ranked
        bad, setup = worst.trace, self.setups[worst.name].setup
        if bad.backend is None and self.clip and setup.model:
            language = {k: v for k, v in setup.options.items() if k == "language"}
            return diagnose(self.clip, bad, model=setup.model, device=setup.device, **language)
        good = next((run.trace for run in others if run.trace.backend), None)
        if good and good.audio and bad.audio and good.audio.same_as(bad.audio) is False:
            good = None
        names = (worst.name, "B" if worst.name == "A" else "A")
        return explain(
            bad, good, device=setup.device, on_verdict=lambda said: on_verdict(renamed(said, names))
        )

    def explain_with(self, explanation: Explanation) -> None:
        self.explanation = explanation
        self.account = AccountView.of(explanation, [run.name for run in self._ranked])
        vars(self).pop("shown", None)

    def _obstacle(self, fix: FixView) -> str | None:
        """Why the bench cannot apply a fix, if it cannot."""
        if not fix.settings:
            return "It is code around your call, and no setting, so the bench cannot apply it."
        if self._ranked[0].trace.backend is None:
            return "It is for the set-up that seems to have written the transcript."
        return None

    def fix(self, index: int) -> tuple[str, Mapping[str, Any]]:
        """The side that a fix is for, and its settings."""
        fixes = self.account.fixes if self.account else []
        if index not in range(len(fixes)):
            raise InputError("There is no such fix. Press Explain first.")
        if obstacle := self._obstacle(fixes[index]):
            raise InputError(obstacle)
        return self._ranked[0].name, fixes[index].settings or {}

    def subjects(self) -> dict[str, Named]:
        """What can be exported, the likeliest first."""
        both = {" and ".join(self.traces): Named(self.traces)}
        steps = {
            f"{side} before and {side}": Named({f"{side} before": old, side: self.traces[side]})
            for side, old in self.before.items()
        }
        states = {run.name: run.state for run in self.runs}
        turned = any(inspected(old).state != states[side] for side, old in self.before.items())
        others = steps | both if turned else both | steps
        if self.account is None:
            return others
        explained = Named({run.name: run.trace for run in self.account.runs}, self.explanation)
        return {"the explanation": explained} | others

    @cached_property
    def shown(self) -> dict[str, Any]:
        """What the page is sent."""
        account, traces = self.account, list(self.traces.values())
        told = {run.name: run for run in account.runs} if account else {}
        runs = [*told.values(), *(run for run in self.runs if run.name not in told)]
        if self.clip:
            runs = [replace(run, sound=hear_button) for run in runs]
        caveats = mismatches(*traces) if len(traces) == 2 else []
        fixes = account.fixes if account else []
        cause = [each.name for each in account.cause] if account else []
        return {
            "clip": self.clip.name if self.clip else "saved traces",
            "account": render("bench.html", runs=runs, caveats=caveats, account=account),
            "explained": account is not None,
            "matters": cause + [name for fix in fixes[:1] for name in fix.settings or ()],
            "fixes": [
                {"name": fix.name, "code": fix.code, "obstacle": self._obstacle(fix)}
                for fix in fixes
            ],
            "screened": bool(self.clip) and any(map(_is_unheard, traces)),
        }


def _is_unheard(trace: Trace) -> bool:
    """Whether a full listening could find more in it."""
    return trace.hearing is None or trace.hearing.screened


class Panel(BackgroundWidget):
    """The bench's controls. Every change runs at once, in place of any run in progress."""

    _esm = script("dom", "sound", "exports", "controls", "bench")
    _unprompted = ("watch",)
    setup = traitlets.Dict().tag(sync=True)
    results = traitlets.Dict().tag(sync=True)

    def __init__(self, stepper: Stepper, setups: dict[str, BenchSide], clip: Audio | None) -> None:
        super().__init__()
        self.stepper, self.setups, self.clip = stepper, setups, clip
        self.history: list[Entry] = []
        self.current: Entry | None = None
        self._done: list[tuple[Audio, BenchSide, Trace]] = []
        self._watched = False  # by a page. A script that only wants the traces is spared explain
        for side, setup in setups.items():
            if setup.saved is not None:
                self._open(side, setup.saved)
        with self._guard:
            self._changed()

    def _publish(self) -> None:
        entry = self.current
        with self.hold_sync():
            self.setup = {
                "clip": self.clip and self.clip.name,
                "clips": bundled_names(),
                "backends": list(BACKENDS),
                "languages": [(code, f"{code}: {language_name(code)}") for code in CODES],
                "sides": {side: setup.describe(self.clip) for side, setup in self.setups.items()},
                "rows": control_rows(*(side.setup for side in self.setups.values())),
            }
            self.results = {
                "history": [each.line for each in self.history],
                "current": entry and self.history.index(entry),
                "stale": self._stale,
                **(entry.shown if entry else {}),
            }

    @property
    def _stale(self) -> bool:
        entry = self.current
        return bool(entry and (entry.clip, entry.setups) != (self.clip, self.setups))

    def _changed(self, undone: dict[str, BenchSide] | None = None) -> None:
        self._publish()
        self._drop()
        if self.clip or any(setup.saved for setup in self.setups.values()):
            self._on_run(undone)

    def _on_run(self, undone: dict[str, BenchSide] | None = None) -> None:
        """`undone` is what the controls go back to, if an engine refuses what they now say."""
        clip, setups = self.clip, dict(self.setups)
        if clip is None and not any(setup.saved for setup in setups.values()):
            raise InputError("Choose a clip first.")

        def work() -> dict[str, Trace]:
            try:
                traces = {side: self._trace(side, setup, clip) for side, setup in setups.items()}
            except InputError:
                with self._guard:
                    if undone and self.setups == setups:
                        self.setups = undone
                        self._publish()
                raise
            return {side: trace for side, trace in traces.items() if trace}

        self._start("Running", work, lambda traces: self._record(clip, setups, traces))

    def _trace(self, side: str, setup: BenchSide, clip: Audio | None) -> Trace | None:
        if clip is None or setup.is_of(clip) is False:
            return setup.saved
        for done in self._done:
            if done[:2] == (clip, setup):
                return done[2]
        try:
            trace = _run(setup, clip)
        except WorkbenchError as error:
            raise type(error)(f"Side {side}: {error}") from error
        self._done.append((clip, setup, trace))
        return trace

    def _record(
        self, clip: Audio | None, setups: dict[str, BenchSide], traces: dict[str, Trace]
    ) -> None:
        last, before = self.current, {}
        label = clip.name if clip else "saved traces"
        if last and last.traces == traces:
            last.clip, last.setups = clip, setups
            self._display(last)
            return
        if last and last.clip is clip:
            made = {side: changes(last.setups[side], setups[side]) for side in setups}
            label = "; ".join(f"{side}: {', '.join(made[side])}" for side in made if made[side])
            before = {s: old for s, old in last.traces.items() if traces.get(s, old) is not old}
        self.history.append(Entry(clip, setups, traces, label or "run again", before))
        self._display(self.history[-1])

    def _display(self, entry: Entry) -> None:
        self.current = entry
        self.stepper.load(entry.traces | {f"{s} before": old for s, old in entry.before.items()})
        self.stepper.offer(entry.subjects())
        self._publish()
        self._explain_unasked()

    def _edit(self, undoable: bool = True, /, **setups: BenchSide) -> None:
        if self.clip is None and any(
            self.setups[s].saved and not new.saved for s, new in setups.items()
        ):
            raise InputError("The audio of that trace is not at hand. Choose its clip first.")
        before, self.setups = self.setups, self.setups | setups
        self._changed(before if undoable else None)

    def _on_set(self, sides: str, name: str, text: str) -> None:
        edited = {side: self.setups[side].with_text(name, text) for side in sides}
        for side in sides if len(sides) > 1 else ():  # a transcript is checked in that language
            if (saved := self.setups[side].saved) and saved.backend is None:
                edited[side] = replace(edited[side], saved=saved)
        self._edit(**edited)

    def _on_part(self, side: str, part: str, value: Any) -> None:
        # Another backend or model may need further edits before it runs, so it stays.
        self._edit(False, **{side: self.setups[side].with_part(part, value)})

    def _on_copy(self, to: str, name: str) -> None:
        other = self.setups["B" if to == "A" else "A"]
        self._edit(**{to: self.setups[to].with_value_of(other, name)})

    def _on_bundled(self, name: str) -> None:
        self._on_open("clip", str(bundled(name)))

    def _on_open(self, target: str, path: str) -> None:
        if target == "clip":
            self._choose(read_audio(path))
        else:
            if is_recording(expanded(path)):
                raise InputError(f"{path} is a recording. Choose it as the clip, above.")
            self._open(target, load(path))
            self._changed()
        self.send({"opened": target})

    def _choose(self, clip: Audio) -> None:
        """What is saved stays only if it is of this clip, or has not been of any."""
        if self.clip and (self.clip.name, self.clip.sha256) == (clip.name, clip.sha256):
            clip = self.clip
        first, notes = self.clip in (None, clip), list(clip.notes)
        for side, setup in self.setups.items():
            if setup.saved and not (first if (same := setup.is_of(clip)) is None else same):
                notes.append(f"{setup.saved.title} was of another clip, so {side} runs live.")
                self.setups = self.setups | {side: setup.live()}
        self.clip = clip
        self._changed()
        if notes:
            self._tell(note=" ".join(notes))

    def _open(self, side: str, trace: Trace) -> None:
        self.setups = self.setups | {side: self.setups[side].showing(trace)}
        if self.clip is None and (audio := recording_of(trace)):
            self.clip = audio

    @cached_property
    def _uploads(self) -> tempfile.TemporaryDirectory[str]:
        return tempfile.TemporaryDirectory(prefix="workbench-")

    def _on_upload(self, target: str, key: int, name: str, last: bool, data: bytes = b"") -> None:
        """One piece of a file. Jupyter's connection refuses messages of more than 10 MB."""
        file = Path(self._uploads.name, str(int(key)), Path(name).name)
        file.parent.mkdir(exist_ok=True)
        with file.open("ab") as stream:
            stream.write(data)
        if not last:
            return
        try:
            self._on_open(target, str(file))
        except InputError as error:  # the user knows the file by its name, not by our copy's path
            raise InputError(str(error).replace(str(file), file.name)) from error

    def _on_back(self, index: int) -> None:
        entry = self.history[index]
        self._drop()
        self.clip, self.setups = entry.clip, entry.setups
        self._display(entry)

    def _shown(self) -> Entry:
        if self.current is None:
            raise InputError("Nothing has run yet. Choose a clip first.")
        return self.current

    def _on_play(self, **span: Any) -> None:
        self.stepper.play(**span)

    def _on_listen(self) -> None:
        """Hold both sides against all of the audio, where a run was only screened."""
        entry = self._shown()
        if (clip := entry.clip) is None:
            raise InputError("Choose the clip first.")

        def work() -> dict[str, Trace]:
            done: dict[Trace, Trace] = {}  # two sides that are set up alike share a trace
            for side, trace in entry.traces.items():
                own = entry.setups[side]
                if trace not in done and _is_unheard(trace) and own.is_of(clip) is not False:
                    done[trace] = heard(trace, clip, own.setup.model, device=own.setup.device)
            return {side: done.get(trace, trace) for side, trace in entry.traces.items()}

        def keep(traces: dict[str, Trace]) -> None:
            self._done[:0] = [(clip, entry.setups[side], trace) for side, trace in traces.items()]
            self.history.append(Entry(clip, entry.setups, traces, "listened to all of it", {}))
            self._display(self.history[-1])

        self._start("Listening", work, keep)

    def _on_watch(self) -> None:
        self._watched = True
        if self._ticket is None:
            self._explain_unasked()

    def _explain_unasked(self) -> None:
        entry = self.current
        if self._watched and entry and entry.awaits_explanation and not self._stale:
            self._on_explain()

    def _on_explain(self) -> None:
        entry = self._shown()
        if self._stale:
            raise InputError("The setup has changed since that run. Run it, or go back to it.")

        def foretell(headline: str) -> None:
            with self._guard:
                if self.current is entry and not self._stale and "busy" in self.status:
                    self.status = self.status | {"found": headline.replace("`", "")}

        def keep(explanation: Explanation) -> None:
            entry.explain_with(explanation)
            self.stepper.offer(entry.subjects())
            self._publish()

        self._start("Looking for the cause", lambda: entry.explained(foretell), keep, patient=True)

    def _on_apply(self, index: int = 0) -> None:
        """On top of the setup as it is now, which may hold an edit that is still running."""
        entry = self._shown()
        side, settings = entry.fix(index)
        now, then = self.setups[side].setup, entry.setups[side].setup
        if now.title != then.title or self.clip is not entry.clip:
            raise InputError(f"That fix was found for {then.title}, on the clip of that run.")
        self._edit(**{side: self.setups[side].with_options({**now.options, **settings})})


def _run(side: BenchSide, clip: Audio) -> Trace:
    """A side on a clip. A transcript is held against the clip, since it may be of any other."""
    saved, setup = side.saved, side.setup
    if saved is None:
        return run_setup(setup, clip, **side.recording)
    if saved.backend is None and saved.hearing is None:
        return heard(saved, clip, setup.model, setup.options.get("language"), setup.device)
    return saved if saved.recording or not side.is_of(clip) else replace(saved, recording=clip)


class Bench(ipywidgets.VBox):
    """`a`, `b`, `comparison` and `explanation` are what it shows now, or None."""

    def __init__(self, setups: Mapping[str, BenchSide], audio: AudioSource | None) -> None:
        clip = None if audio is None else read_audio(audio)
        self.stepper = Stepper(folded=True)
        self._panel = Panel(self.stepper, dict(setups), clip)
        super().__init__([self._panel, self.stepper])

    def wait(self) -> None:
        """Block until the work in hand has ended, so that a later cell can use its result."""
        self._panel.wait()
        self.stepper.wait()

    def _trace(self, side: str) -> Trace | None:
        return self._panel.current.traces.get(side) if self._panel.current else None

    @property
    def a(self) -> Trace | None:
        return self._trace("A")

    @property
    def b(self) -> Trace | None:
        return self._trace("B")

    @property
    def comparison(self) -> Comparison | None:
        return compare(self.a, self.b) if self.a and self.b else None

    @property
    def explanation(self) -> Explanation | None:
        return self._panel.current.explanation if self._panel.current else None

    def __repr__(self) -> str:
        setups = (side.setup for side in self._panel.setups.values())
        sides = " against ".join(f"{setup.engine.name} ({setup.model})" for setup in setups)
        clip = self._panel.clip.name if self._panel.clip else "no clip"
        return f"<Bench: {sides} on {clip}, {len(self._panel.history)} runs>"
