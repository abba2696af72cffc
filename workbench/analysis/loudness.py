"""When a window is loud, read from the features that its trace keeps."""

from __future__ import annotations

import numpy as np

from workbench.mel import FRAMES_PER_SECOND
from workbench.traces import Window

# In mel units, of which one is 40 dB.
_BELOW_PEAK = 0.45
_LEAST_SWING = 0.25


def is_whole(window: Window) -> bool:
    """Whether its frames are one stretch of the recording, with no silence filtered out."""
    return abs(window.end - window.start - window.seconds) < 0.03


def loud(window: Window, within: float = _BELOW_PEAK) -> np.ndarray | None:
    """For each frame, whether it is near the level of the window's syllables.

    None if the window has no features, or a level too steady to tell sound from pause.
    """
    if window.mel is None or not is_whole(window) or window.frames < FRAMES_PER_SECOND // 2:
        return None
    level = window.mel[:, : window.frames].astype(np.float32).max(axis=0)
    low, high = np.percentile(level, [5, 95])
    return level > max(high - within, (low + high) / 2) if high - low > _LEAST_SWING else None


def frames_between(window: Window, start: float, end: float) -> slice:
    """The window's frames between two times of the recording."""
    first, last = (max(0, round((t - window.start) * FRAMES_PER_SECOND)) for t in (start, end))
    return slice(first, last)
