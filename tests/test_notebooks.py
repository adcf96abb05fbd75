"""To save new outputs: python -m tests.test_notebooks [NOTEBOOK ...]."""

import re
import sys
from pathlib import Path

import nbclient
import nbformat
import pytest

NOTEBOOKS = sorted(Path(__file__).parent.parent.glob("notebooks/*.ipynb"))
MODELS = {"embedded": r"load_client\(", "embedder": r"LocalEmbedder\(|routing=True"}
each_notebook = pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)


def executed(path):
    notebook = nbformat.read(path, as_version=4)
    options = {"timeout": None, "coalesce_streams": True, "record_timing": False}
    return nbclient.execute(notebook, cwd=str(Path(path).parent), **options)


def check(notebook):
    cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
    outputs = [output for cell in cells for output in cell.outputs]
    assert [cell.execution_count for cell in cells] == list(range(1, len(cells) + 1))
    assert any("image/svg+xml" in output.get("data", ()) for output in outputs)
    assert "error" not in {output.output_type for output in outputs}
    printed = "".join(output.get("text", "") for output in outputs)
    assert re.search(r"^Model: \S", printed, re.M) or "uses no model" in notebook.cells[0].source


@each_notebook
def test_it_was_saved_from_one_whole_run_that_names_its_model(path):
    check(nbformat.read(path, as_version=4))
    assert "site-packages" not in path.read_text(encoding="utf-8")


@pytest.mark.notebooks
@pytest.mark.real_model
@pytest.mark.timeout(1200)
@each_notebook
def test_it_runs_on_the_embedded_model(path, request):
    source = path.read_text(encoding="utf-8")
    for fixture, sign in MODELS.items():
        if re.search(sign, source):
            request.getfixturevalue(fixture)  # which skips if the hub doesn't serve it
    check(executed(path))


if __name__ == "__main__":
    for file in sys.argv[1:] or NOTEBOOKS:
        nbformat.write(executed(file), file)
