"""Train a small recurrent model, save it, serve it, and replace it with a better one while the server runs.

It needs the extra `serve`. Each answer over HTTP is checked against NumPy.
"""

import contextlib
import json
import pathlib
import re
import subprocess
import sys
import tempfile
import time
import urllib.request

import numpy as np

import autograph as tf

UNITS = 16


class Forecaster(tf.Module):
    """Reads series of any length, and goes on with them for any number of steps."""

    def __init__(self):
        self.read = tf.Variable(tf.random.normal([1, UNITS], stddev=0.5))
        self.recur = tf.Variable(tf.random.normal([UNITS, UNITS], stddev=0.2))
        self.write = tf.Variable(tf.random.normal([UNITS, 1], stddev=0.1))

    @tf.function(input_signature=[tf.TensorSpec([None, None]), tf.TensorSpec([], tf.int32)])
    def forecast(self, series, steps):
        state = tf.zeros([tf.shape(series)[0], UNITS])
        for values in tf.transpose(series):
            state = tf.tanh(values[:, None] @ self.read + state @ self.recur)
        future = tf.TensorArray(tf.float32, size=steps)
        for step in tf.range(steps):
            values = state @ self.write
            future = future.write(step, values[:, 0])
            state = tf.tanh(values @ self.read + state @ self.recur)
        return {"future": tf.transpose(future.stack())}

    def forecast_in_numpy(self, series, steps):
        read, recur, write = self.read.numpy(), self.recur.numpy(), self.write.numpy()
        state, columns = np.zeros([len(series), UNITS]), list(series.T)
        for time_step in range(series.shape[1] + steps - 1):
            state = np.tanh(columns[time_step][:, None] @ read + state @ recur)
            if time_step + 1 == len(columns):
                columns.append((state @ write)[:, 0])
        return np.transpose(columns[-steps:])


@tf.function
def train(model, optimizer, past, future, rounds):
    for _ in tf.range(rounds):
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean((model.forecast(past, tf.shape(future)[1])["future"] - future) ** 2)
        optimizer.apply_gradients(zip(tape.gradient(loss, model.trainable_variables), model.trainable_variables))


def waves(count, seed):
    """Sixteen points of each of some sine waves, and the four that follow."""
    random = np.random.default_rng(seed)
    points = np.sin(random.uniform(0.3, 0.8, [count, 1]) * np.arange(20) + random.uniform(0, 6.3, [count, 1]))
    return np.split(points.astype(np.float32), [16], axis=1)


@contextlib.contextmanager
def server(base):
    """Run `autograph serve` on a free port, and give the model's URL."""
    flags = ["--model_name=waves", f"--model_base_path={base}", "--rest_api_port=0"]
    with subprocess.Popen([sys.executable, "-m", "autograph", "serve", *flags], stderr=subprocess.PIPE) as process:
        try:
            log = ""
            while not (found := re.search(r"http://\S+", log)):
                if not (line := process.stderr.readline()):
                    raise SystemExit(log)
                log += line.decode()
            yield found[0]
        finally:
            process.terminate()


def ask(url, request=None):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(url, request and json.dumps(request).encode()) as response:
        return json.load(response)


def main():
    tf.random.set_seed(0)
    model, optimizer, errors = Forecaster(), tf.optimizers.Adam(0.01), []
    training, (past, future) = waves(128, seed=0), waves(32, seed=1)
    with tempfile.TemporaryDirectory() as base, server(base) as url:
        for version, rounds in [(1, 20), (2, 600)]:
            train(model, optimizer, *training, tf.constant(rounds))
            tf.saved_model.save(model, pathlib.Path(base, str(version)), signatures=model.forecast)
            for _ in range(600):
                with contextlib.suppress(urllib.error.HTTPError):  # The server has not seen it yet.
                    if ask(f"{url}/versions/{version}")["model_version_status"][0]["state"] != "LOADING":
                        break
                time.sleep(0.1)
            answer = ask(f"{url}:predict", {"inputs": {"series": past.tolist(), "steps": 4}})["outputs"]
            np.testing.assert_allclose(answer, model.forecast_in_numpy(past, 4), atol=1e-4)
            errors.append(np.sqrt(np.mean((answer - future) ** 2)))
            print(f"Version {version}, after {rounds} more rounds: the error on unseen waves is {errors[-1]:.3f}")
    assert errors[1] < errors[0] / 2


if __name__ == "__main__":
    main()
