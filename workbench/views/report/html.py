"""`report`: one HTML file that needs no kernel and no network."""

from __future__ import annotations

import base64
from pathlib import Path
from typing import Any

from workbench import plugins
from workbench.audio import Audio, AudioSource, flac_bytes
from workbench.errors import InputError
from workbench.files import REPORT_SUFFIXES, PathLike, replacing, writable
from workbench.traces import Trace, recording_of
from workbench.views import pages
from workbench.views.focus import first_difference
from workbench.views.fonts import embedded_font
from workbench.views.report import redaction
from workbench.views.report.data import Digest, ReportData, Subject, digest, sources_of
from workbench.views.report.summary import summary
from workbench.views.runs import difference_in, overlaid, overlay_picture, overview_picture

_LONGEST_AUDIO_MINUTES = 60


def report(
    subject: Subject,
    path: PathLike,
    *,
    audio: bool | AudioSource = False,
    redact: bool = False,
) -> Path:
    """Write a report on an explanation, a comparison or traces.

    Two traces are compared.

    The suffix of `path` decides: `.html` gives the page, and `.md` what `summary` returns.
    `audio` embeds the recording: True finds it where it was traced, or else give it here.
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
        sounds = _sounds(traces, None if isinstance(audio, bool) else audio) if with_audio else []
        body = pages.render("report-body.html", **vars(data), sounds=sounds)
        title = " and ".join(run.title for run in data.runs)
    page = pages.render("report.html", body=body, title=title, font=embedded_font(body))
    return _written(page, file)


def _written(text: str, file: Path) -> Path:
    with replacing(file) as stream:
        stream.write(text.encode(errors="replace"))
    return file


def _sounds(traces: list[Trace], given: AudioSource | None) -> list[tuple[str, str]]:
    """Each distinct recording: its name, and itself as FLAC in base64."""
    found: dict[str, Audio] = {}
    for trace in traces:
        if recording := recording_of(trace, given):
            found[recording.sha256] = recording
    if not found:
        raise InputError("The traced audio is not at hand. Give its path in place of True.")
    if (minutes := sum(each.seconds for each in found.values()) / 60) > _LONGEST_AUDIO_MINUTES:
        raise InputError(
            f"The audio lasts {minutes:.0f} minutes, and a report embeds {_LONGEST_AUDIO_MINUTES} "
            "at most. Cut it down with shrink."
        )
    return [
        (each.name, base64.b64encode(flac_bytes(each.samples)).decode()) for each in found.values()
    ]


def _blank_figures(data: ReportData, gist: Digest) -> dict[str, Any]:
    """The plots of a redacted report, drawn from the blank traces."""
    blanks = [run.trace for run in gist.runs]
    pair, overlay = overlaid(data.runs), None
    if pair:
        a, b = map(redaction.blank_focus, pair, blanks)
        overlay = overlay_picture((a, b), first_difference(*pair), [run.name for run in gist.runs])
    sections = [
        {
            "run": run,
            "line": run.timeline,
            "attempts": [redaction.blank_focus(focus, run.trace) for focus in shown.attempts],
            "figures": [
                overview_picture(
                    redaction.blank_focus(focus, run.trace),
                    run.colour,
                    difference_in(focus, side, pair),
                    run.findings,
                )
                for focus in shown.focuses
            ],
        }
        for side, (shown, run) in enumerate(zip(data.runs, gist.runs, strict=True))
        if run.trace.windows or run.timeline
    ]
    return {"overlay": overlay, "sections": sections}
