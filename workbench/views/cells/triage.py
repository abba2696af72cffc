from workbench.experiments.sweeping.triaging import Triage
from workbench.views import sweep_tables
from workbench.views.pages import render


def show(triage: Triage) -> str:
    return render("cells/triage.html", triage=triage, tables=sweep_tables)
