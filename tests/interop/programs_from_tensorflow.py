"""Run the conformance programs under TensorFlow, with each function saved by it and run by us.

Usage: CONFORMANCE_LIBRARY=tensorflow python programs_from_tensorflow.py FOLDER [NAME ...]
It writes FOLDER/verdicts.json.
"""

import contextlib
import io
import json
import pathlib
import sys
import traceback

import travel

import autograph


def verdict_on(name, folder):
    carry, ours = travel.through_saved_model(folder, autograph), []

    def watched(function):
        def call(*arguments):
            try:
                return function(*arguments)
            except Exception as error:
                files = [frame.filename for frame in traceback.extract_tb(error.__traceback__)]
                ours.extend([error] * (not any("tensorflow/python" in file for file in files)))
                raise

        return call

    with contextlib.redirect_stderr(io.StringIO()):
        verdict, detail = travel.judge(name, lambda *arguments: watched(watched(carry)(*arguments)))
    return (
        "ok"
        if verdict == "ok"
        else f"{ours[0] if ours else detail}"
        if ours or verdict == "WRONG"
        else "TensorFlow cannot"
    )


if __name__ == "__main__":
    folder = pathlib.Path(sys.argv[1])
    verdicts = {name: verdict_on(name, folder) for name in sys.argv[2:] or travel.PROGRAMS}
    (folder / "verdicts.json").write_text(json.dumps(verdicts, indent=1))
