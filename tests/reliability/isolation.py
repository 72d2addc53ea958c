"""Running a test in a process of its own, under caps on time and memory, for what could crash or hang."""

import contextlib
import functools
import os
import resource
import runpy
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

ROOT = Path(__file__).parents[2]
MOST_SECONDS = 120
MOST_BYTES = 8 << 30


def isolated(test=None, **environment):
    """Have a test run in a child, which must end quietly and with status 0. Its arguments go by their `repr`."""
    if test is None:
        return functools.partial(isolated, **environment)

    @functools.wraps(test)
    def launch(**arguments):
        command = [sys.executable, "-X", "faulthandler", __file__, test.__code__.co_filename, test.__name__]
        settings = {**os.environ, "PYTHONPATH": str(ROOT), "OPENBLAS_NUM_THREADS": "1", **environment}
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True, "start_new_session": True}
        with subprocess.Popen([*command, repr(arguments)], env=settings, **options) as child:
            try:
                output, _ = child.communicate(timeout=MOST_SECONDS)
            except subprocess.TimeoutExpired:
                os.killpg(child.pid, signal.SIGABRT)  # It and its own children, which then show their stacks.
                output, _ = child.communicate()
        assert (child.returncode, output) == (0, ""), output

    return launch


@contextlib.contextmanager
def interrupted(after=0.3):
    """Press Ctrl-C once the body has used that much CPU, and require that it raises KeyboardInterrupt."""
    start, over = time.process_time(), threading.Event()

    def press():
        while not over.wait(0.01):
            if time.process_time() - start > after:
                return os.kill(os.getpid(), signal.SIGINT)

    signal.signal(signal.SIGINT, signal.default_int_handler)
    presser = threading.Thread(target=press, daemon=True)
    presser.start()
    try:
        yield
    except KeyboardInterrupt:
        pass
    else:
        raise AssertionError("It ended before it was interrupted.")
    finally:
        over.set()
        presser.join()


def in_threads(count, work, stack_bytes=0):
    """What `work(number)` gives in each of several threads, which start together."""
    barrier, results = threading.Barrier(count), [None] * count

    def run(number):
        barrier.wait()
        results[number] = work(number)

    threads = [threading.Thread(target=run, args=[number]) for number in range(count)]
    usual = threading.stack_size(stack_bytes)
    for thread in threads:
        thread.start()
    threading.stack_size(usual)
    for thread in threads:
        thread.join()
    return results


if __name__ == "__main__":
    import ast

    with contextlib.suppress(ValueError):  # There is a lower cap already.
        resource.setrlimit(resource.RLIMIT_DATA, (MOST_BYTES, MOST_BYTES))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    path, name, arguments = sys.argv[1:]
    runpy.run_path(path, run_name=Path(path).stem)[name].__wrapped__(**ast.literal_eval(arguments))
