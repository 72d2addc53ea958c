"""A compiler for Python functions over tensors, under TensorFlow's names: `import autograph as tf`.

The public API is this module's `__all__`, and that of each module which it lists. They only give names to what is
defined elsewhere. Every other module, `autograph.api` included, is private and may change in any release.
"""

import typing as _typing

__version__ = "0.1.0"

# fmt: off
# isort: off
from autograph.api.batching import vmap
from autograph.api.callbacks import numpy_function, py_function
from autograph.api.contractions import einsum, matmul, tensordot
from autograph.api.control_flow import case, cond, switch_case, while_loop
from autograph.api.conversion import to_code, to_graph
from autograph.api.creation import (
    broadcast_dynamic_shape, broadcast_static_shape, constant, convert_to_tensor, eye, fill, get_static_value, identity,
    is_tensor, linspace, meshgrid, newaxis, one_hot, ones, ones_like, range, rank, sequence_mask, shape, size,
)
from autograph.api.debugging import Assert, assert_equal, assert_greater, assert_less, assert_rank
from autograph.api.derivatives import grad, hessian, jacfwd, jacobian, jacrev, jvp, value_and_grad, vjp
from autograph.api.devices import device
from autograph.api.elementwise import (
    acos, acosh, add_n, asin, asinh, atan, atan2, atanh, clip_by_value, complex, cos, cosh, exp, floor, round,
    saturate_cast, scalar_mul, sigmoid, sign, sin, sinh, sqrt, square, tan, tanh, truncatediv, truncatemod,
)
from autograph.api.factorisations import eig, eigvals
from autograph.api.function import function
from autograph.api.gradients import RegisterGradient, grad_pass_through, recompute_grad, stop_gradient
from autograph.api.inspection import explain, profile
from autograph.api.jit import jit
from autograph.api.layout import (
    bitcast, concat, pad, repeat, reverse, roll, split, squeeze, stack, tile, transpose, unstack,
)
from autograph.api.module import Module
from autograph.api.namespaces import publish as _publish
from autograph.api.norms import clip_by_global_norm, clip_by_norm, norm
from autograph.api.ordering import argsort, searchsorted, sort, unique, unique_with_counts
from autograph.api.printing import print
from autograph.api.reductions import (
    argmax, argmin, cumsum, reduce_all, reduce_any, reduce_logsumexp, reduce_max, reduce_mean, reduce_min, reduce_prod,
    reduce_sum,
)
from autograph.api.rows import foldl, foldr, map_fn, scan, vectorized_map
from autograph.api.scopes import (
    control_dependencies, executing_eagerly, get_logger, group, init_scope, name_scope, no_op,
)
from autograph.api.segments import histogram_fixed_width
from autograph.api.selection import (
    boolean_mask, dynamic_partition, dynamic_stitch, gather, gather_nd, reverse_sequence, scatter_nd, slice,
    tensor_scatter_nd_add, tensor_scatter_nd_max, tensor_scatter_nd_min, tensor_scatter_nd_sub,
    tensor_scatter_nd_update, unravel_index, where,
)
from autograph.api.sparse import SparseTensor
from autograph.export.pickles import Unpickler
from autograph.runtime.dtypes import (
    DType, as_dtype, bool, complex128, complex64, float16, float16 as half, float32, float64, float64 as double, int16,
    int32, int64, int8, string, uint16, uint32, uint64, uint8,
)
from autograph.tracing.arithmetic import (
    absolute as abs, add, divide, divide as realdiv, divide as truediv, equal, greater, greater_equal, less, less_equal,
    logical_and, logical_not, logical_or, maximum, minimum, multiply, negative, not_equal, power as pow, subtract,
)
from autograph.tracing.arrays import broadcast_to, cast, ensure_shape, expand_dims, reshape, zeros, zeros_like
from autograph.tracing.gradients.custom import custom_gradient
from autograph.tracing.gradients.symbolic import gradients, hessians
from autograph.tracing.gradients.tape import GradientTape, UnconnectedGradients
from autograph.tracing.indexed_slices import IndexedSlices
from autograph.tracing.specs import TensorSpec
from autograph.tracing.tensor import Tensor
from autograph.tracing.tensor_array import TensorArray
from autograph.tracing.tensor_shape import TensorShape
from autograph.tracing.variable import Variable, VariableAggregation, VariableSynchronization

# Any op may raise one of these, and they must have their public names by then.
from autograph import errors

if _typing.TYPE_CHECKING:
    from autograph import (
        autodiff, autograph, bitwise, config, data, debugging, distribute, dtypes, keras, linalg, math, nest, nn, onnx,
        optimizers, random, saved_model, signal, sparse, test, train,
    )

__all__ = [
    "Assert", "DType", "GradientTape", "IndexedSlices", "Module", "RegisterGradient", "SparseTensor", "Tensor",
    "TensorArray", "TensorShape", "TensorSpec", "UnconnectedGradients", "Unpickler", "Variable", "VariableAggregation",
    "VariableSynchronization", "abs", "acos", "acosh", "add", "add_n", "argmax", "argmin", "argsort", "as_dtype",
    "asin", "asinh", "assert_equal", "assert_greater", "assert_less", "assert_rank", "atan", "atan2", "atanh",
    "autodiff", "autograph", "bitcast", "bitwise", "bool", "boolean_mask", "broadcast_dynamic_shape",
    "broadcast_static_shape", "broadcast_to", "case", "cast", "clip_by_global_norm", "clip_by_norm", "clip_by_value",
    "complex", "complex64", "complex128", "concat", "cond", "config", "constant", "control_dependencies",
    "convert_to_tensor", "cos", "cosh", "cumsum", "custom_gradient", "data", "debugging", "device", "distribute",
    "divide", "double", "dtypes", "dynamic_partition", "dynamic_stitch", "eig", "eigvals", "einsum", "ensure_shape",
    "equal", "errors", "executing_eagerly", "exp", "expand_dims", "explain", "eye", "fill", "float16", "float32",
    "float64", "floor", "foldl", "foldr", "function", "gather", "gather_nd", "get_logger", "get_static_value", "grad",
    "grad_pass_through", "gradients", "greater", "greater_equal", "group", "half", "hessian", "hessians",
    "histogram_fixed_width", "identity", "init_scope", "int8", "int16", "int32", "int64", "is_tensor", "jacfwd",
    "jacobian", "jacrev", "jit", "jvp", "keras", "less", "less_equal", "linalg", "linspace", "logical_and",
    "logical_not", "logical_or", "map_fn", "math", "matmul", "maximum", "meshgrid", "minimum", "multiply", "name_scope",
    "negative", "nest", "newaxis", "nn", "no_op", "norm", "not_equal", "numpy_function", "one_hot", "ones", "ones_like",
    "onnx", "optimizers", "pad", "pow", "print", "profile", "py_function", "random", "range", "rank", "realdiv",
    "recompute_grad", "reduce_all", "reduce_any", "reduce_logsumexp", "reduce_max", "reduce_mean", "reduce_min",
    "reduce_prod", "reduce_sum", "repeat", "reshape", "reverse", "reverse_sequence", "roll", "round", "saturate_cast",
    "saved_model", "scalar_mul", "scan", "scatter_nd", "searchsorted", "sequence_mask", "shape", "sigmoid", "sign",
    "signal", "sin", "sinh", "size", "slice", "sort", "sparse", "split", "sqrt", "square", "squeeze", "stack",
    "stop_gradient", "string", "subtract", "switch_case", "tan", "tanh", "tensor_scatter_nd_add",
    "tensor_scatter_nd_max", "tensor_scatter_nd_min", "tensor_scatter_nd_sub", "tensor_scatter_nd_update", "tensordot",
    "test", "tile", "to_code", "to_graph", "train", "transpose", "truediv", "truncatediv", "truncatemod", "uint8",
    "uint16", "uint32", "uint64", "unique", "unique_with_counts", "unravel_index", "unstack", "value_and_grad",
    "vectorized_map", "vjp", "vmap", "where", "while_loop", "zeros", "zeros_like",
]

_publish(__name__)
