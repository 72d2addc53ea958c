"""Fixtures that every test can use."""

import os

import pytest

# A test of compiled behaviour must fail if the function ran in Python. Child processes inherit this.
os.environ["AUTOGRAPH_STRICT"] = "1"


@pytest.fixture
def fallback(monkeypatch):
    """Let functions fall back to Python, as they do by default."""
    monkeypatch.delenv("AUTOGRAPH_STRICT")


@pytest.fixture(params=["interpreter", "cpu"])
def backend(request, monkeypatch):
    """Run the test once on each back end."""
    monkeypatch.setenv("AUTOGRAPH_BACKEND", request.param)
    return request.param


@pytest.fixture(autouse=True, scope="session")
def private_code_cache(tmp_path_factory):
    """Keep the tests out of the user's cache of machine code."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AUTOGRAPH_CACHE_DIR", str(tmp_path_factory.mktemp("code_cache")))
        yield
