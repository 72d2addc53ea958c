"""TensorFlow's protocol buffers, as far as we use them, built from a table on first use.

They live in a private descriptor pool, so they cannot clash with TensorFlow's own if a program imports both.
"""

from __future__ import annotations

import functools
from typing import Any

DATA_TYPES = {
    **{"float32": 1, "float64": 2, "int32": 3, "uint8": 4, "int16": 5, "int8": 6, "string": 7, "complex64": 8},
    **{"int64": 9, "bool": 10, "uint16": 17, "complex128": 18, "float16": 19, "uint32": 22, "uint64": 23},
    **{"bfloat16": 14, "resource": 20, "variant": 21},
}
_ENUM_NAMES = {"float32": "FLOAT", "float64": "DOUBLE", "float16": "HALF"}

# Each field is `name=number:type`. Before the name, `*` means repeated, `%` a map with string keys, and `|` a member
# of the message's oneof, which is called `value`.
MESSAGES = {
    "GraphDef": "*node=1:NodeDef library=2:FunctionDefLibrary versions=4:VersionDef",
    "VersionDef": "producer=1:int32 min_consumer=2:int32",
    "NodeDef": "name=1:string op=2:string *input=3:string device=4:string %attr=5:AttrValue",
    "AttrValue": """|list=1:ListValue |s=2:bytes |i=3:int64 |f=4:float |b=5:bool |type=6:DataType
        |shape=7:TensorShapeProto |tensor=8:TensorProto |func=10:NameAttrList""",
    "ListValue": """*s=2:bytes *i=3:int64 *f=4:float *b=5:bool *type=6:DataType *shape=7:TensorShapeProto
        *tensor=8:TensorProto *func=9:NameAttrList""",
    "NameAttrList": "name=1:string %attr=2:AttrValue",
    "TensorShapeProto": "*dim=2:Dim unknown_rank=3:bool",
    "Dim": "size=1:int64",
    "TensorProto": """dtype=1:DataType tensor_shape=2:TensorShapeProto tensor_content=4:bytes *float_val=5:float
        *double_val=6:double *int_val=7:int32 *string_val=8:bytes *scomplex_val=9:float *int64_val=10:int64
        *bool_val=11:bool *dcomplex_val=12:double *half_val=13:int32 *uint32_val=16:uint32 *uint64_val=17:uint64""",
    "FunctionDefLibrary": "*function=1:FunctionDef",
    "FunctionDef": "signature=1:OpDef *node_def=3:NodeDef %ret=4:string %attr=5:AttrValue %control_ret=6:string",
    "OpDef": "name=1:string *input_arg=2:ArgDef *output_arg=3:ArgDef is_stateful=17:bool *control_output=20:string",
    "ArgDef": "name=1:string type=3:DataType",
}
_PACKAGE = "tensorflow"


@functools.cache
def message(name: str) -> Any:
    """The class of one of the `MESSAGES`."""
    from google.protobuf import message_factory

    return message_factory.GetMessageClass(_pool().FindMessageTypeByName(f"{_PACKAGE}.{name}"))


@functools.cache
def _pool() -> Any:
    from google.protobuf import descriptor_pb2, descriptor_pool

    file = descriptor_pb2.FileDescriptorProto(name="autograph/tensorflow.proto", package=_PACKAGE, syntax="proto3")
    data_type = file.enum_type.add(name="DataType")
    for name, number in {"invalid": 0, **DATA_TYPES}.items():
        data_type.value.add(name=f"DT_{_ENUM_NAMES.get(name, name.upper())}", number=number)
    for name, fields in MESSAGES.items():
        described = file.message_type.add(name=name)
        for text in fields.split():
            _add_field(described, text)
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return pool


def _add_field(described: Any, text: str) -> None:
    name, _, rest = text.lstrip("*%|").partition("=")
    number, _, kind = rest.partition(":")
    field = described.field.add(name=name, number=int(number))
    field.label = field.LABEL_REPEATED if text[0] in "*%" else field.LABEL_OPTIONAL
    if text[0] == "|":
        field.oneof_index = 0
        if not described.oneof_decl:
            described.oneof_decl.add(name="value")
    if text[0] == "%":
        entry = described.nested_type.add(name=f"{name.title().replace('_', '')}Entry")
        entry.options.map_entry = True
        _add_field(entry, "key=1:string")
        _add_field(entry, f"value=2:{kind}")
        kind = f"{described.name}.{entry.name}"
    if kind.islower():
        field.type = getattr(field, f"TYPE_{kind.upper()}")
    else:
        field.type = field.TYPE_ENUM if kind == "DataType" else field.TYPE_MESSAGE
        field.type_name = f".{_PACKAGE}.{kind}"
