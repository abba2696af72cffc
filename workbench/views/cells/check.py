from workbench.backends.checking import Check
from workbench.views.pages import render


def show(findings: Check) -> str:
    return render("cells/check.html", findings=findings)
