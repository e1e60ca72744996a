"""Checks `cluster:` and `node_pool:` against the API's own types, and turns them into its JSON."""

from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from typing import Annotated, Any

from pydantic import BeforeValidator, FiniteFloat, TypeAdapter, WithJsonSchema

from provisioner.spec.reading.section import validated
from provisioner.spec.reading.tree import Node, Unreadable, read_each
from provisioner.spec.reading.typos import advise, closest, letters
from provisioner.spec.values.api_types import RESERVED_FIELDS, api_type, map_value, paths_of
from provisioner.spec.values.names import label_key_fault
from provisioner.spec.values.scalars import Flag, one_of, within


def _message(message: Any, node: Node) -> Any:
    if message.full_name.startswith("google.protobuf."):
        return _well_known(message, node)
    if not isinstance(node.value, dict):
        node.refuse(f"expected fields of the API's {message.name}, but found {node}.")
    fields = {letters(field.name): field for field in message.fields}
    result: dict[str, Any] = {}
    chosen: dict[str, str] = {}
    unset = {key: Node(None, where, node.report) for key, where in node.unset}
    for key, child in (unset | node.value).items():
        if not (field := fields.get(letters(key))):
            child.fault(f"the API's {message.name} has no such field. {_advice(message, key)}")
        elif problem := RESERVED_FIELDS.get(f"{message.name}.{field.name}"):
            child.fault(problem)
        elif (slot := (field.containing_oneof or field).name) in chosen:
            child.fault(f"the API takes this or {chosen[slot]}. Keep one.")
        elif child.value is not None:
            chosen[slot] = key
            with suppress(Unreadable):
                result[field.json_name] = child.mark_if_empty(_field(field, child))
    return result


def _advice(message: Any, key: str) -> str:
    names = [field.json_name for field in message.fields]
    if not closest(key, names):
        if paths := paths_of(key, near=message.name):
            return f"It belongs at {' or '.join(paths)}."
        if len(names) > 12:
            return "See GKE's REST reference for v1."
    return advise(key, names)


def _field(field: Any, node: Node) -> Any:
    if map_value(field):
        if not isinstance(node.value, dict):
            node.refuse(f"expected a mapping, but found {node}.")
        return dict(read_each(lambda entry: _map_entry(field, *entry), node.value.items()))
    if field.is_repeated:
        return read_each(lambda item: _single(field, item), node.items())
    return _single(field, node)


def _map_entry(field: Any, key: str, node: Node) -> tuple[str, Any]:
    if field.name == "resource_labels" and (problem := label_key_fault(key)):
        node.refuse(problem)
    return key, _single(map_value(field), node)


def _single(field: Any, node: Node) -> Any:
    if field.message_type:
        return _message(field.message_type, node)
    return validated(node, _scalar_type(field).validate_python)


@cache
def _scalar_type(field: Any) -> TypeAdapter[Any]:
    if enum := field.enum_type:
        return TypeAdapter(Annotated[str, one_of(list(enum.values_by_name), f"a {enum.name}")])
    if field.cpp_type == field.CPPTYPE_STRING:
        return TypeAdapter(Annotated[str, BeforeValidator(lambda node: node.text())])
    if field.cpp_type == field.CPPTYPE_BOOL:
        return TypeAdapter(Flag)
    if field.cpp_type in (field.CPPTYPE_DOUBLE, field.CPPTYPE_FLOAT):
        return TypeAdapter(Annotated[FiniteFloat, BeforeValidator(lambda node: node.value)])
    bits = 31 if field.cpp_type in (field.CPPTYPE_INT32, field.CPPTYPE_UINT32) else 63
    return TypeAdapter(Annotated[int, within(-(2**bits), 2**bits - 1)])


def _well_known(message: Any, node: Node) -> Any:
    """Read a type that JSON writes as a scalar: a wrapper, a Duration or a Timestamp."""
    from google.protobuf import json_format, message_factory

    if "value" in message.fields_by_name:
        return _single(message.fields_by_name["value"], node)
    try:
        parsed = message_factory.GetMessageClass(message)()
        return json_format.MessageToDict(json_format.ParseDict(node.value, parsed))
    except (json_format.Error, ValueError, TypeError, OverflowError):
        example = "3600s" if message.name == "Duration" else "2030-01-31T08:00:00Z"
        node.refuse(f"{node} is not a {message.name}, such as {example}.")


def _fields_of(name: str) -> BeforeValidator:
    return BeforeValidator(lambda node: _message(api_type(name), node))


_SCHEMA = WithJsonSchema({"type": "object"})
ClusterFields = Annotated[Mapping[str, Any], _fields_of("Cluster"), _SCHEMA]
NodePoolFields = Annotated[Mapping[str, Any], _fields_of("NodePool"), _SCHEMA]
