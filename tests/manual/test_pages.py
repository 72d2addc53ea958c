"""The README and the manual: their code runs, and what they name exists."""

import re
import shlex
import subprocess
import sys

import pages
import pytest
from pages import PAGES, ROOT

from autograph import cli

NEEDY = [page for page in PAGES if any("needs" in block.options for block in pages.blocks(page))]
MAKEFILE = (ROOT / "Makefile").read_text()


def on_each(chosen):
    return pytest.mark.parametrize("page", chosen, ids=lambda page: page.stem)


def anchors(page):
    """The names that GitHub gives to a page's headings."""
    headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def run(folder, *command):
    result = subprocess.run([sys.executable, *command], cwd=folder, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


@on_each([page for page in PAGES if page not in NEEDY])
def test_the_code_runs(page, tmp_path):
    run(tmp_path, pages.__file__, page)


@on_each(NEEDY)
def test_the_code_that_needs_an_extra_runs(page, tmp_path):
    """The suites that install more run this again."""
    run(tmp_path, pages.__file__, page)


def test_a_wrong_output_is_noticed(tmp_path):
    (tmp_path / "page.md").write_text("```python\nprint(12)\n```\n\n```text output\n1...3\n```\n")
    with pytest.raises(AssertionError, match=r"page\.md:5"):
        run(tmp_path, pages.__file__, "page.md")


@on_each(PAGES)
def test_commands_and_links_name_what_exists(page):
    text = page.read_text(encoding="utf-8")
    shell = "\n".join(block.text for block in pages.blocks(page) if block.language == "sh")
    assert {block.language for block in pages.blocks(page)} <= {"python", "console", "sh", "text", "json", "llvm"}
    for target in re.findall(r"`make ([a-z][\w-]*)", text) + re.findall(r"^make ([a-z][\w-]*)", shell, re.MULTILINE):
        assert f"\n{target}:" in MAKEFILE, target
    for path in re.findall(r"\b(?:examples|benchmarks|tests|tools)/[\w./-]*\w", shell):
        assert (ROOT / path).exists(), path
    for path in re.findall(r"`((?:autograph|tracing|runtime|examples|benchmarks|tests|tools)/[\w./-]*)`", text):
        assert (ROOT / path).exists(), path
    for arguments in re.findall(r"^autograph ([^&#\n]*)", shell, re.MULTILINE):
        cli._parse(shlex.split(arguments))
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", text, flags=re.DOTALL)
    for link, heading in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / link if link else page
        assert target.exists(), link
        assert not heading or heading in anchors(target), f"{link}#{heading}"


def test_the_readme_lists_every_page():
    assert {f"docs/{page.name}" for page in PAGES[1:]} <= set(re.findall(r"docs/[\w-]+\.md", PAGES[0].read_text()))


def test_the_api_reference_is_current(tmp_path):
    run(ROOT, "tools/write_reference.py", tmp_path / "api.md")
    same = (tmp_path / "api.md").read_bytes() == (ROOT / "docs" / "api.md").read_bytes()
    assert same, "Run `make reference`."
