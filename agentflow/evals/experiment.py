"""Evaluating a dataset for the command line, where a run that fails keeps its cost and its id."""

from collections.abc import Awaitable, Callable, Mapping
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from pydantic_evals import set_eval_attribute
from pydantic_evals.evaluators import EvaluationReason, Evaluator
from pydantic_evals.lifecycle import CaseLifecycle
from pydantic_evals.reporting import ReportCase, ReportCaseFailure

from agentflow.errors import describe_error
from agentflow.evals.datasets import Cases
from agentflow.evals.evaluators import Context
from agentflow.evals.results import Report, Tally, tally_of
from agentflow.messages.texts import as_text, jsonable
from agentflow.support.secrets import without_secrets


@dataclass(repr=False)
class RanThrough(Evaluator[Any, Any, Any]):
    """Passes unless the run failed, so that the saved report says so to any reader."""

    def evaluate(self, ctx: Context) -> EvaluationReason:
        return EvaluationReason("error" not in ctx.attributes, ctx.attributes.get("error"))


async def run_experiment(
    dataset: Cases,
    task: Callable[[Any, dict[str, str]], Awaitable[Any]],
    repeat: int,
    concurrency: int,
    metadata: Mapping[str, str],
    on_try: Callable[[str, Tally], None],
) -> Report:
    """`task` gets a case's inputs, and its run's metadata: the case's own, then `metadata`."""
    of_this_case = ContextVar[dict[str, str]]("agentflow_case")

    async def as_plain_data(inputs: Any) -> Any:  # as a file's `expected_output` is
        try:
            return jsonable(await task(inputs, of_this_case.get()))
        except Exception as error:
            set_eval_attribute("error", without_secrets(describe_error(error)))
            return None

    class Labelled(CaseLifecycle[Any, Any, Any]):
        async def setup(self) -> None:
            own = self.case.metadata if isinstance(self.case.metadata, dict) else {}
            texts = {k: as_text(v) for k, v in jsonable(own).items()}
            of_this_case.set({**texts, **metadata, "eval_case": self.case.name or ""})

        async def teardown(
            self, result: ReportCase[Any, Any, Any] | ReportCaseFailure[Any, Any, Any] | None
        ) -> None:
            if isinstance(result, ReportCase):
                on_try(result.name, tally_of(result))

    dataset.add_evaluator(RanThrough())
    return await dataset.evaluate(
        as_plain_data,
        name=dataset.name,
        max_concurrency=concurrency,
        progress=False,
        repeat=repeat,
        lifecycle=Labelled,
    )
