"""The arguments and options that several commands share."""

import os
import re
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import Annotated, Literal, NamedTuple

import typer

from agentflow.errors import ConfigurationError, InvalidInputError
from agentflow.limits import Limits
from agentflow.stores import FileStore, PostgresStore, SQLiteStore, Store

DEFAULT_STORE = "agentflow.db"
_SECONDS_IN = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}

Target = Annotated[
    str,
    typer.Argument(
        metavar="TARGET", help="A recipe such as translate, file.py:name, or module:name."
    ),
]
RunId = Annotated[str, typer.Argument(metavar="RUN_ID")]
Settings = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="NAME=VALUE", help="A parameter of the target. Repeatable."),
]
Deps = Annotated[
    str | None,
    typer.Option(
        "--deps", metavar="FILE.py:NAME", help="A function from a run's metadata to its deps."
    ),
]
Authenticate = Annotated[
    str | None,
    typer.Option(metavar="FILE.py:NAME", help="A function from a request to its Caller, or None."),
]
Origins = Annotated[
    list[str] | None, typer.Option(metavar="URL", help="A site whose pages may call. Repeatable.")
]
ChatStyle = Annotated[
    Literal["tools", "plain"],
    typer.Option(help="How a chat completion asks: by a tool or in words."),
]
Metadata = Annotated[
    list[str] | None,
    typer.Option("--metadata", metavar="NAME=VALUE", help="Of the run. Repeatable."),
]
Model = Annotated[
    str | None,
    typer.Option("--model", help="NAME, anthropic:NAME, local, or another spec."),
]
BaseUrl = Annotated[str | None, typer.Option("--base-url", help="An OpenAI-compatible server.")]
_STORE = typer.Option(
    "--store", envvar="AGENTFLOW_STORE", help="A SQLite file, a folder, or a postgresql:// URL."
)
StoreName = Annotated[str, _STORE]
OptionalStoreName = Annotated[str | None, _STORE]
Targets = Annotated[list[str], typer.Argument(metavar="TARGET...", help="As for run.")]
Temporal = Annotated[
    str | None,
    typer.Option("--temporal", metavar="HOST:PORT", help="Run on this Temporal server's workers."),
]
MaxSteps = Annotated[
    int | None, typer.Option("--max-steps", min=1, help="Fail after this many steps.")
]
MaxModelCalls = Annotated[
    int | None, typer.Option("--max-model-calls", min=0, help="The run's limit on model calls.")
]
MaxTokens = Annotated[
    int | None, typer.Option("--max-tokens", min=0, help="The run's limit on tokens.")
]
Output = Annotated[
    Path | None,
    typer.Option("--output", help="Write the result's text here, if the run ends well."),
]
Record = Annotated[Path | None, typer.Option("--record", help="Write the model calls to a file.")]
Replay = Annotated[
    Path | None, typer.Option("--replay", help="Answer from such a file, with no model.")
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON, one value a line.")]
Quiet = Annotated[bool, typer.Option("--quiet", help="Print only the outputs.")]
Verbose = Annotated[bool, typer.Option("--verbose", help="Show a failure's traceback.")]


class LimitOptions(NamedTuple):
    max_steps: int | None
    max_model_calls: int | None
    max_tokens: int | None

    def over(self, limits: Limits | None = None) -> Limits:
        """Those that were given, and for the rest, `limits` or the defaults."""
        given = {name: value for name, value in self._asdict().items() if value is not None}
        return replace(limits or Limits(), **given)


def require(command: str, module: str, *extras: str) -> None:
    try:
        import_module(module)
    except ImportError as error:
        names = " and ".join(f"`{extra}`" for extra in extras)
        raise ConfigurationError(
            f"{command} needs agentflow's {names} extra{'s' * (len(extras) > 1)}: "
            f'pip install ".[{",".join(extras)}]".'
        ) from error


def read_metadata(options: list[str] | None) -> dict[str, str]:
    if wrong := [option for option in options or () if "=" not in option]:
        raise InvalidInputError(f"--metadata takes NAME=VALUE, unlike {wrong[0]!r}.")
    return dict(option.split("=", 1) for option in options or ())


def read_age(text: str) -> float:
    """In seconds."""
    if not (match := re.fullmatch(r"([0-9]+(?:\.[0-9]+)?) ?([smhdw])", text)):
        raise InvalidInputError(
            f"An age is a number with s, m (minutes), h, d or w, such as 30d, unlike {text!r}."
        )
    return float(match[1]) * _SECONDS_IN[match[2]]


def open_store(name: str, *, may_create: bool = False) -> Store:
    if name.startswith(("postgresql://", "postgres://")):
        return PostgresStore(name)
    if "://" in name or re.search(r"(^|\s)(host|dbname|user|password)\s*=", name):
        raise InvalidInputError("--store takes a path, or a URL that starts with postgresql://.")
    path = Path(name).expanduser()
    if not (may_create or path.exists()):
        raise InvalidInputError(f"There is no store at {name!r}. Name yours with --store.")
    is_folder = path.is_dir() or name.endswith(("/", os.sep))
    return FileStore(name) if is_folder else SQLiteStore(name)
