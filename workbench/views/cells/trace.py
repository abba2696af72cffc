from workbench.traces import Trace
from workbench.views.pages import Shown, render


def show(trace: Trace) -> str:
    return render("cells/trace.html", run=Shown.alone(trace))
