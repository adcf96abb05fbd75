"""Our values inside a user's own Temporal workflow, which runs in a sandbox."""

import subprocess
import sys

WORKFLOW = """
from temporalio import workflow

with workflow.unsafe.imports_passed_through():
    import agentflow

@workflow.defn
class Mine:
    @workflow.run
    async def run(self) -> None:
        agentflow.seen = agentflow.ModelSettings(seed=1), agentflow.Usage(1, 2)
"""
# A new process, so that nothing of ours was loaded or used before. Replaying needs no server.
REPLAY = """
import asyncio
from temporalio.client import WorkflowHistory
from temporalio.worker import Replayer
import agentflow, mine

steps = {
    "WorkflowExecutionStarted": {
        "workflowType": {"name": "Mine"},
        "taskQueue": {"name": "q"},
        "originalExecutionRunId": "r",
        "firstExecutionRunId": "r",
        "attempt": 1,
        "workflowTaskTimeout": "10s",
    },
    "WorkflowTaskScheduled": {},
    "WorkflowTaskStarted": {"scheduledEventId": "2"},
    "WorkflowTaskCompleted": {"scheduledEventId": "2", "startedEventId": "3"},
    "WorkflowExecutionCompleted": {"workflowTaskCompletedEventId": "4"},
}
events = [
    {"eventId": n, "eventTime": "2024-01-01T00:00:00Z", "eventType": kind}
    | {f"w{kind[1:]}EventAttributes": attributes}
    for n, (kind, attributes) in enumerate(steps.items(), 1)
]
history = WorkflowHistory.from_json("w", {"events": events})
asyncio.run(Replayer(workflows=[mine.Mine]).replay_workflow(history))

from agentflow.models.settings import ModelSettings
print(agentflow.seen == (ModelSettings(seed=1), agentflow.Usage(1, 2)))
"""


def test_what_loads_late_there_is_no_copy(tmp_path):
    (tmp_path / "mine.py").write_text(WORKFLOW)
    command = [sys.executable, "-c", REPLAY]
    assert subprocess.check_output(command, cwd=tmp_path, text=True, timeout=60) == "True\n"
