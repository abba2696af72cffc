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
    from workbench.backends.capturing import capture as capture
    from workbench.backends.checking import check as check
    from workbench.backends.replaying import replay as replay
    from workbench.backends.setups import compare_setups as compare_setups
    from workbench.backends.tracing import trace as trace
    from workbench.clips import bundled as bundled
    from workbench.errors import EngineError as EngineError
    from workbench.errors import InputError as InputError
    from workbench.experiments.branching import branch as branch
    from workbench.experiments.explaining.explanation import Explanation as Explanation
    from workbench.experiments.explaining.investigation import explain as explain
    from workbench.experiments.rerunning import rerun as rerun
    from workbench.experiments.shrinking import shrink as shrink
    from workbench.experiments.sweeping import sweep as sweep
    from workbench.experiments.sweeping import triage as triage
    from workbench.settings import Settings as Settings
    from workbench.traces import Trace as Trace
    from workbench.traces import load as load
    from workbench.views import plots as plots
    from workbench.views.captions import subtitles as subtitles
    from workbench.views.reporting import report as report
    from workbench.views.summarising import summary as summary
    from workbench.views.widgets import bench as bench
    from workbench.views.widgets import stepper as stepper

_HOMES = {
    "Comparison": "analysis.comparison",
    "EngineError": "errors",
    "Explanation": "experiments.explaining.explanation",
    "Finding": "analysis.findings",
    "InputError": "errors",
    "Settings": "settings",
    "Trace": "traces",
    "bench": "views.widgets",
    "branch": "experiments.branching",
    "bundled": "clips",
    "capture": "backends.capturing",
    "check": "backends.checking",
    "compare": "analysis.comparison",
    "compare_setups": "backends.setups",
    "explain": "experiments.explaining.investigation",
    "inspect": "analysis.findings",
    "load": "traces",
    "plots": "views.plots",
    "replay": "backends.replaying",
    "report": "views.reporting",
    "rerun": "experiments.rerunning",
    "shrink": "experiments.shrinking",
    "stepper": "views.widgets",
    "subtitles": "views.captions",
    "summary": "views.summarising",
    "sweep": "experiments.sweeping",
    "trace": "backends.tracing",
    "triage": "experiments.sweeping",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'workbench' has no attribute {name!r}")
    module = import_module(f"workbench.{_HOMES[name]}")
    return module if _HOMES[name].endswith(f".{name}") else getattr(module, name)


def __dir__() -> list[str]:
    return __all__
