"""What things were called in an earlier build, and what they are called now."""

from collections.abc import Mapping
from functools import cached_property

from agentflow.errors import WorkflowBuildError


class Renames:
    """The mapping of `with_renames`, from old names to new ones. None drops what was stored."""

    def __init__(self, mapping: Mapping[str, str | None] = {}) -> None:
        if not isinstance(mapping, Mapping):
            raise WorkflowBuildError(f"with_renames maps old names to new, unlike {mapping!r:.80}.")
        for old, new in mapping.items():
            if not (isinstance(old, str) and isinstance(new, str | None) and old and new != ""):
                raise WorkflowBuildError(
                    f"with_renames maps names to names or None, unlike {old!r}: {new!r}."
                )
        self.mapping = dict(mapping)
        for old in mapping:
            self._chain(old)

    def __bool__(self) -> bool:
        return bool(self.mapping)

    def __or__(self, other: "Renames") -> "Renames":
        if other.mapping.items() <= self.mapping.items():
            return self
        return Renames(self.mapping | other.mapping)

    def under(self, path: str) -> "Renames":
        """Those of the sub-workflow at `path`, as the workflow around it needs them."""
        paths = {f"{path}/{old}": new and f"{path}/{new}" for old, new in self.mapping.items()}
        return Renames(self.mapping | paths)

    def new_name(self, old: str) -> str | None:
        return self._chain(old)[-1]

    def former_names(self, name: str) -> list[str]:
        return [old for old in self.mapping if self.new_name(old) == name]

    def new_path(self, old: str) -> str | None:
        """A node's id, which also changes with those of the workflows that it is in."""
        outer, _, last = old.rpartition("/")
        if old in self.mapping or not outer:
            return self.new_name(old)
        return (moved := self.new_path(outer)) and self.new_name(f"{moved}/{last}")

    def new_field(self, owners: tuple[str, ...], old: str) -> str | None:
        """`owners` are the names that its node or class has had."""
        name: str | None = old
        for _ in self.mapping:
            if key := next((k for o in owners if (k := f"{o}.{name}") in self.mapping), None):
                name = (new := self.mapping[key]) and new.rpartition(".")[2]
        return name

    @cached_property
    def spellings(self) -> list[dict[str, str]]:
        """The ways in which an earlier build may have spelled names, and `Class:field`s."""
        pairs = [(new, old) for old in self.mapping if (new := self.new_name(old))]
        fields = {}
        for old, new in self.mapping.items():
            owner, _, field = old.rpartition(".")
            if owner and new:  # perhaps of a class, whose name may have changed too
                fields[f"{self.new_name(owner)}:{self.new_field((owner,), field)}"] = field
        direct = {new: old for old, new in self.mapping.items() if new}
        singles = [{new: old} for new, old in (*pairs, *fields.items())]
        return [direct | fields, *singles] if len(singles) > 1 else singles

    def _chain(self, old: str) -> list[str | None]:
        chain: list[str | None] = [old]
        while (last := chain[-1]) is not None and last in self.mapping:
            if self.mapping[last] in chain:
                raise WorkflowBuildError(f"with_renames leads from {old!r} round in a circle.")
            chain.append(self.mapping[last])
        return chain


NO_RENAMES = Renames()


def line_to_add(old: str, new: str = "") -> str:
    new = new or "".join(old.rpartition("/")[:2]) + "NEW_NAME"
    return f'.with_renames({{"{old}": "{new}"}})'


def unclaimed_field(old: str, new: str) -> str:
    """The warning for a stored `Class.field`."""
    return (
        f"The run has a stored value for {old!r}, which this build doesn't take. It is kept only "
        f"until your code replaces that object. If it was renamed, add {line_to_add(old, new)} to "
        "the builder now. To drop it, map it to None."
    )
