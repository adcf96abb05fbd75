"""Writes docs/api.md from the source: python -m tests.api_page."""

import ast
import dataclasses
import enum
import importlib
import inspect
import re
import textwrap
from pathlib import Path

ROOT = Path(__file__).parent.parent
PAGE = ROOT / "docs" / "api.md"
PACKAGES = ("agentflow", "orchestrations", "providers")
MODULES = [
    importlib.import_module(name)
    for name in (
        *("agentflow", "agentflow.console", "agentflow.stores", "agentflow.testing"),
        *("agentflow.evals", "agentflow.server", "agentflow.temporal", "orchestrations"),
        *("orchestrations.recipes.translate", "orchestrations.recipes.triage", "providers"),
    )
]
EXPORTED = {name: getattr(module, name) for module in MODULES for name in module.__all__}
MADE_BY_US = {"AgentTurn", "Run", "StreamingRun", "Tool", "Workflow", "WorkflowContext"}
# Private types that exist to keep the imports free of cycles, and what users pass for them.
KNOWN_AS = {
    "Model": "ChatClient",
    "ExternalEngine": "TemporalEngine",
    "Bindable": "AIAgent | Workflow",
}
LAZY_MODULES = (
    "agent",
    "dispatcher",
    "snapshots",
    "stores",
    "wrappers",
)  # in annotations
OPENING = """# API reference

These names, imported from these modules, are the public API, and later releases keep them.
Every other module, and every member that starts with `_`, is private. Where a class is shown with
no constructor, it takes no arguments or is one that agentflow makes for you.

`python -m tests.api_page` writes this page from the source.
"""


def page():
    sections = [OPENING]
    for module in MODULES:
        sections.append(f"## `{module.__name__}`\n")
        names = sorted(module.__all__, key=lambda name: (_group(name), name.lower()))
        sections += [_entry(name, EXPORTED[name]) for name in names if callable(EXPORTED[name])]
    text = re.sub(rf"(?<= )({'|'.join(LAZY_MODULES)})\.(?=[A-Z])", "", "\n".join(sections))
    text += "\n## Types in signatures\n\nOf these, only `Content` is exported.\n\n" + _aliases(text)
    return re.sub(rf"\b({'|'.join(KNOWN_AS)})\b(?! calls)", lambda m: KNOWN_AS[m[0]], text)


def members(cls):
    """The public methods and properties that no exported base has, with their owners."""
    bases = [base for base in cls.__mro__[1:] if base in EXPORTED.values() or _is_evaluator(base)]
    found = {}
    for owner in _with_private_bases(cls):
        for name, member in vars(owner).items():
            is_new = not name.startswith(("_", "test_")) and not any(
                hasattr(b, name) for b in bases
            )
            if is_new and (inspect.isfunction(member) or type(member) in (property, classmethod)):
                found.setdefault(name, owner)
    return found


def _group(name):
    return name.endswith("Error"), name.endswith("Event")


def _entry(name, value):
    if inspect.isfunction(value):
        forms = _forms(_tree(inspect.getmodule(value)), name)
        return f"### `{name}`\n\n{'<br>'.join(forms)}\n\n{inspect.getdoc(value)}\n"
    base = next((b for b in value.__mro__[1:] if b in EXPORTED.values()), None)
    facts = [_constructor(value), f"Extends `{base.__name__}`." if base else ""]
    lines = [f"- {attribute}" for attribute in _attributes(value)]
    for member, owner in members(value).items():
        doc = " ".join(inspect.getdoc(getattr(value, member)).split())
        lines.append(f"- {', '.join(_forms(_tree(owner), member))}\n  {doc}")
    parts = [
        f"### `{name}`",
        " ".join(filter(None, facts)),
        inspect.getdoc(value),
        "\n".join(lines),
    ]
    return "\n\n".join(filter(None, parts)) + "\n"


def _constructor(cls):
    if cls.__name__ in MADE_BY_US or issubclass(cls, enum.Enum):
        return ""
    for owner in filter(_is_ours, cls.__mro__):
        if forms := _forms(_tree(owner), "__init__"):
            return "<br>".join(forms).replace("__init__", cls.__name__).replace(" -> None`", "`")
    fields = [field for owner in reversed(cls.__mro__) for field in _fields(owner)]
    fields = list({field.partition(":")[0]: field for field in fields}.values())  # if overridden
    later = [field for field in fields if _is_keyword_only(cls, field.partition(":")[0])]
    if later and later != fields and "*" not in fields:
        fields = [*(field for field in fields if field not in later), "*", *later]
    is_keyword_only = dataclasses.is_dataclass(cls) and all(
        field.kw_only for field in dataclasses.fields(cls)
    )
    star = "*, " if is_keyword_only or hasattr(cls, "model_fields") else ""
    return f"`{cls.__name__}({star}{', '.join(fields)})`" if fields else ""


def _is_keyword_only(cls, name):
    return getattr(getattr(cls, "__dataclass_fields__", {}).get(name), "kw_only", False) is True


def _fields(cls):
    """As a constructor takes them. A default that is computed or private shows as `...`."""
    is_record = dataclasses.is_dataclass(cls) or hasattr(cls, "__pydantic_fields__")
    for node in _tree(cls).body if is_record and _is_ours(cls) else ():
        if isinstance(node, ast.AnnAssign) and not node.target.id.startswith("_"):
            text = re.sub(r" = field\((?!default).*", "", ast.unparse(node))
            yield re.sub(r" = (field\(|_).*", " = ...", text)
        elif isinstance(node, ast.AnnAssign) and node.target.id == "_":
            yield "*"


def _attributes(cls):
    if issubclass(cls, enum.Enum):
        return [", ".join(f"`{member.name}`" for member in cls)]
    if dataclasses.is_dataclass(cls) or hasattr(cls, "model_fields"):
        return []
    names = []
    for owner in _with_private_bases(cls):
        names += inspect.get_annotations(owner)
        for node in ast.walk(_tree(owner)):
            is_set = isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store)
            names += [node.attr] if is_set and ast.unparse(node.value) == "self" else []
    public = [f"`{name}`" for name in dict.fromkeys(names) if not name.startswith("_")]
    return [f"Attributes: {', '.join(public)}"] if public else []


def _forms(tree, name):
    """A function's signature, or those of its overloads."""
    found = [node for node in tree.body if getattr(node, "name", None) == name]
    forms = []
    for node in found[:-1] or found:
        arguments = re.sub(r"^(self|cls)(, /)?(, )?", "", ast.unparse(node.args))
        arguments = re.sub(r"=_[A-Z_]+|=ABSENT", "=...", arguments)
        decorators, returns = set(map(ast.unparse, node.decorator_list)), ast.unparse(node.returns)
        if "asynccontextmanager" in decorators:
            given = returns.removeprefix("AsyncIterator[").removesuffix("]")
            forms.append(f"`async with {name}({arguments}) as {given}`")
        elif "property" in decorators:
            forms.append(f"`{name}: {returns}`")
        else:
            kind = "async " * isinstance(node, ast.AsyncFunctionDef)
            kind = "classmethod " * ("classmethod" in decorators) + kind
            forms.append(f"`{kind}{name}({arguments}) -> {returns}`")
    return forms


def _aliases(text):
    files = (file for package in PACKAGES for file in sorted((ROOT / package).rglob("*.py")))
    declared = {}
    for node in (node for file in files for node in ast.parse(file.read_bytes()).body):
        if isinstance(node, ast.AnnAssign) and ast.unparse(node.annotation) == "TypeAlias":
            declared[node.target.id] = ast.unparse(node.value)
        elif isinstance(node, ast.ClassDef) and "TypedDict" in map(ast.unparse, node.bases):
            declared[node.name] = f"{{{', '.join(map(ast.unparse, node.body))}}}"
    used = [word for code in re.findall("`(.*?)`", text) for word in re.findall(r"\w+", code)]
    for name in used:
        used += set(re.findall(r"\w+", declared.get(name, ""))) - set(used)
    return "".join(f"- `{name} = {declared[name]}`\n" for name in sorted(declared.keys() & used))


def _with_private_bases(cls):
    covered = {c for base in cls.__mro__[1:] if base in EXPORTED.values() for c in base.__mro__}
    return [owner for owner in cls.__mro__ if _is_ours(owner) and owner not in covered]


def _is_evaluator(cls):
    """Its methods are for pydantic-evals to call, and are no part of our API."""
    return cls.__module__.startswith("pydantic_evals")


def _is_ours(cls):
    return cls.__module__.partition(".")[0] in PACKAGES


def _tree(definition):
    tree = ast.parse(textwrap.dedent(inspect.getsource(definition)))
    return tree if inspect.ismodule(definition) else tree.body[0]


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
