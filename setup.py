"""`tracing/` and `runtime/` lie beside `autograph/`, and are installed inside it. The rest is in pyproject.toml.

The links in `autograph/` say the same to type checkers and editors, but a zip of the repository loses links.
"""

from setuptools import find_packages, setup

INSIDE = ("tracing", "runtime")
found = find_packages(include=[f"{name}*" for name in ("autograph", *INSIDE)])

setup(
    packages=sorted({name if name.startswith("autograph") else f"autograph.{name}" for name in found}),
    package_dir={"autograph": "autograph", **{f"autograph.{name}": name for name in INSIDE}},
)
