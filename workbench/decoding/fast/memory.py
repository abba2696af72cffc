"""Caches that are bounded in bytes, and a heap that stays flat through a long run."""

import ctypes
import hashlib
import itertools
import sys
import threading
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np
from cachetools import LRUCache

# Under glibc, each window leaves a few small arrays between the encoder's large freed blocks,
# which the allocator then neither reuses nor returns: about 2 MB a window on tiny.
_trim = getattr(ctypes.CDLL(None), "malloc_trim", None) if sys.platform == "linux" else None
_calls = itertools.count(1)


def trim_heap(every: int = 1) -> None:
    """Give freed pages back, on one call in `every`: they cost time to fetch again."""
    if _trim and next(_calls) % every == 0:
        _trim(0)


def digest(array: np.ndarray) -> bytes:
    return hashlib.sha256(np.ascontiguousarray(array).data).digest()


class ArrayCache(LRUCache[Hashable, Any]):
    def __init__(self, most_bytes: int) -> None:
        super().__init__(most_bytes, lambda array: min(array.nbytes, most_bytes))
        self._lock = threading.RLock()

    def computed(self, key: Hashable, compute: Callable[[], Any]) -> Any:
        with self._lock:
            if key not in self:
                self[key] = compute()
            return self[key]
