from workbench.backends.setups import Setups
from workbench.views.pages import render


def show(setups: Setups) -> str:
    return render("cells/setups.html", setups=setups)
