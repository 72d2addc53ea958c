"""The check of circles of imports that `make lint` runs."""

import runpy
from pathlib import Path

import pytest

main = runpy.run_path(str(Path(__file__).parents[2] / "tools" / "import_cycles.py"))["main"]


@pytest.mark.parametrize(
    ("way_back", "closes"),
    [
        ("import shop.first", True),
        ("from shop import first", True),
        ("from shop.first import thing", True),
        ("from ..first import thing", True),
        ("def f():\n    from shop import first", True),
        ("import shop\ndef f():\n    return shop.first.thing", True),
        ("if TYPE_CHECKING:\n    from shop import first", False),
        ("if TYPE_CHECKING:\n    pass\nelse:\n    from shop import first", True),
        ("import os", False),
    ],
)
def test_a_circle_is_found_however_it_is_closed(way_back, closes, tmp_path):
    shop = tmp_path / "shop"
    (shop / "inner").mkdir(parents=True)
    files = {"__init__": "", "inner/__init__": "", "first": "from . import second", "second": "import shop.inner.third"}
    for name, text in (files | {"inner/third": way_back}).items():
        (shop / f"{name}.py").write_text(text)

    assert main("2", str(shop)) == (
        "The largest circle of imports has 3 files, and the limit is 2." if closes else None
    )
    assert main("3", str(shop)) is None
