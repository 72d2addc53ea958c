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
    "FunctionDefLibrary": "*function=1:FunctionDef *registered_gradients=3:RegisteredGradient",
    "RegisteredGradient": "gradient_func=1:string registered_op_type=2:string",
    "FunctionDef": "signature=1:OpDef *node_def=3:NodeDef %ret=4:string %attr=5:AttrValue %control_ret=6:string",
    "OpDef": "name=1:string *input_arg=2:ArgDef *output_arg=3:ArgDef is_stateful=17:bool *control_output=20:string",
    "ArgDef": "name=1:string type=3:DataType *handle_data=7:DtypeAndShape",
    "DtypeAndShape": "dtype=1:DataType shape=2:TensorShapeProto",
    # Saved models. Fields from 1000 on are our own, and TensorFlow passes over them.
    "SavedModel": """saved_model_schema_version=1:int64 *meta_graphs=2:MetaGraphDef graphs=1000:bytes
        weights_digest=1001:bytes digest=1002:bytes""",
    "MetaGraphDef": """meta_info_def=1:MetaInfoDef graph_def=2:GraphDef saver_def=3:SaverDef
        %signature_def=5:SignatureDef object_graph_def=7:SavedObjectGraph""",
    "MetaInfoDef": "*tags=4:string tensorflow_version=5:string",
    "SaverDef": "filename_tensor_name=1:string save_tensor_name=2:string restore_op_name=3:string version=7:int32",
    "SignatureDef": "%inputs=1:TensorInfo %outputs=2:TensorInfo method_name=3:string",
    "TensorInfo": "name=1:string dtype=2:DataType tensor_shape=3:TensorShapeProto",
    "SavedObjectGraph": "*nodes=1:SavedObject %concrete_functions=2:SavedConcreteFunction",
    "SavedObject": """*children=1:ObjectReference |user_object=4:SavedUserObject |asset=5:Empty
        |function=6:SavedFunction |variable=7:SavedVariable |bare_concrete_function=8:SavedBareConcreteFunction
        |constant=9:SavedConstant |resource=10:Empty |captured_tensor=12:CapturedTensor""",
    "ObjectReference": "node_id=1:int32 local_name=2:string",
    "SavedUserObject": "identifier=1:string version=2:VersionDef",
    "SavedVariable": "dtype=1:DataType shape=2:TensorShapeProto trainable=3:bool name=6:string",
    "CapturedTensor": "name=1:string concrete_function=2:string",
    "SavedConstant": "operation=1:string",
    "SavedFunction": "*concrete_functions=1:string function_spec=2:FunctionSpec",
    "FunctionSpec": "fullargspec=1:StructuredValue is_method=2:bool input_signature=5:StructuredValue",
    "SavedBareConcreteFunction": """concrete_function_name=1:string *argument_keywords=2:string
        allowed_positional_arguments=3:int64""",
    "SavedConcreteFunction": """*bound_inputs=2:int32 canonicalized_input_signature=3:StructuredValue
        output_signature=4:StructuredValue""",
    "StructuredValue": """|none_value=1:Empty |float64_value=11:double |int64_value=12:sint64 |string_value=13:string
        |bool_value=14:bool |tensor_shape_value=31:TensorShapeProto |tensor_dtype_value=32:DataType
        |tensor_spec_value=33:TensorSpecProto |type_spec_value=34:Empty |list_value=51:Items |tuple_value=52:Items
        |dict_value=53:DictValue |named_tuple_value=54:NamedTupleValue |tensor_value=55:TensorProto
        |numpy_value=56:TensorProto""",
    "TensorSpecProto": "name=1:string shape=2:TensorShapeProto dtype=3:DataType",
    "Items": "*values=1:StructuredValue",
    "DictValue": "%fields=1:StructuredValue",
    "NamedTupleValue": "name=1:string *values=2:PairValue",
    "PairValue": "key=1:string value=2:StructuredValue",
    "Empty": "",
    # Checkpoints.
    "TrackableObjectGraph": "*nodes=1:TrackableObject format_version=1000:int32",
    "TrackableObject": "*children=1:ObjectReference *attributes=2:SerializedTensor has_checkpoint_values=5:BoolValue",
    "BoolValue": "value=1:bool",
    "SerializedTensor": "name=1:string full_name=2:string checkpoint_key=3:string",
    "BundleHeaderProto": "num_shards=1:int32 endianness=2:int32 version=3:VersionDef",
    "BundleEntryProto": """dtype=1:DataType shape=2:TensorShapeProto shard_id=3:int32 offset=4:int64 size=5:int64
        crc32c=6:fixed32 *slices=7:Empty""",
    "CheckpointState": """model_checkpoint_path=1:string *all_model_checkpoint_paths=2:string
        *all_model_checkpoint_timestamps=3:double last_preserved_timestamp=4:double""",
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
