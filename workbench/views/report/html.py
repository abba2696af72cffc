"""`report`: one HTML file that needs no kernel and no network."""

from __future__ import annotations

import base64
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

from workbench import plugins
from workbench.audio import Audio, AudioSource, flac_bytes
from workbench.errors import InputError
from workbench.files import REPORT_SUFFIXES, PathLike, replacing, writable
from workbench.traces import Trace, recording_of
from workbench.views import pages
from workbench.views.fonts import embedded_font
from workbench.views.report import redaction
from workbench.views.report.data import Digest, ReportData, Subject, digest, sources_of
from workbench.views.report.summary import summary
from workbench.views.runs import RunView, overview_picture, pair_picture
from workbench.views.sound import player

_LONGEST_AUDIO_MINUTES = 60


def report(
    subject: Subject,
    path: PathLike,
    *,
    audio: bool | AudioSource = False,
    redact: bool = False,
) -> Path:
    """Write a report on an explanation, a comparison, what `inspect` found, or traces.

    Two traces are compared.

    The suffix of `path` decides: `.html` gives the page, and `.md` what `summary` returns.
    `audio` puts a player beside each finding, and embeds a recording of up to an hour whole:
    True finds it where it was traced, or else give it here.
    `redact` leaves out audio, spectrogram, paths, text and token ids.
    """
    if verbs := plugins.taking(subject):
        return Path(verbs.report(subject, path, audio=audio, redact=redact))
    with_audio = audio is not False and audio is not None
    if with_audio and redact:
        raise InputError("A redacted report holds no audio. Ask for one or the other.")
    inputs = [*sources_of(subject), audio]
    keep = tuple(source for source in inputs if isinstance(source, str | Path))
    file = writable(path, keep=keep, suffixes=REPORT_SUFFIXES)
    if file.suffix.lower() in (".md", ".markdown"):
        if with_audio:
            raise InputError("A Markdown summary holds no audio. Write an HTML report.")
        return _written(summary(subject, redact=redact), file)
    data = ReportData.of(subject)
    traces = [run.trace for run in data.runs]
    writable(path, keep=tuple(t.audio.path for t in traces if t.audio and t.audio.path))
    if redact:
        gist = digest(data, redact=True)
        title = " and ".join(run.title for run in gist.runs)
        body = pages.render("report-redacted.html", gist=gist, **_blank_figures(data, gist))
    else:
        sounds: list[tuple[str, str | None]] = []
        if with_audio:
            recordings = _recordings(traces, None if isinstance(audio, bool) else audio)
            data = replace(data, runs=list(map(_with_players, data.runs, recordings)))
            sounds = _whole_sounds(recordings)
        body = pages.render("report-body.html", **vars(data), sounds=sounds)
        title = " and ".join(run.title for run in data.runs)
    page = pages.render("report.html", body=body, title=title, font=embedded_font(body))
    return _written(page, file)


def _written(text: str, file: Path) -> Path:
    with replacing(file) as stream:
        stream.write(text.encode(errors="replace"))
    return file


def _recordings(traces: list[Trace], given: AudioSource | None) -> list[Audio | None]:
    """Each run's. A transcript that names no audio is taken to be of the other run's."""
    found = [recording_of(trace, given) for trace in traces]
    if (first := next(filter(None, found), None)) is None:
        raise InputError("The traced audio is not at hand. Give its path in place of True.")
    return [own if trace.audio else own or first for trace, own in zip(traces, found, strict=True)]


def _with_players(run: RunView, recording: Audio | None) -> RunView:
    return replace(run, sound=cache(partial(player, recording))) if recording else run


def _whole_sounds(recordings: list[Audio | None]) -> list[tuple[str, str | None]]:
    """Each distinct recording: its name, and itself as FLAC in base64 unless it is too long."""
    distinct = {each.sha256: each for each in recordings if each}.values()
    if sum(each.seconds for each in distinct) > 60 * _LONGEST_AUDIO_MINUTES:
        return [(each.name, None) for each in distinct]
    return [(each.name, base64.b64encode(flac_bytes(each.samples)).decode()) for each in distinct]


def _blank_figures(data: ReportData, gist: Digest) -> dict[str, Any]:
    """The plots of a redacted report, drawn from the blank traces."""
    pair, overlay = data.pair, None
    if pair and pair.aligned:
        a, b = map(redaction.blank_focus, pair.aligned.sides, (run.trace for run in gist.runs))
        overlay = pair_picture(replace(pair.aligned, sides=(a, b)), gist.runs)
    sections = [
        {
            "run": run,
            "line": run.timeline,
            "attempts": [redaction.blank_focus(focus, run.trace) for focus in shown.attempts],
            "figures": [
                overview_picture(
                    redaction.blank_focus(focus, run.trace),
                    run.colour,
                    pair.fork_in(focus, side) if pair else None,
                    run.findings,
                )
                for focus in shown.focuses
            ],
        }
        for side, (shown, run) in enumerate(zip(data.runs, gist.runs, strict=True))
        if run.trace.windows or run.timeline
    ]
    return {"overlay": overlay, "sections": sections}
