"""The conformance programs give their recorded answers in ONNX Runtime."""

import pytest
import travel
from onnx_runner import exported, results_by_name

# They differentiate a call from outside it, and an ONNX model has no gradient but those that it computes itself.
DIFFERENTIATED_OUTSIDE = {"kepler_second_derivative", "matrix_exponential_gradient"}

pytestmark = pytest.mark.filterwarnings("ignore:ONNX")


def through_onnx(folder):
    def carrier(concrete, module):
        module.state = concrete.variables  # With the random state.
        for position, variable in enumerate(module.state):
            variable._cell.name = f"state_{position}"
        sessions = {}

        def run(inputs, values):
            """What the function writes is fed back. What it only reads is in the file, which may have to be renewed."""
            state = {f"state_{position}": value for position, value in enumerate(values)}
            written = {cell.name for cell in concrete._graph.cells(written=True)}
            frozen = tuple(value.tobytes() for name, value in state.items() if name not in written)
            if frozen not in sessions:
                sessions[frozen] = exported(concrete, folder)
            feeds = {f"input_{position}": array for position, array in enumerate(inputs)}
            results = results_by_name(sessions[frozen], feeds | {name: state[name] for name in state.keys() & written})
            outputs = [results[f"output_{position}"] for position in range(len(concrete.structured_outputs))]
            return outputs, [results.get(f"{name}:updated", value) for name, value in state.items()]

        return travel.through_arrays(run)

    return carrier


@pytest.mark.parametrize("name", [name for name in travel.PROGRAMS if name not in DIFFERENTIATED_OUTSIDE])
def test_program_in_onnx_runtime(name, tmp_path):
    assert travel.judge(name, through_onnx(tmp_path)) == ("ok", "")
