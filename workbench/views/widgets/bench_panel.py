"""The bench: a clip, two setups, and every result that they have had."""

from __future__ import annotations

import itertools
import os
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import ipywidgets
import traitlets

from workbench.analysis.comparison import Comparison, compare
from workbench.analysis.inspection import inspected
from workbench.audio import Audio, AudioSource, read_audio
from workbench.backends import BACKENDS
from workbench.backends.trace import run_setup
from workbench.clips import bundled, bundled_names
from workbench.errors import InputError, WorkbenchError
from workbench.experiments.explain.result import Explanation
from workbench.files import expanded, readable
from workbench.languages import CODES
from workbench.settings import spell
from workbench.traces import Trace, load
from workbench.traces.recordings import recording_of
from workbench.views.report.data import Subject
from workbench.views.report.html import report
from workbench.views.report.summary import summary
from workbench.views.widgets.background import BackgroundWidget, script
from workbench.views.widgets.controls import BenchSide, changes, control_rows
from workbench.views.widgets.stepper_panel import Stepper

_LARGEST_DOWNLOAD = 32 << 20  # a larger report is only written to disk


@dataclass(eq=False)
class BenchAudio:
    source: AudioSource

    @property
    def name(self) -> str:
        if isinstance(self.source, str | Path):
            return Path(self.source).name
        return getattr(self.source, "name", "array")

    @cached_property
    def audio(self) -> Audio:
        return read_audio(self.source)


@dataclass(eq=False)
class Entry:
    """One line of the history."""

    clip: BenchAudio | None
    setups: dict[str, BenchSide]
    traces: dict[str, Trace]
    label: str
    before: dict[str, Trace]  # for a side that was changed on the same clip, what it gave before
    explanation: Explanation | None = None

    def __post_init__(self) -> None:
        self.states = {side: inspected(trace).state for side, trace in self.traces.items()}

    def subjects(self) -> dict[str, Subject]:
        """What can be exported, with the likeliest first."""
        both: dict[str, Subject] = {" and ".join(self.traces): list(self.traces.values())}
        steps: dict[str, Subject] = {
            f"{side} before and after": [old, self.traces[side]]
            for side, old in self.before.items()
        }
        turned = any(inspected(old).state != self.states[side] for side, old in self.before.items())
        why: dict[str, Subject] = {"the explanation": self.explanation} if self.explanation else {}
        return why | (steps | both if turned else both | steps)


class Panel(BackgroundWidget):
    """The bench's controls. Every change runs at once, in place of any run in progress."""

    _esm = script("dom", "bench")
    setup = traitlets.Dict().tag(sync=True)
    results = traitlets.Dict().tag(sync=True)

    def __init__(
        self, stepper: Stepper, setups: dict[str, BenchSide], clip: BenchAudio | None
    ) -> None:
        super().__init__()
        self.stepper, self.setups, self.clip = stepper, setups, clip
        self.history: list[Entry] = []
        self.current: Entry | None = None
        self._done: list[tuple[BenchAudio, BenchSide, Trace]] = []
        for side, setup in setups.items():
            if setup.saved is not None:
                self._open(side, setup.saved)
        with self._guard:
            self._changed()

    def _publish(self) -> None:
        entry, why = self.current, self.current and self.current.explanation
        fix = why.fixes[0] if isinstance(why, Explanation) and why.fixes else None
        pairs = [f"{name}={spell(value)}" for name, value in fix.settings.items()] if fix else []
        with self.hold_sync():
            self.setup = {
                "clip": self.clip and self.clip.name,
                "clips": bundled_names(),
                "backends": list(BACKENDS),
                "languages": list(CODES),
                "sides": {side: setup.describe() for side, setup in self.setups.items()},
                "rows": control_rows(*(side.setup for side in self.setups.values())),
            }
            self.results = {
                "history": [
                    f"{e.label} → " + "; ".join(map(" ".join, e.states.items()))
                    for e in self.history
                ],
                "current": entry and self.history.index(entry),
                "stale": bool(entry and (entry.clip, entry.setups) != (self.clip, self.setups)),
                "subjects": list(entry.subjects()) if entry else [],
                "explanation": why._repr_html_() if isinstance(why, Explanation) else None,
                "swapped": bool(entry and entry.explanation and self._sides(entry)[0] == "B"),
                "fix": fix and (fix.snippet or "\n".join([*pairs, *fix.how])),
            }

    def _changed(self) -> None:
        self._publish()
        self.status = {}
        if self.clip or any(setup.saved for setup in self.setups.values()):
            self._on_run()

    def _on_run(self) -> None:
        clip, setups = self.clip, dict(self.setups)
        if clip is None and not any(setup.saved for setup in setups.values()):
            raise InputError("Choose a clip first.")

        def work() -> dict[str, Trace]:
            traces = {side: self._trace(side, setup, clip) for side, setup in setups.items()}
            return {side: trace for side, trace in traces.items() if trace}

        self._start("Running", work, lambda traces: self._record(clip, setups, traces))

    def _trace(self, side: str, setup: BenchSide, clip: BenchAudio | None) -> Trace | None:
        if setup.saved or clip is None:
            return setup.saved
        for done in self._done:
            if done[:2] == (clip, setup):
                return done[2]
        audio = clip.audio
        try:
            trace = run_setup(setup.setup, audio, **setup.recording)
        except WorkbenchError as error:
            raise type(error)(f"Side {side}: {error}") from error
        self._done.append((clip, setup, trace))
        return trace

    def _record(
        self, clip: BenchAudio | None, setups: dict[str, BenchSide], traces: dict[str, Trace]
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
        self._publish()

    def _edit(self, **setups: BenchSide) -> None:
        if self.clip is None and any(self.setups[side].saved for side in setups):
            raise InputError("The audio of that trace is not at hand. Choose its clip first.")
        self.setups = self.setups | setups
        self._changed()

    def _on_set(self, sides: str, name: str, text: str) -> None:
        self._edit(**{side: self.setups[side].with_text(name, text) for side in sides})

    def _on_part(self, side: str, part: str, value: Any) -> None:
        self._edit(**{side: self.setups[side].with_part(part, value)})

    def _on_copy(self, to: str, name: str) -> None:
        other = self.setups["B" if to == "A" else "A"]
        self._edit(**{to: self.setups[to].with_value_of(other, name)})

    def _on_bundled(self, name: str) -> None:
        self._on_open("clip", str(bundled(name)))

    def _on_open(self, target: str, path: str) -> None:
        if target == "clip":
            self.clip = BenchAudio(readable(path, "audio file"))
        else:
            self._open(target, load(path))
        self._changed()

    def _open(self, side: str, trace: Trace) -> None:
        self.setups = self.setups | {side: self.setups[side].showing(trace)}
        if self.clip is None and (audio := recording_of(trace)):
            self.clip = BenchAudio(audio)

    @cached_property
    def _uploads(self) -> tempfile.TemporaryDirectory[str]:
        return tempfile.TemporaryDirectory(prefix="workbench-")

    def _on_upload(self, target: str, key: int, name: str, last: bool, data: bytes = b"") -> None:
        """One piece of a file. Jupyter's connection refuses messages of more than 10 MB."""
        file = Path(self._uploads.name, str(int(key)), Path(name).name)
        file.parent.mkdir(exist_ok=True)
        with file.open("ab") as stream:
            stream.write(data)
        if last:
            self._on_open(target, str(file))

    def _on_back(self, index: int) -> None:
        entry = self.history[index]
        self._finish()
        self.status, self.clip, self.setups = {}, entry.clip, entry.setups
        self._display(entry)

    def _shown(self) -> Entry:
        if self.current is None:
            raise InputError("Nothing has run yet. Choose a clip first.")
        return self.current

    @staticmethod
    def _sides(entry: Entry) -> list[str]:
        """The side that fails first."""
        return sorted(
            entry.traces, key=lambda s: not any(f.harms_text for f in inspected(entry.traces[s]))
        )

    def _on_explain(self) -> None:
        entry = self._shown()
        bad, good, *_ = *(entry.traces[side] for side in self._sides(entry)), None
        assert bad is not None

        def work() -> Explanation:
            from workbench.experiments.explain.investigation import explain

            return explain(bad, good, audio=entry.clip.audio if entry.clip else None)

        def keep(explanation: Explanation) -> None:
            entry.explanation = explanation
            self._publish()

        self._start("Explaining", work, keep)

    def _on_apply(self) -> None:
        entry = self._shown()
        if entry.explanation and entry.explanation.fixes:
            setup = entry.setups[side := self._sides(entry)[0]]
            fixed = {**setup.setup.options, **entry.explanation.fixes[0].settings}
            self._edit(**{side: setup.with_options(fixed)})

    def _on_export(self, subject: str, path: str, audio: bool, redact: bool) -> None:
        entry, wanted = self._shown(), expanded(path or "report.html")
        chosen = entry.subjects()[subject]
        numbered = (wanted.with_stem(f"{wanted.stem}-{n}") for n in itertools.count(2))
        free = next(itertools.filterfalse(os.path.isfile, itertools.chain([wanted], numbered)))

        def offer(file: Path) -> None:
            self._tell(note=f"Wrote {file.resolve()}.")
            # The kernel may be on another machine.
            if file.is_file() and file.stat().st_size <= _LARGEST_DOWNLOAD:
                self.send({"is": "report", "name": file.name}, [file.read_bytes()])

        def write() -> Path:
            sound = audio and (entry.clip.audio if entry.clip else True)
            return report(chosen, free, audio=sound, redact=redact)

        self._start("Writing the report", write, offer)

    def _on_summary(self, subject: str, redact: bool) -> None:
        self.send({"is": "text", "text": summary(self._shown().subjects()[subject], redact=redact)})


class Bench(ipywidgets.VBox):
    """`a`, `b`, `comparison` and `explanation` are what it shows now, or None."""

    def __init__(self, setups: Mapping[str, BenchSide], audio: AudioSource | None) -> None:
        clip = None if audio is None else BenchAudio(read_audio(audio))
        self.stepper = Stepper()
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
