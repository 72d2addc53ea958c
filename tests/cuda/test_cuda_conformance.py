"""The conformance cases, with every decorated function on the GPU, and so also the eager ops on their results."""

import pytest
import test_conformance as shared

from autograph.runtime.optimize import options

CASES = [
    pytest.param(*run.values[:2], id=run.id.removesuffix("-cpu"), marks=run.marks)
    for run in shared.runs()
    if run.values[2] == "cpu"
]


@pytest.mark.sampled
@pytest.mark.parametrize(("path", "name"), CASES)
def test_case(gpu, path, name, monkeypatch):
    monkeypatch.setattr(options, "_chosen", {})
    try:
        shared.check(path, name, monkeypatch)
    finally:
        shared.casekit.tf.config.run_functions_eagerly(False)
