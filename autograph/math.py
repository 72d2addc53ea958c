"""Maths on elements, reductions, running totals and segments."""

# fmt: off
# isort: off
from autograph.api.activations import log_softmax, softmax, softsign
from autograph.api.elementwise import (
    acos, acosh, add_n, angle, asin, asinh, atan, atan2, atanh, ceil, conj, cos, cosh, divide_no_nan, erf, erfc, exp,
    expm1, floor, imag, is_finite, is_inf, is_nan, lgamma, log, log1p, log_sigmoid, logical_xor, multiply_no_nan,
    nextafter, polyval, real, reciprocal, reciprocal_no_nan, rint, round, rsqrt, scalar_mul, sigmoid, sign, sin, sinh,
    softplus, sqrt, square, squared_difference, tan, tanh, xdivy, xlog1py, xlogy,
)
from autograph.api.gamma_functions import betainc, igamma, igammac, polygamma, zeta
from autograph.api.namespaces import publish as _publish
from autograph.api.norms import l2_normalize, reduce_euclidean_norm
from autograph.api.ordering import in_top_k, invert_permutation, is_non_decreasing, is_strictly_increasing, top_k
from autograph.api.reductions import (
    argmax, argmin, count_nonzero, cumprod, cumsum, cumulative_logsumexp, reduce_all, reduce_any, reduce_logsumexp,
    reduce_max, reduce_mean, reduce_min, reduce_prod, reduce_std, reduce_sum, reduce_variance, zero_fraction,
)
from autograph.api.segments import (
    bincount, confusion_matrix, segment_max, segment_mean, segment_min, segment_prod, segment_sum, unsorted_segment_max,
    unsorted_segment_mean, unsorted_segment_min, unsorted_segment_prod, unsorted_segment_sqrt_n, unsorted_segment_sum,
)
from autograph.api.special import bessel_i0, bessel_i0e, bessel_i1, bessel_i1e, digamma, erfcinv, erfinv, lbeta, ndtri
from autograph.tracing.arithmetic import (
    absolute as abs, add, divide, divide as truediv, equal, floordiv, floormod, floormod as mod, greater, greater_equal,
    less, less_equal, logical_and, logical_not, logical_or, maximum, minimum, multiply, negative, not_equal,
    power as pow, subtract,
)

__all__ = [
    "abs", "acos", "acosh", "add", "add_n", "angle", "argmax", "argmin", "asin", "asinh", "atan", "atan2", "atanh",
    "bessel_i0", "bessel_i0e", "bessel_i1", "bessel_i1e", "betainc", "bincount", "ceil", "confusion_matrix", "conj",
    "cos", "cosh", "count_nonzero", "cumprod", "cumsum", "cumulative_logsumexp", "digamma", "divide", "divide_no_nan",
    "equal", "erf", "erfc", "erfcinv", "erfinv", "exp", "expm1", "floor", "floordiv", "floormod", "greater",
    "greater_equal", "igamma", "igammac", "imag", "in_top_k", "invert_permutation", "is_finite", "is_inf", "is_nan",
    "is_non_decreasing", "is_strictly_increasing", "l2_normalize", "lbeta", "less", "less_equal", "lgamma", "log",
    "log1p", "log_sigmoid", "log_softmax", "logical_and", "logical_not", "logical_or", "logical_xor", "maximum",
    "minimum", "mod", "multiply", "multiply_no_nan", "ndtri", "negative", "nextafter", "not_equal", "polygamma",
    "polyval", "pow", "real", "reciprocal", "reciprocal_no_nan", "reduce_all", "reduce_any", "reduce_euclidean_norm",
    "reduce_logsumexp", "reduce_max", "reduce_mean", "reduce_min", "reduce_prod", "reduce_std", "reduce_sum",
    "reduce_variance", "rint", "round", "rsqrt", "scalar_mul", "segment_max", "segment_mean", "segment_min",
    "segment_prod", "segment_sum", "sigmoid", "sign", "sin", "sinh", "softmax", "softplus", "softsign", "sqrt",
    "square", "squared_difference", "subtract", "tan", "tanh", "top_k", "truediv", "unsorted_segment_max",
    "unsorted_segment_mean", "unsorted_segment_min", "unsorted_segment_prod", "unsorted_segment_sqrt_n",
    "unsorted_segment_sum", "xdivy", "xlog1py", "xlogy", "zero_fraction", "zeta",
]

_publish(__name__)
