"""A span of a recording, to be listened to: levelled, since a fault often lies in faint speech."""

from __future__ import annotations

import base64
import io

import numpy as np
from markupsafe import Markup

from workbench.analysis.findings import clock
from workbench.audio import RATE, Audio
from workbench.decoding.voice import Levelled

_MARGIN = 0.3  # seconds on either side, since a word's time is known to about that
_SHORTEST = 2.0  # seconds; less is over before the ear has settled
_LONGEST = 30.0  # seconds, which is one window


def played_span(recording: Audio, start: float, end: float | None) -> tuple[float, float]:
    """The seconds to play for a span: a little wider, within the recording, and not too long."""
    start = max(0.0, min(start - _MARGIN, recording.seconds - _SHORTEST))
    end = max(start + _SHORTEST, 0.0 if end is None else end + _MARGIN)
    return start, min(end, start + _LONGEST, recording.seconds)


def to_hear(recording: Audio) -> np.ndarray:
    """Where its channels cancel, one of them alone: that is what a person hears."""
    return (recording.one_channel or recording).samples


def audible(samples: np.ndarray, start: float, end: float) -> np.ndarray:
    """These seconds of a recording, at the loudness at which the listener heard them."""
    part = Levelled(samples)[round(start * RATE) : round(end * RATE)]
    return part / max(1.0, float(np.abs(part).max(initial=0)))


def hear_button(start: float, end: float) -> Markup:
    """For a widget, whose page asks the kernel for the sound."""
    return Markup(
        '<button class="hear" data-start="{}" data-end="{}" title="Play it, levelled">Hear</button>'
    ).format(float(start), float(end))


def player(recording: Audio, start: float, end: float | None = None) -> Markup:
    """HTML that plays a span, levelled, with no script. It takes about 5 kB a second."""
    import soundfile

    start, end = played_span(recording, start, end)
    stream = io.BytesIO()
    soundfile.write(stream, audible(to_hear(recording), start, end), RATE, format="MP3")
    return Markup(
        '<span class="player hint"><audio controls preload="metadata" aria-label="{times}" '
        'src="data:audio/mpeg;base64,{sound}"></audio> <small>{times}, levelled</small></span>'
    ).format(
        times=f"{clock(start)} to {clock(end)}", sound=base64.b64encode(stream.getvalue()).decode()
    )
