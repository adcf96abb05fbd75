"""Taking instances of users' classes apart and rebuilding them, without running their code."""

from __future__ import annotations  # so that pydantic's parts load at first use

import dataclasses
import enum
from functools import cached_property, lru_cache
from typing import Any

from agentflow.errors import SerializationError
from agentflow.support.lazy import pydantic
from agentflow.support.renames import line_to_add


def take_apart(value: Any) -> dict[str, Any]:
    """An instance's fields. Names that start with `$` are ours."""
    cls = type(value)
    if isinstance(value, enum.Enum):
        return {"$value": value.value}
    if isinstance(value, tuple) and hasattr(value, "_asdict"):
        return dict(value._asdict())
    if isinstance(value, pydantic.BaseModel):
        parts = {
            "$extra": value.__pydantic_extra__,
            "$private": value.__pydantic_private__,
            "$unset": [
                name for name in type(value).model_fields if name not in value.model_fields_set
            ],
        }
        return _attributes(value) | {name: part for name, part in parts.items() if part}
    builtin_bases = [base for base in cls.__mro__[:-1] if base.__module__ == "builtins"]
    if dataclasses.is_dataclass(cls) and not builtin_bases:  # whose contents no field holds
        names = [field.name for field in dataclasses.fields(cls) if hasattr(value, field.name)]
        return {name: getattr(value, name) for name in names} | _attributes(value)
    return {"$json": _as_pydantic_would(value)}


def rebuild(cls: Any, fields: dict[str, Any]) -> Any:
    if "$value" in fields and issubclass(cls, enum.Enum):
        return cls(fields["$value"])
    if "$json" in fields:
        return pydantic.TypeAdapter(cls).validate_json(fields["$json"])
    if any(name.startswith("__") for name in fields):
        raise ValueError("a field has a reserved name")
    if issubclass(cls, tuple):
        values = getattr(cls, "_field_defaults", {}) | fields
        return tuple.__new__(cls, [values[name] for name in cls._fields])
    if issubclass(cls, pydantic.BaseModel):
        return _rebuild_model(cls, fields)
    declared = dataclasses.fields(cls)
    value = object.__new__(cls)
    for field in declared:
        if field.name not in fields and (
            field.init or field.default_factory is not dataclasses.MISSING
        ):
            fields[field.name] = _default_of(cls, field)
    for name, item in fields.items():
        object.__setattr__(value, name, item)
    return value


@lru_cache(maxsize=1024)
def field_names(cls: Any) -> frozenset[str]:
    declared = getattr(cls, "__pydantic_fields__", None) or getattr(cls, "_fields", ())
    return frozenset(
        [f.name for f in dataclasses.fields(cls)] if dataclasses.is_dataclass(cls) else declared
    )


def _attributes(value: object) -> dict[str, Any]:
    return {
        name: item
        for name, item in getattr(value, "__dict__", {}).items()
        if not (
            name.startswith("__") or isinstance(getattr(type(value), name, None), cached_property)
        )
    }


def _as_pydantic_would(value: object) -> str:
    """URLs, addresses, fractions and their like. A secret fails the comparison, as it should."""
    try:
        adapter: pydantic.TypeAdapter[object] = pydantic.TypeAdapter(type(value))
        text = adapter.dump_json(value, warnings="error").decode()
        twin = adapter.validate_json(text)
        if type(twin) is type(value) and twin == value:
            return text
    except Exception:  # whatever pydantic's reason, ours is the same
        pass
    raise SerializationError(
        f"a {type(value).__name__} would not come back equal. Use plain data, a dataclass or a "
        "pydantic model."
    )


def _rebuild_model(cls: type[pydantic.BaseModel], fields: dict[str, Any]) -> object:
    extra, private = fields.pop("$extra", None), fields.pop("$private", {})
    given = fields.keys() - fields.pop("$unset", ())
    for name, field in cls.model_fields.items():
        if name not in fields:
            if field.is_required():
                raise _field_added(cls, name)
            fields[name] = field.get_default(call_default_factory=True, validated_data=fields)
    model = cls.__new__(cls)
    model.__setstate__(
        {
            "__dict__": fields,
            "__pydantic_fields_set__": given | set(extra or ()),
            "__pydantic_extra__": extra
            or ({} if cls.model_config.get("extra") == "allow" else None),
            "__pydantic_private__": private if cls.__private_attributes__ else None,
        }
    )
    return model


def _default_of(cls: type, field: dataclasses.Field[Any]) -> object:
    if field.default_factory is not dataclasses.MISSING:
        return field.default_factory()
    if field.default is dataclasses.MISSING:
        raise _field_added(cls, field.name)
    return field.default


def _field_added(cls: type, name: str) -> SerializationError:
    return SerializationError(
        f"a {cls.__name__} was saved without the field {name!r}. Give that field a default, "
        f"or if it was renamed, add {line_to_add(f'{cls.__name__}.OLD_NAME', name)}."
    )
