"""The runtimes: one folder each, and one entry here."""

from workbench.backends.declaration import Backend
from workbench.backends.faster_whisper import FasterWhisper
from workbench.backends.trtllm import TensorRTLLM
from workbench.errors import unknown

BACKENDS: dict[str, Backend] = {b.name: b for b in (FasterWhisper(), TensorRTLLM())}


def backend_named(name: str) -> Backend:
    if name not in BACKENDS:
        raise unknown("backend", name, BACKENDS)
    return BACKENDS[name]
