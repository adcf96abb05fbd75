"""A worker's errors as JSON, and back.

An error keeps its class if that is built in, ours, or one that the workflow names. Any other comes
back as a stand-in with its name and text, derived from the nearest of those.
"""

import builtins
import traceback
from contextlib import suppress
from typing import Any

from agentflow import errors
from agentflow.codec.names import TypeNames
from agentflow.codec.value_pool import Json
from agentflow.support.secrets import without_secrets
from agentflow.support.stored_names import stored_name

_MOST_CAUSES = 10


def pack_error(error: BaseException, names: TypeNames, depth: int = 0) -> Json:
    if isinstance(error, errors.ExecutorError):
        cause = pack_error(error.args[1], names, depth)
        node = {"node": error.executor_id, "cause": cause, "place": error._place}
    elif isinstance(error, BaseExceptionGroup):
        members = [pack_error(member, names, depth + 1) for member in error.exceptions]
        node = {"text": without_secrets(error.message), "members": members}
    else:
        node = {
            "classes": [stored_name(cls) for cls in type(error).__mro__],
            "text": without_secrets(str(error)),
            "arguments": [_plain(value) for value in error.args if _is_plain(value)],
            "attributes": _attributes(error, names),
        }
        if error.__cause__ is not None and depth < _MOST_CAUSES:
            node["cause"] = pack_error(error.__cause__, names, depth + 1)
    notes = [*getattr(error, "__notes__", ())]
    frames = traceback.extract_tb(error.__traceback__)[-1:]
    if frames and not isinstance(error, errors.AgentflowError):
        notes.append(f"Raised on a worker, at line {frames[0].lineno} of {frames[0].filename}.")
    return node | {"notes": [without_secrets(note) for note in notes]}


def unpack_error(node: Json, names: TypeNames) -> Any:
    error: BaseException
    if "node" in node:
        error = errors.ExecutorError(node["node"], unpack_error(node["cause"], names))
        error._at(node["place"])
    elif "members" in node:
        error = BaseExceptionGroup(node["text"], [unpack_error(m, names) for m in node["members"]])
    else:
        error = _rebuilt(node, names)
        error.__cause__ = unpack_error(node["cause"], names) if "cause" in node else None
    for note in node["notes"]:
        error.add_note(note)
    return error


def _rebuilt(node: Json, names: TypeNames) -> BaseException:
    own_name, text = node["classes"][0], node["text"]
    for name in node["classes"]:
        with suppress(Exception):  # a class that is unknown, or won't be made this way
            cls = _class_named(name, names)
            if name == own_name and str(error := _made(cls, node)) == text:
                return error
            methods = {"__str__": lambda _: text, "__module__": cls.__module__}
            return _made(type(own_name.rpartition(".")[2], (cls,), methods), node)
    return Exception(text)


def _class_named(name: str, names: TypeNames) -> type[BaseException]:
    module = errors if name.startswith("agentflow.") else builtins
    cls = vars(module).get(name.rpartition(".")[2]) or names.find(name)
    if not issubclass(cls, BaseException):
        raise TypeError(name)
    return cls


def _made(cls: type[BaseException], node: Json) -> BaseException:
    """Without running the class's own `__init__`, whose parameters are unknown."""
    error = cls.__new__(cls, *node["arguments"])
    error.args = tuple(node["arguments"])
    vars(error).update(node["attributes"])
    return error


def _attributes(error: BaseException, names: TypeNames) -> dict[str, object]:
    """Another library's error may hold a password, so its texts stay behind."""
    is_known = False
    with suppress(Exception):
        is_known = _class_named(stored_name(type(error)), names) is type(error)
    return {
        name: _plain(value)
        for name, value in vars(error).items()
        if _is_plain(value) and (is_known or not isinstance(value, str))
    }


def _is_plain(value: object) -> bool:
    return value is None or type(value) in (str, int, float, bool)


def _plain(value: object) -> object:
    return without_secrets(value) if isinstance(value, str) else value
