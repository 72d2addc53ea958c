"""The switches of `tf.config.optimizer`. Each turns a group of rules on or off."""

from __future__ import annotations

import enum
from collections.abc import Mapping
from typing import Any


class Switch(enum.Enum):
    """A group of rules that is on by default. All but the last two have TensorFlow's names."""

    FOLDING = "constant_folding"
    ARITHMETIC = "arithmetic_optimization"
    SHAPES = "shape_optimization"
    REMAPPING = "remapping"
    DEPENDENCIES = "dependency_optimization"
    LOOPS = "loop_optimization"
    INLINING = "function_optimization"
    LAYOUT = "layout_optimizer"
    BRANCHES = "branch_optimization"
    CSE = "common_subgraph_elimination"


class OptIn(enum.Enum):
    """A group of rules that changes results, and so is off by default."""

    MIXED_PRECISION = "auto_mixed_precision"


# TensorFlow's other options. Programs may set them and read them back, but no rule listens.
_INERT = (
    "auto_mixed_precision_mkl",
    "auto_mixed_precision_onednn_bfloat16",
    "debug_stripper",
    "implementation_selector",
    "min_graph_nodes",
    "pin_to_host_optimization",
    "scoped_allocator_optimization",
    "use_plugin_optimizers",
)
_DEFAULTS = {"disable_model_pruning": False, "disable_meta_optimizer": False}
_NAMES = sorted([*(switch.value for switch in (*Switch, *OptIn)), *_DEFAULTS, *_INERT])

_chosen: dict[str, Any] = {}


def get_experimental_options() -> dict[str, Any]:
    """The optimiser's options that have been set, and the two `disable_` ones."""
    return _DEFAULTS | _chosen


def set_experimental_options(options: Mapping[str, Any]) -> None:
    """Set some of the optimiser's options, for functions that are compiled from now on. None restores a default."""
    for name, value in options.items():
        if name not in _NAMES:
            raise ValueError(f"{name!r} is not an option of the optimiser. Use one of: {', '.join(_NAMES)}.")
        if value is not None and not hasattr(value, "__index__") and value not in (True, False):
            wanted = "an integer" if name == "min_graph_nodes" else "True or False"
            raise TypeError(f"The optimiser's option {name!r} must be {wanted}, not {value!r}.")
    for name, value in options.items():
        if value is None:
            _chosen.pop(name, None)
        else:
            _chosen[name] = int(value) if name == "min_graph_nodes" else bool(value)


def switched_on() -> frozenset[Switch | OptIn]:
    """The groups of rules to run now."""
    if _chosen.get("disable_meta_optimizer"):
        return frozenset()
    switches = frozenset(switch for switch in (*Switch, *OptIn) if _chosen.get(switch.value, type(switch) is Switch))
    return switches - {Switch.DEPENDENCIES} if _chosen.get("disable_model_pruning") else switches
