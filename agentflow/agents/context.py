"""What instructions, middleware and guardrails are told of an agent's turn."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Generic, cast

from agentflow.agents.transcript import Transcript
from agentflow.execution.deps import Deps, DepsField


@dataclass(frozen=True, kw_only=True)
class AgentContext(Generic[Deps]):
    """An agent's turn, as its instructions and middleware see it. Outside a run, no `run_id`."""

    agent_name: str
    run_id: str | None = None
    metadata: Mapping[str, str] = field(default_factory=dict)
    deps: Deps = field(default=cast(Any, DepsField()), repr=False, compare=False)
    _transcript: Transcript | None = field(default=None, repr=False, compare=False)
