"""A real engine's run with its time, and the hardware that the time was taken on."""

from __future__ import annotations

import os
import platform
import re
import sys
from functools import cache
from pathlib import Path

from workbench.audio import Audio
from workbench.backends import stopwatch
from workbench.backends.setup import Setup
from workbench.backends.trace import run_setup
from workbench.traces import Trace

_MOST_WARM_UPS = 2  # the first replay in a process makes faster-whisper load a second time
_LONG_SECONDS = 30  # in a run this long, the second or so of warming up is lost


def timed_run(setup: Setup, audio: Audio, replay: bool) -> tuple[Trace, float | None]:
    """A run that warmed the engine up is made again."""
    for _ in range(_MOST_WARM_UPS + 1):
        with stopwatch.timing() as reading:
            run = run_setup(setup, audio, replay=replay, listen=False)
        if not reading.cold or (reading.seconds or 0) > _LONG_SECONDS:
            break
    return run, reading.seconds


def hardware(setup: Setup) -> str:
    if setup.options.get("server"):
        return "a server, over the network"
    torch = sys.modules.get("torch")
    if setup.device != "cpu" and torch and torch.cuda.is_available():
        index = int(setup.device.partition(":")[2] or 0)
        return f"{_processor()} with {torch.cuda.get_device_name(index)}"
    return _processor()


@cache
def _processor() -> str:
    name, facts = platform.processor() or platform.machine(), Path("/proc/cpuinfo")
    if facts.is_file() and (found := re.search(r"model name\s*: (.+)", facts.read_text())):
        name = " ".join(found[1].split())
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return f"{name} (1 core)" if cores == 1 else f"{name} ({cores} cores)"
