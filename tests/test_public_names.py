import inspect
import subprocess
import sys
from pathlib import Path
from typing import get_type_hints

import pytest

import agentflow
from agentflow.agents.chat_agent import AgentOptions
from providers import OpenAIChatClient
from providers.openai_api.clients import ClientOptions
from tests import api_page
from tests.api_page import EXPORTED, MODULES, members


def test_the_public_names_are_pinned():
    exported = sorted(f"{module.__name__}.{name}" for module in MODULES for name in module.__all__)
    assert exported == Path(__file__).with_name("public_names.txt").read_text().split()


def test_the_api_reference_pins_their_members_and_signatures():
    written = api_page.PAGE.read_text(encoding="utf-8")
    assert written == api_page.page(), "If the change is meant, run: python -m tests.api_page"


def test_each_has_a_docstring_of_its_own():
    for name, value in EXPORTED.items():
        if callable(value):
            assert not (value.__doc__ or f"{name}(").startswith(f"{name}("), name  # a dataclass's
        for member in members(value) if inspect.isclass(value) else ():
            assert inspect.getdoc(getattr(value, member)), f"{name}.{member}"


@pytest.mark.parametrize(
    ("declared", "cls"), [(AgentOptions, agentflow.ChatAgent), (ClientOptions, OpenAIChatClient)]
)
def test_options_that_are_passed_on_are_all_declared(declared, cls):
    parameters = inspect.signature(cls).parameters.values()
    options = [p.name for p in parameters if p.kind is p.KEYWORD_ONLY]
    assert [*declared.__annotations__] == [name for name in options if name != "output_type"]


def test_every_error_is_an_agentflow_error():
    exported = [getattr(agentflow, name) for name in agentflow.__all__ if name.endswith("Error")]
    assert all(issubclass(error, agentflow.AgentflowError) for error in exported)


def test_importing_loads_no_heavy_library():
    heavy = {"openai", "tiktoken", "typer", "rich", "mistralrs", "numpy", "psycopg", "temporalio"}
    heavy |= {"anthropic", "pydantic_ai", "google", "httpx2", "mcp"}
    imports = "import sys, agentflow, orchestrations, providers"
    program = f"{imports}; print(sorted({heavy} & set(sys.modules)))"
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "[]"


PLAIN_RUN = """
import sys
from agentflow import WorkflowBuilder, executor

def double(number: int) -> int:
    return 2 * number

assert WorkflowBuilder(executor(double)).build().run_sync(2).outputs == [4]
parts = [f"agentflow.{name}" for name in ("agents", "models", "stores", "tools")]
print({*parts, "decimal", "sqlite3", "uuid", "zoneinfo"} & set(sys.modules))
"""


def test_a_graph_with_no_agent_or_store_loads_neither():
    assert subprocess.check_output([sys.executable, "-c", PLAIN_RUN], text=True) == "set()\n"


def test_names_that_load_late_are_there_like_any_other():
    program = "import agentflow as a; print({*a.__all__} - {*dir(a)}, a.stores.Store.__name__)"
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "set() Store\n"
    with pytest.raises(AttributeError, match="module 'agentflow' has no attribute 'Agent'"):
        agentflow.Agent  # noqa: B018
    for cls in (agentflow.Workflow, agentflow.WorkflowBuilder):
        assert all(
            get_type_hints(getattr(cls, member)) for member in members(cls).keys() - {"name"}
        )


def test_the_core_loads_pydantic_and_tenacity_only_when_it_needs_them():
    program = "import sys, agentflow; print({'pydantic_core', 'tenacity'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "set()"
