"""How far a run may go, and the tally that holds it to that."""

from dataclasses import asdict, field

from agentflow.errors import ConfigurationError, LimitExceededError
from agentflow.messages.response import Usage
from agentflow.support.lazy_dataclasses import frozen, mutable


@frozen
class Limits:
    """Bounds on a run; None is no bound.

    Steps count from the last outside input. Model calls and tokens count over the whole run.
    """

    max_steps: int | None = 1000
    max_model_calls: int | None = None
    max_tokens: int | None = None

    def __post_init__(self) -> None:
        for name in ("max_steps", "max_model_calls", "max_tokens"):
            value = getattr(self, name)
            if value is not None and not (isinstance(value, int) and value >= 0):
                raise ConfigurationError(f"{name} must be None or an int >= 0, not {value!r}.")


def chosen_in(limits: Limits) -> dict[str, int | None]:
    """Those that are not at their default."""
    return dict(asdict(limits).items() - asdict(Limits()).items())


@mutable
class Budget:
    """A run's limits and what it has spent."""

    limits: Limits
    usage: Usage = field(default_factory=Usage)
    by_agent: dict[str, Usage] = field(default_factory=dict)

    async def reserve_call(self, node_id: str, agent: str) -> None:
        """Count a call before it is made, so that parallel agents can't overshoot together."""
        self.count_call(node_id, agent)

    def count_call(self, node_id: str, agent: str) -> None:
        for name, limit, spent in (
            ("max_model_calls", self.limits.max_model_calls, self.usage.model_calls),
            ("max_tokens", self.limits.max_tokens, self.usage.total_tokens),
        ):
            if limit is not None and spent >= limit:
                raise LimitExceededError(
                    f"Node {node_id!r} needs a model call, but the run has reached {name}={limit}. "
                    f"Resume it with a higher Limits({name}=...)."
                )
        self.spend(agent, Usage(model_calls=1))

    def spend(self, agent: str, usage: Usage) -> None:
        self.usage += usage
        self.by_agent[agent] = self.by_agent.get(agent, Usage()) + usage
