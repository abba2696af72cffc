"""Where CTranslate2 can run. Its own "auto" asks only whether a driver sees a GPU."""

import ctypes
import sys
import warnings

import ctranslate2
from packaging.version import Version


def device_for(device: str) -> str:
    if device != "auto":
        return device
    if not ctranslate2.get_cuda_device_count():
        return "cpu"
    for library in _libraries():
        try:
            ctypes.CDLL(library, winmode=0)  # 0 searches PATH on Windows, as CTranslate2 does
        except OSError:
            warnings.warn(
                f"This machine has a GPU, but not {library}, which CTranslate2 needs to use it. "
                "faster-whisper runs on the CPU.",
                stacklevel=2,
            )
            return "cpu"
    return "cuda"


def _libraries() -> list[str]:
    """It loads these only in its first computation, and a missing cuDNN ends the process."""
    windows = sys.platform == "win32"
    names = ["cublas64_12.dll" if windows else "libcublas.so.12"]
    if Version(ctranslate2.__version__) < Version("4.6.3"):
        names.append("cudnn_ops64_9.dll" if windows else "libcudnn_ops.so.9")
    return names
