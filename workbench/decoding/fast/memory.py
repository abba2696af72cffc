"""Caches that are bounded in bytes, and a heap that stays flat through a long run."""

import ctypes
import hashlib
import itertools
import sys
import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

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


class ArrayCache(OrderedDict[Hashable, Any]):
    """Drops the least recently used first, but never the latest."""

    def __init__(self, most_bytes: int) -> None:
        super().__init__()
        self.most_bytes, self._bytes, self._lock = most_bytes, 0, threading.RLock()

    def computed(self, key: Hashable, compute: Callable[[], Any]) -> Any:
        with self._lock:
            if key not in self:
                self[key] = compute()
                self._bytes += self[key].nbytes
            self.move_to_end(key)
            while self._bytes > self.most_bytes and len(self) > 1:
                self._bytes -= self.popitem(last=False)[1].nbytes
            return self[key]

    def clear(self) -> None:
        with self._lock:
            super().clear()
            self._bytes = 0
