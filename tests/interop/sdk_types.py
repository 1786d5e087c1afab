"""Holds request bodies against the parameter types of the official SDKs.

It reads a JSON list of bodies for the API that its argument names, and prints a list of faults for each. The SDKs check
nothing when they run, so this walks their annotations. Unlike a TypedDict, it refuses unknown fields.
"""

import collections.abc
import functools
import importlib
import json
import sys
import types
import typing
from typing import Any

typing_extensions = importlib.import_module("typing_extensions")

PARAMS = {
    "anthropic": ("anthropic.types.message_create_params", "MessageCreateParamsStreaming"),
    "openai-responses": ("openai.types.responses.response_create_params", "ResponseCreateParamsStreaming"),
    "openai-chat": ("openai.types.chat.completion_create_params", "CompletionCreateParamsStreaming"),
}
WRAPPERS = (typing.Required, typing.NotRequired, typing.Annotated)
LISTS = (list, collections.abc.Iterable, collections.abc.Sequence)
SCALARS: dict[Any, tuple[type, ...]] = {
    str: (str,),
    bool: (bool,),
    int: (int,),
    float: (int, float),
    types.NoneType: (types.NoneType,),
}


def faults(value: Any, kind: Any, path: str) -> list[str]:
    """Says where a JSON value differs from a type."""
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    wrong = [f"{path}: {json.dumps(value)[:60]} is not {str(kind)[:120]}"]
    if kind is object or kind is Any:
        return []
    if isinstance(kind, typing_extensions.TypeAliasType):
        return faults(value, kind.__value__, path)
    if origin in WRAPPERS:
        return faults(value, arguments[0], path)
    if origin is typing.Literal:
        return [] if any(value == it and type(value) is type(it) for it in arguments) else wrong
    if origin in (typing.Union, types.UnionType):
        return min((faults(value, member, path) for member in arguments), key=lambda found: distance(found, path))
    if origin in LISTS and isinstance(value, list):
        return [fault for index, item in enumerate(value) for fault in faults(item, arguments[0], f"{path}/{index}")]
    if origin is dict and isinstance(value, dict):
        return [fault for name, item in value.items() for fault in faults(item, arguments[1], f"{path}/{name}")]
    if typing_extensions.is_typeddict(kind) and isinstance(value, dict):
        return faults_of_object(value, kind, path)
    return [] if type(value) in SCALARS.get(kind, ()) else wrong


def faults_of_object(value: dict[str, Any], kind: Any, path: str) -> list[str]:
    fields = fields_of(kind)
    required = [name for name, field in fields.items() if typing.get_origin(field) is typing.Required]
    found = [f"{path}/{name}: missing" for name in required if name not in value]
    # A few types, such as that of a JSON schema, take any further field.
    others = getattr(kind, "__extra_items__", typing_extensions.NoExtraItems)
    for name, item in value.items():
        field = fields.get(name, others)
        if field is typing_extensions.NoExtraItems:
            found.append(f"{path}/{name}: unknown field")
        else:
            found += faults(item, field, f"{path}/{name}")
    return found


@functools.cache
def fields_of(kind: Any) -> dict[str, Any]:
    return typing.get_type_hints(kind, include_extras=True)


def distance(found: list[str], path: str) -> tuple[bool, int]:
    """Ranks the members of a union, so that the faults of the one that was meant are shown."""
    is_another = any(fault.startswith((f"{path}:", f"{path}/type:", f"{path}/role:")) for fault in found)
    return is_another, len(found)


if __name__ == "__main__":
    module, name = PARAMS[sys.argv[1]]
    params = getattr(importlib.import_module(module), name)
    json.dump([faults(body, params, "") for body in json.load(sys.stdin)], sys.stdout)
