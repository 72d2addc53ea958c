"""Graphs as ONNX models. These modules need the extra `onnx`."""
