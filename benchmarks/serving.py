"""Requests a second from `autograph serve`, for clients on loopback that each keep one connection open."""

import argparse
import asyncio
import itertools
import json
import re
import statistics
import subprocess
import sys
import tempfile
import time

import numpy as np

import autograph as tf

SIZES = (64, 256, 256, 10)


def save_model(folder):
    model = tf.Module()
    model.kernels = [tf.Variable(tf.random.normal(shape, stddev=0.1)) for shape in itertools.pairwise(SIZES)]

    @tf.function(input_signature=[tf.TensorSpec([None, SIZES[0]])], strict=True)
    def classify(x):
        for kernel in model.kernels[:-1]:
            x = tf.nn.relu(x @ kernel)
        return {"scores": tf.nn.softmax(x @ model.kernels[-1])}

    tf.saved_model.save(model, folder, signatures=classify)


async def client(port, body, seconds):
    """How long each request took. It speaks HTTP itself, to leave the cores to the server."""
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    request = b"POST /v1/models/default:predict HTTP/1.1\r\nHost: m\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body)
    times, end = [], time.perf_counter() + seconds
    while (start := time.perf_counter()) < end:
        writer.write(request)
        head = await reader.readuntil(b"\r\n\r\n")
        answer = await reader.readexactly(int(re.search(rb"content-length: (\d+)", head)[1]))
        assert head.startswith(b"HTTP/1.1 200"), answer
        times.append(time.perf_counter() - start)
    writer.close()
    return times


async def measure(port, clients, rows, seconds):
    body = json.dumps({"instances": np.random.default_rng(0).random([rows, SIZES[0]]).round(4).tolist()}).encode()
    start = time.perf_counter()
    by_client = await asyncio.gather(*[client(port, body, seconds) for _ in range(clients)])
    times = [each for times in by_client for each in times]
    rate = len(times) / (time.perf_counter() - start)
    print(f"| {clients} | {rows} | {rate:,.0f} | {1000 * statistics.median(times):.1f} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=5, help="for each row of the table")
    seconds = parser.parse_args().seconds
    with tempfile.TemporaryDirectory() as base:
        save_model(f"{base}/1")
        command = [sys.executable, "-m", "autograph", "serve", f"--model_base_path={base}", "--rest_api_port=0"]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
            try:
                port = next(int(found[1]) for line in server.stderr if (found := re.search(r":(\d+)/v1/", line)))
                print("| Clients | Rows a request | Requests a second | Median, ms |\n|---:|---:|---:|---:|")
                for clients, rows in [(1, 1), (16, 1), (16, 32)]:
                    asyncio.run(measure(port, clients, rows, seconds))
            finally:
                server.terminate()


if __name__ == "__main__":
    main()
