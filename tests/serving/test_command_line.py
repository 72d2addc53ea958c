"""`autograph show`, `run` and the ways in which `serve` fails to start."""

import io
import json
import socket
import sys

import numpy as np
import pytest
from served import save_model

from autograph import cli


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("command_line")
    save_model(folder / "model", 2)
    np.save(folder / "doubles.npy", np.asfortranarray([[1.0, 2], [3, 4]]))
    np.save(folder / "big_endian.npy", np.array([[1, 2], [3, 4]], ">f4"))
    np.save(folder / "pickled.npy", np.array([{}], object))
    np.save(folder / "fraction.npy", np.float32(2.5))
    (folder / "cut.npy").write_bytes((folder / "doubles.npy").read_bytes()[:-3])
    (folder / "rows.json").write_text("[[1, 2], [3, 4]]", "utf-16")
    (folder / "a=b.json").write_text('{"x": [[1, 2], [3, 4]]}')
    return folder


@pytest.fixture
def command(folder, capsys, monkeypatch):
    def command(*words):
        try:
            status = cli.main(words)
        except SystemExit as stop:
            status = stop.code
        return status, *capsys.readouterr()

    monkeypatch.chdir(folder)
    monkeypatch.setenv("AUTOGRAPH_BACKEND", "interpreter")
    return command


def test_help_lists_the_commands(command):
    status, text, _ = command("--help")
    assert status == 0 and all(f"\n    {name} " in text for name in cli.COMMANDS)
    assert all(command(name, "--help")[0] == 0 for name in cli.COMMANDS)


def test_show_prints_the_signatures(command):
    status, text, _ = command("show", "model")
    assert status == 0
    assert "serving_default\n  input  x: float32[?, 2]\n  output y: float32[?, 2]\n" in text
    assert "halvings\n  input  n: int32[]\n  output steps: int32[]\n" in text


@pytest.mark.parametrize(
    "given",
    ["x=doubles.npy", "big_endian.npy", "x=rows.json", "a=b.json", "x=[[1,2],[3,4]]", '{"x": [[1,2],[3,4]]}', "-"],
)
def test_run_takes_arrays_and_json(command, given, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"[[1, 2], [3, 4]]")))
    status, text, _ = command("run", "model", given)
    assert (status, json.loads(text)) == (0, {"y": [[2, 4], [6, 8]]})


def test_run_writes_another_signature_to_a_file(command):
    words = "--signature", "mixed", "count=[7]", "flag=[true]", "--output", "out.npz", 'text=["a=b"]'
    assert command("run", "model", *words) == (0, "", "")
    with np.load("out.npz") as saved:
        assert (saved["kept"].dtype, saved["kept"].tolist(), saved["echo"].tolist()) == (np.uint8, [7], [b"a=b"])


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        ("", "required: COMMAND"),
        ("shwo model", "invalid choice"),
        ("show nowhere", "no saved model in nowhere"),
        ("run model", 'lacks the input "x"'),
        ("run model z=1", 'no input "z"'),
        ("run model x=[] x=[]", '"x" is given twice'),
        ("run model x=[[1,2,3]]", "must be float32[?, 2]"),
        ("run model x=absent.npy", "Cannot read absent.npy: No such file"),
        ("run model x=pickled.npy", "Cannot read pickled.npy"),
        ("run model x=cut.npy", "Cannot read cut.npy"),
        ("run model x=[[1,", "not JSON"),
        ("run model x=[] --bogus", "unrecognized arguments: --bogus"),
        ("run model --signature=other", 'no signature "other"'),
        ("run model fraction.npy --signature=halvings", "cannot hold 2.5"),
        ("run model n=-1 --signature=halvings", "n must not be negative"),
        ("serve --model_base_path=nowhere", "nowhere is not a folder"),
        ("serve --model_base_path=model", "itself a saved model"),
        ("serve --model_base_path=. --port=8500", "gRPC is not offered"),
        ("serve --model_base_path=. --rest_api_port=70000", "not between 0 and 65535"),
    ],
)
def test_a_failure_is_one_line(command, words, complaint):
    status, text, errors = command(*words.split())
    assert status != 0 and text == ""
    assert complaint in errors and errors.count("\n") == 1


def test_a_port_in_use_is_reported(command):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        status, _, errors = command("serve", "--model_base_path=.", f"--rest_api_port={port}")
    assert (status, errors) == (
        1,
        f"autograph serve: Cannot listen on port {port} of 127.0.0.1: Address already in use.\n",
    )


def test_a_missing_extra_names_the_command_that_installs_it(command, monkeypatch):
    monkeypatch.setitem(sys.modules, "uvicorn", None)
    status, _, errors = command("serve", "--model_base_path=.")
    assert status == 1 and "pip install '.[serve]'" in errors
