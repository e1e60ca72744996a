"""Generates the JSON Schema for editors: pydantic's, widened to the forms that people write."""

import ast
import inspect
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema

from provisioner.spec.reading.keys import spellings
from provisioner.spec.reading.section import Section
from provisioner.spec.request.fields import Json
from provisioner.spec.root import Spec
from provisioner.spec.values.api_types import (
    RESERVED_FIELDS,
    ROOTS,
    api_type,
    descriptions,
    map_value,
)

_TEXT: Json = {"type": "string"}
_SCALAR: Json = {"type": ["string", "number", "boolean"]}
_VARIABLE: Json = {"type": "string", "pattern": r"\$\{"}
_SHORT_FORMS: dict[str, list[Json]] = {
    "Accelerator": [_TEXT],
    "Command": [{"$ref": "#/$defs/Command/properties/run"}],
    "Fallback": [_TEXT],
    "RetryLocation": [_TEXT],
    "Readiness": [{"type": "boolean"}, {"enum": ["yes", "no", "on", "off", "true", "false"]}],
    "Taint": [_TEXT],
}


class _AsWritten(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def model_schema(self, schema: core_schema.ModelSchema) -> JsonSchemaValue:
        section = super().model_schema(schema)
        for key, text in _key_docstrings(schema["cls"]):
            section["properties"][key]["description"] = text
        return section

    def default_schema(self, schema: core_schema.WithDefaultSchema) -> JsonSchemaValue:
        # Defaults are held in resolved form, such as seconds, which a spec may not use.
        return self.generate_inner(schema["schema"])

    def nullable_schema(self, schema: core_schema.NullableSchema) -> JsonSchemaValue:
        return self.generate_inner(schema["schema"])

    def bool_schema(self, schema: core_schema.BoolSchema) -> JsonSchemaValue:
        return {"type": ["boolean", "string"], "pattern": _any_case("true|false|yes|no|on|off")}

    def int_schema(self, schema: core_schema.IntSchema) -> JsonSchemaValue:
        return super().int_schema(schema) | {"type": ["integer", "string"], "pattern": "^[0-9]+$"}

    def literal_schema(self, schema: core_schema.LiteralSchema) -> JsonSchemaValue:
        # The list is for completion, and the pattern for other spellings and comma strings.
        word = "|".join(schema["expected"])
        loose = {"type": "string", "pattern": _any_case(f"(({word})[, ]*)+")}
        return {"anyOf": [{"enum": schema["expected"]}, loose]}

    def tuple_schema(self, schema: core_schema.TupleSchema) -> JsonSchemaValue:
        item = self.generate_inner(schema["items_schema"][0])
        lone = {"allOf": [item, {"not": {"type": "array"}}]}
        return {"anyOf": [{"type": "array", "items": {"anyOf": [item, _VARIABLE]}}, lone]}


def json_schema() -> Json:
    """Return the schema of a spec file. It cannot express the rules between keys."""
    schema = Spec.model_json_schema(schema_generator=_AsWritten)
    sections = schema.pop("$defs")
    root = _section(schema, "#")
    root["patternProperties"][r"^(x-|\.|\$schema$)"] = {}
    definitions = {name: _section(section, f"#/$defs/{name}") for name, section in sections.items()}
    shared = definitions["Defaults"]["properties"]
    for name in ("Profile", "RetryLocation", "NodePool", "Fallback"):
        properties = definitions[name]["properties"]
        same = [key for key, value in properties.items() if shared.get(key) == value]
        properties |= {key: {"$ref": f"#/$defs/Defaults/properties/{key}"} for key in same}
    for name, forms in _SHORT_FORMS.items():
        # Without a type, an object's keywords apply only to values that are objects.
        del definitions[name]["type"]
        definitions[name]["anyOf"] = [{"type": "object"}, *forms]
    for key, name in ROOTS.items():
        shared[key]["anyOf"][0] = _api_message(api_type(name), definitions)
    return {"$schema": _AsWritten.schema_dialect, **root, "$defs": definitions}


def _key_docstrings(section: type) -> Iterator[tuple[str, str]]:
    """pydantic can read these, but only on import, which would slow the start of every command."""
    for layer in reversed([one for one in section.__mro__ if issubclass(one, Section)]):
        (definition,) = ast.parse(inspect.getsource(layer)).body
        for pair in pairwise(ast.iter_child_nodes(definition)):
            match pair:
                case ast.AnnAssign(target=ast.Name(key)), ast.Expr(ast.Constant(str(text))):
                    yield key, inspect.cleandoc(text)


def _section(section: Json, pointer: str) -> Json:
    """Let each key take a variable or nothing, and go by all its spellings."""
    required = section.pop("required", [])
    properties = {}
    for key, value in section["properties"].items():
        about = {"description": value.pop("description")} if "description" in value else {}
        empty = [] if key in required else [{"type": "null"}]
        properties[key] = about | {"anyOf": [value, _VARIABLE, *empty]}
    patterns = {key: _any_case("|".join(spellings([key]))) for key in properties}
    others = {patterns[key]: {"$ref": f"{pointer}/properties/{key}"} for key in properties}
    # `required` would insist on one spelling.
    present = [
        {"not": {"type": "object", "propertyNames": {"not": {"pattern": patterns[key]}}}}
        for key in required
    ]
    widened = section | {"properties": properties, "patternProperties": others}
    return widened | ({"allOf": present} if present else {})


def _api_message(message: Any, definitions: Json) -> Json:
    """Return a reference to the schema of one of the API's types, which is added if it is new."""
    if message.full_name.startswith("google.protobuf."):
        return dict(_SCALAR)
    name = message.full_name
    if name not in definitions:
        schema: Json = {"type": "object", "additionalProperties": False}
        definitions[name] = schema
        about = {key: {"description": text} for key, text in descriptions(name).items()}
        fields = [
            field
            for field in message.fields
            if f"{message.name}.{field.name}" not in RESERVED_FIELDS
        ]
        schema["properties"] = {
            field.json_name: about.get(field.name, {}) | _api_field(field, definitions)
            for field in fields
        }
        schema["patternProperties"] = {
            _any_case(field.name.replace("_", "_?")): {
                "$ref": f"#/$defs/{name}/properties/{field.json_name}"
            }
            for field in fields
        }
    return {"$ref": f"#/$defs/{name}"}


def _api_field(field: Any, definitions: Json) -> Json:
    single = map_value(field) or field
    if single.message_type:
        forms = [_api_message(single.message_type, definitions)]
    elif single.enum_type:
        forms = [{"enum": list(single.enum_type.values_by_name)}, _TEXT]
    elif single.cpp_type == single.CPPTYPE_STRING:
        forms = [_SCALAR]
    else:
        forms = [{"type": "boolean" if single.cpp_type == single.CPPTYPE_BOOL else "number"}, _TEXT]
    if map_value(field):
        forms = [{"type": "object", "additionalProperties": {"anyOf": forms}}]
    elif field.is_repeated:
        forms = [{"type": "array", "items": {"anyOf": forms}}, *forms]
    return {"anyOf": [*forms, _VARIABLE, {"type": "null"}]}


def _any_case(pattern: str) -> str:
    """Spell out what `(?i)` would do, since a schema's patterns have no flags."""
    classes = (
        f"[{c.lower()}{c.upper()}]" if c.isalpha() else "[-_]" if c in "-_" else c for c in pattern
    )
    return f"^({''.join(classes)})$"
