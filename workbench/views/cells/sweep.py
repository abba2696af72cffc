from workbench.experiments.sweeping.results import Sweep
from workbench.views import sweep_tables
from workbench.views.pages import render


def show(sweep: Sweep) -> str:
    return render("cells/sweep.html", sweep=sweep, tables=sweep_tables)
