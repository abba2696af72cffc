from workbench.analysis.comparison import Comparison
from workbench.views.pages import Shown, render


def show(comparison: Comparison) -> str:
    return render("cells/comparison.html", comparison=comparison, runs=Shown.pair(comparison))
