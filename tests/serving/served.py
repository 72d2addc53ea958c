"""A model to serve, and a real server process on loopback."""

import contextlib
import http.client
import json
import re
import subprocess
import sys
import time

import autograph as tf


def save_model(folder, scale):
    model = tf.Module()
    model.scale = tf.Variable(float(scale))

    @tf.function(input_signature=[tf.TensorSpec([None, 2], tf.float32)])
    def scaled(x):
        return {"y": x * model.scale}

    @tf.function(input_signature=[tf.TensorSpec([], tf.int32)])
    def halvings(n):
        if n < 0:
            raise ValueError("n must not be negative")
        steps = 0
        while n != 1:  # Endless for 0.
            n, steps = n // 2, steps + 1
        return {"steps": steps}

    @tf.function(input_signature=[tf.TensorSpec([None], dtype) for dtype in (tf.uint8, tf.bool, tf.string)])
    def mixed(count, flag, text):
        return {"kept": tf.where(flag, count, 0), "echo": text, "echo_bytes": text}

    signatures = {"serving_default": scaled, "halvings": halvings, "mixed": mixed}
    tf.saved_model.save(model, folder, signatures=signatures)


class Client:
    """One connection, which is kept open."""

    def __init__(self, port):
        self.port = port
        self.connection = http.client.HTTPConnection("127.0.0.1", port, timeout=60)

    def __call__(self, path="", body=None, headers=None, prefix="/v1/models/m"):
        data = body if body is None or isinstance(body, bytes) else json.dumps(body)
        self.connection.request("GET" if body is None else "POST", prefix + path, data, headers or {})
        response = self.connection.getresponse()
        return response.status, json.loads(response.read())

    def states(self):
        found = self()[1].get("model_version_status", [])
        return {int(each["version"]): (each["state"], each["status"]["error_code"]) for each in found}

    def wait_for(self, states):
        deadline = time.monotonic() + 60
        while self.states() != states:
            assert time.monotonic() < deadline, self.states()
            time.sleep(0.02)


@contextlib.contextmanager
def running(base, *flags):
    """The port of a server of the model `m`."""
    command = [sys.executable, "-m", "autograph", "serve", "--model_name=m", f"--model_base_path={base}"]
    command += ["--rest_api_port=0", "--file_system_poll_wait_seconds=0.05", *flags]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            log = ""
            while not (found := re.search(r"Listening at http://127\.0\.0\.1:(\d+)/", log)):
                log += (line := process.stderr.readline())
                assert line, log
            yield int(found[1])
            process.terminate()
            assert "Traceback" not in process.communicate(timeout=60)[1]
            assert process.returncode == 0
        finally:
            process.kill()
