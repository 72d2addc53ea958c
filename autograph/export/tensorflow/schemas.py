"""The TensorFlow ops that we write: the attr that holds each operand's dtype, and each result's name and dtype.

Among the operands, `_` has a fixed dtype, `T*` is any number of one dtype, and `T+` is any number of any dtypes. A
result's dtype is an attr's name or a dtype's.
"""

from __future__ import annotations

from typing import NamedTuple


class OpSchema(NamedTuple):
    """What a NodeDef needs to know of its op."""

    operands: list[str]
    results: list[tuple[str, str]]


_SIGNATURES = {
    "T -> y:T": (
        "Neg Abs Sign Floor Ceil Rint Sqrt Rsqrt Exp Expm1 Log Log1p Sigmoid Sin Cos Tan Asin Acos Atan Sinh Cosh Tanh "
        "Asinh Acosh Atanh Erf Erfc Lgamma Invert Reciprocal"
    ),
    "T T -> z:T": (
        "Add AddV2 Sub Mul RealDiv FloorDiv FloorMod TruncateDiv TruncateMod Pow Maximum Minimum Atan2 BitwiseAnd "
        "BitwiseOr BitwiseXor LeftShift RightShift"
    ),
    "T T -> z:bool": "Equal NotEqual Less LessEqual Greater GreaterEqual",
    "_ _ -> z:bool": "LogicalAnd LogicalOr",
    "_ -> y:bool": "LogicalNot",
    "T -> output:T": "Identity StopGradient PreventGradient Conj EnsureShape Cholesky MatrixDeterminant",
    "T -> output:Tout": "Real Imag",
    "T -> y:Tout": "ComplexAbs",
    "T T -> out:Tout": "Complex",
    "SrcT -> y:DstT": "Cast",
    "T -> output:type": "Bitcast",
    "_ T T -> output:T": "SelectV2",
    "-> output:dtype": "Const",
    "T -> output:out_type": "Shape",
    "T -> output:int32": "Rank",
    "T Tshape -> output:T": "Reshape",
    "T Tidx -> output:T": "BroadcastTo Sum Prod Max Min",
    "_ Tidx -> output:bool": "All Any",
    "index_type T -> output:T": "Fill",
    "T Tperm -> y:T": "Transpose",
    "T* -> output:T": "Pack",
    "T* Tidx -> output:T": "ConcatV2",
    "T Tpaddings T -> output:T": "PadV2",
    "T Tpaddings -> output:T": "Pad",
    "Tidx Tidx Tidx -> output:Tidx": "Range",
    "T Index Index Index -> output:T": "StridedSlice",
    "T Index Index Index T -> output:T": "TensorStridedSliceUpdate",
    "Tparams Tindices Taxis -> output:Tparams": "GatherV2",
    "Tparams Tindices -> output:Tparams": "GatherNd",
    "T Tindices T -> output:T": "TensorScatterUpdate TensorScatterAdd TensorScatterMin TensorScatterMax",
    "T Tindices Tnumsegments -> output:T": "UnsortedSegmentSum UnsortedSegmentProd",
    "T T -> r0:T r1:T": "BroadcastGradientArgs",
    "T Tidx -> output:output_type": "ArgMax ArgMin",
    "T Tidx -> out:T": "Cumsum Cumprod CumulativeLogsumexp",
    "T _ -> values:T indices:int32": "TopKV2",
    "T T -> output:out_type": "LowerBound UpperBound",
    "T -> index:int64": "Where",
    "T T -> product:T": "MatMul",
    "T T -> output:T": "NextAfter BatchMatMulV2 MatrixSolve MatrixTriangularSolve TridiagonalSolve",
    "T -> sign:T log_abs_determinant:T": "LogMatrixDeterminant",
    "T -> e:Tout v:Tout": "Eig",
    "T -> lu:T p:output_idx_type": "Lu",
    "T -> q:T r:T": "Qr",
    "T -> s:T u:T v:T": "Svd",
    "T -> e:T v:T": "SelfAdjointEigV2",
    "Tcomplex -> output:Tcomplex": "FFT IFFT",
    "Treal _ -> output:Tcomplex": "RFFT",
    "Tcomplex _ -> output:Treal": "IRFFT",
    "T Tout Tout -> output:Tout": "RandomUniformInt",
    "_ -> value:dtype": "ReadVariableOp",
    "_ dtype ->": "AssignVariableOp",
    "_ T+ ->": "Assert",
    "T+ -> output:string": "StringFormat",
    "_ ->": "PrintV2",
    "Tcond Tin+ -> output:Tout": "If StatelessIf",
    "T+ -> output:T": "While StatelessWhile",
    "Tin+ -> output:Tout": "StatefulPartitionedCall",
    "-> resource:resource": "VarHandleOp",
    "-> output:dtype ": "Placeholder",
    "_ _ _ -> tensors:dtypes": "RestoreV2",
    "_ _ _ dtypes+ ->": "SaveV2",
    "->": "NoOp",
}


def _parse(signature: str) -> OpSchema:
    operands, results = signature.split("->")
    return OpSchema(
        operands.split(), [(name, kind) for name, kind in (result.split(":") for result in results.split())]
    )


SCHEMAS = {name: _parse(signature) for signature, names in _SIGNATURES.items() for name in names.split()}

_UNSIGNED = "uint8 uint16 uint32 uint64"
_NARROW = f"int8 int16 {_UNSIGNED}"

# The dtypes for which TensorFlow has no kernel on the CPU. The op is done in int64 or float32 instead.
LACKING = {
    **dict.fromkeys(["Less", "LessEqual", "Greater", "GreaterEqual"], "bool"),
    **dict.fromkeys(["Neg", "Pow"], _UNSIGNED),
    **dict.fromkeys(["MatMul", "BatchMatMulV2"], _NARROW),
    **dict.fromkeys(["TruncateMod", "Range"], f"{_NARROW} float16"),
    **dict.fromkeys(["Rint", "Sum", "Prod", "Cumsum", "Cumprod", "CumulativeLogsumexp"], "float16"),
}
