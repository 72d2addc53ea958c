"""Staging is the same for every back end, so these tests use the quick one unless they ask for `backend`."""

import os

import pytest


@pytest.fixture(autouse=True)
def interpreter_by_default(request, monkeypatch):
    if "backend" not in request.fixturenames and not os.environ.get("AUTOGRAPH_BACKEND"):
        monkeypatch.setenv("AUTOGRAPH_BACKEND", "interpreter")
