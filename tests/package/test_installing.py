"""The package as a new user gets it: in a new environment, outside the checkout, with no compiler on PATH."""

import os
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PACKAGES = ("autograph", "tracing", "runtime")
PIP = (sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check")


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """A copy of the working tree, so that what is tested need not have been committed."""
    copy = tmp_path_factory.mktemp("repository")
    for name in PACKAGES:
        shutil.copytree(ROOT / name, copy / name, symlinks=True, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "setup.py", "README.md"):
        shutil.copy(ROOT / name, copy)
    git = ["git", "-C", copy, "-c", "user.name=test", "-c", "user.email=test@localhost"]
    for command in (["init", "--quiet"], ["add", "."], ["commit", "--quiet", "--message=Copy"]):
        subprocess.run([*git, *command], check=True)
    return copy


@pytest.fixture(scope="module")
def wheel(repository, tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    subprocess.run([*PIP, "wheel", "--no-deps", "--wheel-dir", folder, repository], check=True)
    (built,) = folder.iterdir()
    return built


@pytest.fixture(scope="module", params=["wheel", "git", "zip", "editable"])
def user(request, repository, wheel, tmp_path_factory):
    """A function that runs a command as someone who has installed the package, and has nothing else on PATH."""
    home = tmp_path_factory.mktemp("home")
    commands = home / "environment" / "bin"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", commands.parent], check=True)
    (commands / "git").symlink_to(shutil.which("git"))
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"} | {"PATH": str(commands)}

    def run(*command):
        return subprocess.run(command, cwd=home, env=environment, capture_output=True, text=True)

    sources = {"wheel": [wheel], "git": [f"git+{repository.as_uri()}"], "zip": [home / "source.zip"]}
    subprocess.run(["git", "-C", repository, "archive", "--output", home / "source.zip", "HEAD"], check=True)
    source = sources.get(request.param, ["--editable", repository])
    installed = run(*PIP, "--python", commands / "python", "install", "--no-compile", *source)
    assert installed.returncode == 0, installed.stderr
    return run


def test_the_wheel_is_pure_python_and_has_every_file(wheel, repository):
    tracked = subprocess.check_output(["git", "-C", repository, "ls-files", *PACKAGES], text=True).split()
    files = {f"autograph/{name.removeprefix('autograph/')}" for name in tracked if not (repository / name).is_symlink()}
    packed = {name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info/" not in name}
    assert wheel.name.endswith("-py3-none-any.whl")
    assert packed == files >= {"autograph/py.typed", "autograph/tracing/tensor.py"}


def test_the_readmes_example_runs_beside_modules_with_the_names_of_our_folders(user, tmp_path):
    for name in ("runtime", "tracing"):
        (tmp_path / f"{name}.py").write_text("raise SystemExit(1)")
    code, output = re.findall(r"```(?:python|text output)\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)[:2]
    (tmp_path / "example.py").write_text(code)
    result = user("python", tmp_path / "example.py")
    assert (result.stdout, result.stderr) == (output, "")


def test_the_command_is_installed(user):
    assert {"code", "explain", "show", "run", "serve", "cache", "info"} <= set(
        user("autograph", "--help").stdout.split()
    )
    assert user("autograph", "info").returncode == 0


def test_a_missing_extra_names_the_command_that_installs_it(user):
    def failure(code):
        return user("python", "-c", f"import autograph as tf; {code}").stderr

    assert "pip install '.[serve]'" in user("autograph", "serve", "--model_base_path=.").stderr
    assert "pip install '.[onnx]'" in failure(
        "tf.onnx.export(tf.function(tf.abs).get_concrete_function(tf.ones([])), 'model.onnx')"
    )
    assert "pip install '.[ray]'" in failure("tf.distribute.map(tf.abs, [1])")
    assert "pip install '.[cuda]'" in failure(
        "tf.config.set_soft_device_placement(False); tf.device('GPU:0').__enter__(); tf.ones([2]) + 1"
    )
