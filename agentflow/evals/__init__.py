"""A workflow as a task of pydantic-evals, and evaluators that need a run. Needs `evals`."""

from agentflow.evals.evaluators import CalledTool, Judge, MaxModelCalls, NeverCalled, RoutedTo
from agentflow.evals.task import as_task

__all__ = ["CalledTool", "Judge", "MaxModelCalls", "NeverCalled", "RoutedTo", "as_task"]
