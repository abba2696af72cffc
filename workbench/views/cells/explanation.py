from workbench.experiments.explaining.explanation import Explanation
from workbench.views.pages import render


def show(explanation: Explanation) -> str:
    return render("cells/explanation.html", explanation=explanation)
