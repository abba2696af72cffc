import nbclient
import nbformat

CODE = """
import time
from workbench.progress import bar
with bar("Working", 10, "s") as progress:
    time.sleep(2.1)
    progress.update(9)
    time.sleep(0.1)
"""


def test_a_bar_that_ends_short_of_its_total_leaves_nothing_in_a_saved_notebook():
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(CODE)])
    nbclient.execute(notebook)
    (shown,) = notebook.cells[0].outputs
    assert shown.data == {} and "widgets" not in notebook.metadata
    nbformat.validate(notebook)
