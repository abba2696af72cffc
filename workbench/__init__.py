"""Shows why a Whisper runtime produced the text it did.

    import workbench as wb

    bad = wb.trace("clip.wav", backend="trtllm", model="tiny", language="zh")
    good = wb.trace("clip.wav", backend="faster-whisper", model="tiny", language="zh")
    wb.report(wb.compare(bad, good), "loop.html")

The names here are the public interface. Each is imported on first use, so that the package
itself loads at once.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from workbench.analysis.comparison import Comparison as Comparison
    from workbench.analysis.comparison import compare as compare
    from workbench.analysis.findings import Finding as Finding
    from workbench.analysis.findings import inspect as inspect
    from workbench.backends.tracing import trace as trace
    from workbench.clips import bundled as bundled
    from workbench.errors import EngineError as EngineError
    from workbench.errors import InputError as InputError
    from workbench.settings import Settings as Settings
    from workbench.traces import Trace as Trace
    from workbench.traces import load as load
    from workbench.views import plots as plots
    from workbench.views.reporting import report as report

_HOMES = {
    "Comparison": "analysis.comparison",
    "EngineError": "errors",
    "Finding": "analysis.findings",
    "InputError": "errors",
    "Settings": "settings",
    "Trace": "traces",
    "bundled": "clips",
    "compare": "analysis.comparison",
    "inspect": "analysis.findings",
    "load": "traces",
    "plots": "views.plots",
    "report": "views.reporting",
    "trace": "backends.tracing",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'workbench' has no attribute {name!r}")
    module = import_module(f"workbench.{_HOMES[name]}")
    return module if _HOMES[name].endswith(f".{name}") else getattr(module, name)


def __dir__() -> list[str]:
    return __all__
