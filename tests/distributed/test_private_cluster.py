"""A program with no cluster of its own, which is then interrupted."""

import os
import runpy
import signal
import subprocess
import sys
import time
from pathlib import Path

EXAMPLE = Path(__file__).parents[2] / "examples" / "distributed.py"
PROGRAM = """
import os, signal, ray, autograph as tf

signal.signal(signal.SIGINT, signal.default_int_handler)

def spin(n):
    while n > 0:
        n = n % 7 + 1
    return n

home = os.environ["HOME"]
tf.distribute.map(spin, [0])
assert os.environ["HOME"] == home and ray.nodes()[0]["NodeManagerAddress"] == "127.0.0.1"
worker = ray.get(ray.remote(lambda: dict(os.environ)).remote())
assert os.listdir(worker["HOME"]) == ["ray_bootstrap_config.yaml"] and worker["RAY_USAGE_STATS_ENABLED"] == "0"
print("spinning", flush=True)
tf.distribute.map(spin, [1] * 9)
"""


def processes_in(session):
    found = []
    for stat in Path("/proc").glob("[0-9]*/stat"):
        try:
            state, _, _, owner = stat.read_text().rpartition(")")[2].split()[:4]
        except OSError:
            continue
        found += [int(stat.parent.name)] * (int(owner) == session and state != "Z")
    return found


def test_it_stays_on_loopback_and_ctrl_c_leaves_no_process(tmp_path):
    (script := tmp_path / "program.py").write_text(PROGRAM)
    (home := tmp_path / "home").mkdir()
    environment = {name: value for name, value in os.environ.items() if not name.startswith("RAY_")}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    program = subprocess.Popen(
        [sys.executable, script], env=environment | {"HOME": str(home)}, start_new_session=True, **pipes
    )
    try:
        assert "spinning\n" in iter(program.stdout.readline, ""), program.stderr.read()
        assert len(processes_in(program.pid)) > 3
        time.sleep(1)
        program.send_signal(signal.SIGINT)
        assert "KeyboardInterrupt" in program.communicate(timeout=60)[1]
        deadline = time.monotonic() + 20
        while processes_in(program.pid) and time.monotonic() < deadline:
            time.sleep(0.1)
        assert not processes_in(program.pid) and not list(home.iterdir())
    finally:
        for left in processes_in(program.pid):
            os.kill(left, signal.SIGKILL)


def test_the_example_runs_in_the_users_cluster_and_leaves_it_alone(cluster, capsys):
    before = dict(os.environ)
    runpy.run_path(str(EXAMPLE), run_name="__main__")
    lines = [
        line
        for line in capsys.readouterr().out.splitlines()
        if line.startswith(("sweep", "mirrored", "parameter", "remote"))
    ]
    assert lines == [
        "sweep: 871 takes 178 steps",
        "mirrored: slope 3.0",
        "parameter servers: slope 3.0",
        "remote: 499500 on /job:worker/replica:0/task:1/device:CPU:0",
    ]
    assert dict(os.environ) == before and cluster.is_initialized()
