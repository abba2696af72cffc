"""Keeps a long run's memory flat under glibc.

Each window leaves a few small arrays between the encoder's large freed blocks, which the allocator
then neither reuses nor returns: about 2 MB a window on tiny.
"""

import ctypes
import itertools
import sys

_trim = getattr(ctypes.CDLL(None), "malloc_trim", None) if sys.platform == "linux" else None
_calls = itertools.count(1)
_EVERY = 3  # windows; pages that are given back must be fetched again


def tidy() -> None:
    if _trim:
        _trim(0)


def tidy_now_and_then() -> None:
    if next(_calls) % _EVERY == 0:
        tidy()
