"""Running our functions and graphs in ONNX Runtime. Importing it puts the helpers of other areas on the path."""

import pathlib
import sys

import onnx
import onnxruntime

import autograph as tf

sys.path += [str(pathlib.Path(__file__).parents[1] / area) for area in ("cpu", "library")]


def session_for(path):
    """A session for a file that passes ONNX's own checker, with its inference of types and shapes."""
    onnx.checker.check_model(str(path), full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    return onnxruntime.InferenceSession(str(path), options, providers=["CPUExecutionProvider"])


def exported(concrete, folder):
    tf.onnx.export(concrete, folder / "model.onnx")
    return session_for(folder / "model.onnx")


def results_by_name(session, feeds):
    return dict(zip([output.name for output in session.get_outputs()], session.run(None, feeds)))
