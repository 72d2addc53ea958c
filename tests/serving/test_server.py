"""`autograph serve`, as a client sees it."""

import concurrent.futures
import math
import shutil
import socket
import threading

import pytest
from served import Client, running, save_model

SERVED, RETIRED = ("AVAILABLE", "OK"), ("END", "OK")
LARGEST = 300_000


@pytest.fixture(scope="module")
def port(tmp_path_factory):
    base = tmp_path_factory.mktemp("models")
    save_model(base / "1", 5)
    save_model(base / "0007", 2)
    (base / "9").write_text("a file is not a version")
    (base / "tmp_10").mkdir()
    with running(base, f"--max_body_bytes={LARGEST}") as port:
        yield port


@pytest.fixture
def client(port):
    return Client(port)


def test_status_and_metadata(client):
    status = {"version": "7", "state": "AVAILABLE", "status": {"error_code": "OK", "error_message": ""}}
    assert client() == client("/versions/7") == (200, {"model_version_status": [status]})
    code, described = client("/metadata")
    assert (code, described["model_spec"]) == (200, {"name": "m", "signature_name": "", "version": "7"})
    signatures = described["metadata"]["signature_def"]["signature_def"]
    assert signatures.keys() == {"serving_default", "halvings", "mixed"}
    assert signatures["serving_default"]["inputs"]["x"] == {
        "dtype": "DT_FLOAT",
        "tensor_shape": {"dim": [{"size": "-1", "name": ""}, {"size": "2", "name": ""}], "unknown_rank": False},
        "name": "x:0",
    }
    assert signatures["halvings"]["outputs"]["steps"]["dtype"] == "DT_INT32"


def mixed(**changes):
    return {"signature_name": "mixed", "inputs": {"count": [1], "flag": [True], "text": ["a"]} | changes}


@pytest.mark.parametrize(
    ("request_", "answer"),
    [
        ({"instances": [[1, 2.5]]}, {"predictions": [[2, 5]]}),
        ({"instances": [{"x": [1, 2]}, {"x": [3, 4]}]}, {"predictions": [[2, 4], [6, 8]]}),
        ({"inputs": [[1, -math.inf]], "signature_name": ""}, {"outputs": [[2, -math.inf]]}),
        ({"inputs": {"x": []}}, {"outputs": []}),
        (b'\xef\xbb\xbf{"inputs":\r\n[[1E0, 2]]}', {"outputs": [[2, 4]]}),
        ({"inputs": 1024, "signature_name": "halvings"}, {"outputs": 10}),
        ({"inputs": 8.0, "signature_name": "halvings"}, {"outputs": 3}),
        (mixed(), {"outputs": {"kept": [1], "echo": ["a"], "echo_bytes": [{"b64": "YQ=="}]}}),
        (
            {"signature_name": "mixed", "instances": [{"count": 255, "flag": False, "text": {"b64": "/w=="}}]},
            {"predictions": [{"kept": 0, "echo": {"b64": "/w=="}, "echo_bytes": {"b64": "/w=="}}]},
        ),
    ],
)
def test_predict_in_rows_and_in_columns(client, request_, answer):
    assert client(":predict", request_) == client("/versions/7:predict", request_) == (200, answer)


BAD_BODIES = {
    "empty": (b"", "not JSON"),
    "cut_short": (b'{"inputs": [[1, ', "not JSON"),
    "not_text": (b'{"inputs": "\xff"}', "not JSON"),
    "long_number": (b'{"inputs": %s}' % (b"1" * 5000), "not JSON"),
    "deep": (b"[" * 200_000, "nested too deeply"),
    "deep_tensor": (b'{"inputs": %s}' % (b"[" * 33 + b"]" * 33), '"x" is nested too deeply'),
    "repeated_key": (b'{"inputs": {"x": [], "x": []}}', '"x" appears twice'),
    "no_object": ([[1, 2]], 'either "instances" or "inputs"'),
    "both_forms": ({"inputs": [], "instances": []}, 'either "instances" or "inputs"'),
    "no_instances": ({"instances": []}, "one instance or more"),
    "unknown_signature": ({"inputs": [], "signature_name": "other"}, 'no signature "other"'),
    "odd_signature": ({"inputs": [], "signature_name": []}, "no signature a list"),
    "unknown_input": ({"inputs": {"z": []}}, 'no input "z". The inputs are: "x"'),
    "missing_input": ({"inputs": {}}, 'lacks the input "x"'),
    "missing_in_row": ({"instances": [{"x": [1, 2]}, [3, 4]]}, 'Instance 1 lacks the input "x"'),
    "unnamed": ({"signature_name": "mixed", "inputs": [1]}, 'The inputs are: "count", "flag", "text"'),
    "shape": ({"inputs": [[1, 2, 3]]}, '"x" must be float32[?, 2], but has the shape [1, 3]'),
    "ragged": ({"inputs": [[1, 2], [3]]}, '"x" is ragged'),
    "half_nested": ({"inputs": [[1, 2], 3]}, '"x" is ragged'),
    "text": ({"inputs": [[1, 2], [3, "4"]]}, '"x" is float32, which cannot hold "4"'),
    "null": ({"inputs": [[None, 2]]}, '"x" is float32, which cannot hold null'),
    "bool": ({"inputs": [[1, True]]}, '"x" is float32, which cannot hold true'),
    "overflow": ({"inputs": [[1, 1e39]]}, '"x" is float32, which cannot hold 1e+39'),
    "huge_integer": ({"inputs": [[1, 10**400]]}, '"x" is float32, which cannot hold 1000'),
    "fraction": (mixed(count=[1.5]), '"count" is uint8, which cannot hold 1.5'),
    "nan_for_integer": (mixed(count=[math.nan]), '"count" is uint8, which cannot hold NaN'),
    "wraps": (mixed(count=[256]), '"count" is uint8, which cannot hold 256'),
    "number_for_bool": (mixed(flag=[1]), '"flag" is bool, which cannot hold 1'),
    "base64": (mixed(text=[{"b64": "?"}]), '"text" is string, which cannot hold an object'),
    "surrogate": (mixed(text=["\ud800"]), '"text" is string'),
    "scalar_in_rows": ({"signature_name": "halvings", "instances": [4]}, '"n" is a scalar'),
    "raised": ({"signature_name": "halvings", "inputs": -1}, "ValueError: n must not be negative"),
    "failed_op": (mixed(count=[1, 2], flag=[True] * 3), "cannot be broadcast"),
}


@pytest.mark.parametrize(("body", "words"), BAD_BODIES.values(), ids=BAD_BODIES)
def test_a_bad_request_is_a_400_that_says_why(client, body, words):
    code, answer = client(":predict", body)
    assert code == 400
    assert words in answer["error"]
    assert len(answer["error"]) < 300 and "served.py" not in answer["error"]


@pytest.mark.parametrize(
    ("path", "body", "code"),
    [
        ("/", None, 404),
        ("/v1/models/other", None, 404),
        ("/v1/models/other:predict", {}, 404),
        ("/v1/models/m/versions/1", None, 404),
        ("/v1/models/m/versions/1:predict", {}, 404),
        ("/v1/models/m/versions/one/metadata", None, 400),
        ("/v1/models/m/labels/stable:predict", {}, 404),
        ("/v1/models/m:classify", {}, 400),
        ("/v1/models/m:predict", None, 405),
        ("/v1/models/m/metadata", {}, 405),
    ],
)
def test_a_bad_path_gets_an_error_in_json(client, path, body, code):
    status, answer = client(path, body, prefix="")
    assert (status, list(answer)) == (code, ["error"])


def test_the_size_of_a_body_is_limited(client):
    request = b'{"inputs": [[1, 2]]}'
    assert client(":predict", request.ljust(LARGEST))[0] == 200
    assert client(":predict", request.ljust(LARGEST + 1))[0] == 413
    assert client(":predict", request.ljust(20 * LARGEST), {"Connection": "close"})[0] == 413
    assert client(":predict", request, {"Content-Encoding": "gzip"})[0] == 415


def test_an_endless_loop_and_a_stalled_body_are_stopped(tmp_path, backend):
    save_model(tmp_path / "1", 1)
    with running(tmp_path, "--rest_api_timeout_in_ms=1000", "--rest_api_num_threads=1") as port:
        client = Client(port)
        with socket.create_connection(("127.0.0.1", port), timeout=60) as stalled:
            stalled.sendall(b"POST /v1/models/m:predict HTTP/1.1\r\nHost: m\r\nContent-Length: 9\r\n\r\n{")
            code, answer = client(":predict", {"signature_name": "halvings", "inputs": 0})
            assert (code, answer) == (504, {"error": "The model was stopped at the limit of 1 s."})
            assert stalled.recv(100).startswith(b"HTTP/1.1 408")
        # The only thread is free again. On a busy machine this request too may run out of time.
        request = {"signature_name": "halvings", "inputs": 8}
        assert any(client(":predict", request) == (200, {"outputs": 3}) for _ in range(20))


def test_stopping_the_server_ends_an_endless_request(tmp_path):
    save_model(tmp_path / "1", 1)
    with running(tmp_path, "--rest_api_timeout_in_ms=600000") as port:
        endless = Client(port).connection
        endless.request("POST", "/v1/models/m:predict", b'{"signature_name": "halvings", "inputs": 0}')
        assert Client(port)(":predict", {"inputs": [[1, 2]]})[0] == 200  # It came later, so the other has begun.
    assert endless.getresponse().status == 503


def test_sixteen_clients_see_no_failure_through_a_switch(tmp_path):
    save_model(tmp_path / "1", 1)
    started, done = threading.Barrier(17), threading.Event()

    def ask(port, number):
        client, scales, is_last = Client(port), [], False
        while not is_last:
            is_last = done.is_set()
            code, answer = client(":predict", {"instances": [[1, number]]})
            assert code == 200, answer
            ((scale, scaled),) = answer["predictions"]
            assert scaled == scale * number
            scales.append(scale)
            if len(scales) == 1:
                started.wait(60)
        return scales

    with running(tmp_path) as port, concurrent.futures.ThreadPoolExecutor(16) as pool:
        clients = [pool.submit(ask, port, number) for number in range(16)]
        try:
            started.wait(60)
            save_model(tmp_path / "2", 2)
            Client(port).wait_for({2: SERVED, 1: RETIRED})
        finally:
            done.set()
        for scales in (client.result() for client in clients):
            assert (scales[0], scales[-1]) == (1, 2) and scales == sorted(scales)


def test_versions_that_arrive_break_mend_and_go(tmp_path):
    base = tmp_path / "models"
    base.mkdir()
    with running(base) as port:
        client = Client(port)

        def scale():
            return client(":predict", {"inputs": [[1, 1]]})[1]["outputs"][0][0]

        assert client(":predict", {"inputs": [[1, 1]]})[0] == 503
        save_model(base / "1", 1)
        client.wait_for({1: SERVED})

        save_model(tmp_path / "copy", 10)
        whole = (tmp_path / "copy" / "saved_model.pb").read_bytes()
        (tmp_path / "copy" / "saved_model.pb").write_bytes(whole[:-20])
        (tmp_path / "copy").rename(base / "10")
        client.wait_for({1: SERVED, 10: ("END", "DATA_LOSS")})
        assert "damaged" in client("/versions/10")[1]["model_version_status"][0]["status"]["error_message"]
        assert scale() == 1

        (base / "10" / "saved_model.pb").write_bytes(whole)
        client.wait_for({10: SERVED, 1: RETIRED})
        assert scale() == 10

        (base / "10").rename(tmp_path / "withdrawn")
        client.wait_for({1: SERVED, 10: RETIRED})
        shutil.rmtree(base)
        assert scale() == 1
