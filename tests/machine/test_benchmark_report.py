"""The benchmark's arithmetic and its report, on made-up figures."""

import importlib
import json
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

BENCHMARKS = Path(__file__).parents[2] / "benchmarks"


@pytest.fixture
def results(monkeypatch):
    monkeypatch.syspath_prepend(BENCHMARKS)
    times = {name: {"autograph": 1.0, "jax": 2.0, "tf": 8.0} for name in importlib.import_module("inputs").INPUTS}
    times["ode"]["jax"] = 0.5
    del times["mlp"]["autograph"]
    variants = {"gelu:tenfold": {"autograph": 18.0, "jax": 24.0}, "gelu:other_batch": {"autograph": 1.5}}
    context = {"libraries": ["autograph", "tf", "jax"], "problems": ["autograph mlp: no"], "machine": "an abacus"}
    memory = {name: {"autograph": 3.0} for name in times}
    return {"steady": times | variants, "first": times, "memory": memory, "host_calls": {}, "import": {}, **context}


def test_goals_are_met_only_by_complete_figures(results):
    goals = importlib.import_module("goals").goals(results)

    def goal(words):
        (found,) = (each for each in goals if words in each.title)
        return found.value, found.met, found.detail

    assert goal("mean of the first set") == (pytest.approx(2 ** (9 / 11)), True, "")
    assert goal("mean of the second set") == (pytest.approx(2), False, "1 of 10 not measured")
    assert goal("worst workload") == (0.5, False, "ode; 1 of 21 not measured")
    assert goal("Ten times the work")[0] == goal("signature")[0] == 1.5
    assert goal("import") == (None, False, "")


def test_fast_math_is_compared_with_the_peers_and_is_not_one(results):
    results["steady"]["dtw:fast_math"] = {"autograph": 0.25}
    lines = importlib.import_module("report").tables(results).splitlines()
    first, second, _ = (line for line in lines if "`dtw`" in line)
    assert first.replace("|", "").split() == ["`dtw`", "1000", "8000", "2000", "2.00", "250", "8.00"]
    assert second.replace("|", "").split() == ["`dtw`", "1000", "8000", "2000", "2.00"]


def test_the_report_replaces_only_its_part_of_the_page(results, tmp_path):
    figures, page = tmp_path / "results.json", tmp_path / "page.md"
    figures.write_text(json.dumps(results))
    page.write_text("Before\n<!-- results -->\nstale\n<!-- end of results -->\nAfter\n")
    subprocess.run([sys.executable, "-B", BENCHMARKS / "report.py", figures, "--page", page], check=True)
    text = page.read_text(encoding="utf-8")
    assert text.startswith("Before\n") and text.endswith("After\n")
    assert "stale" not in text and "an abacus" in text and "- autograph mlp: no" in text
    assert "0.500 (jax)" in ElementTree.parse(tmp_path / "page.svg").getroot().itertext()
