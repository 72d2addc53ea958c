import runpy
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]


def test_the_manuals_examples_print_what_it_says(cluster, monkeypatch, tmp_path):
    monkeypatch.setenv("AUTOGRAPH_TEST_CLUSTER", "1")
    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])  # Running a page replaces it.
    monkeypatch.chdir(tmp_path)
    pages, page = runpy.run_path(str(ROOT / "tests" / "manual" / "pages.py")), ROOT / "docs" / "distribution.md"
    assert sum(block.language == "python" and pages["can_run"](block) for block in pages["blocks"](page)) == 4
    pages["run"](page)
