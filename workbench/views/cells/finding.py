from workbench.analysis.findings import Finding
from workbench.views.pages import render


def show(finding: Finding) -> str:
    return render("cells/finding.html", finding=finding)
