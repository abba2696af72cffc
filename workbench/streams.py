"""Keeps standard output for a command's result."""

import atexit
import contextlib
import ctypes
import os
import sys
from collections.abc import Iterator


@contextlib.contextmanager
def stdout_to_stderr(until_exit: bool = False) -> Iterator[None]:
    """Also for compiled code, which writes to descriptor 1 itself, as TensorRT-LLM's log does.

    An engine logs again as it is unloaded. `until_exit` sends that to standard error too.
    """
    stream = sys.stdout
    stream.flush()
    kept = os.dup(1)
    os.dup2(2, 1)
    try:
        with contextlib.redirect_stdout(sys.stderr):
            yield
    finally:
        stream.flush()
        if os.name == "posix":
            ctypes.CDLL(None).fflush(None)
        os.dup2(kept, 1)
        os.close(kept)
        if until_exit:
            atexit.register(os.dup2, 2, 1)
