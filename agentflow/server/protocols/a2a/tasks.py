"""A turn's updates as an A2A task, and as the events that bring a client's copy up to date."""

from collections.abc import Iterator
from dataclasses import asdict

from a2a import types
from a2a.helpers import new_data_part, new_text_part

from agentflow.server.protocols import wording
from agentflow.server.protocols.context import Json
from agentflow.server.service import updates
from agentflow.status import RunStatus
from agentflow.support.ids import new_id
from agentflow.workflow.speakers import Speakers

Event = types.TaskStatusUpdateEvent | types.TaskArtifactUpdateEvent

WORKING = types.TaskState.TASK_STATE_WORKING
_STATES = {
    RunStatus.IDLE: types.TaskState.TASK_STATE_COMPLETED,
    RunStatus.HALTED: types.TaskState.TASK_STATE_COMPLETED,
    RunStatus.PENDING_REQUESTS: types.TaskState.TASK_STATE_INPUT_REQUIRED,
    RunStatus.CANCELLED: types.TaskState.TASK_STATE_CANCELED,
    RunStatus.FAILED: types.TaskState.TASK_STATE_FAILED,
}
_OPEN = (WORKING, types.TaskState.TASK_STATE_INPUT_REQUIRED)


def is_open(task: types.Task) -> bool:
    return task.status.state in _OPEN


class TaskWriter:
    """A maker of one task. Outputs are its artifacts, and all else is status while it works.

    The words of `speakers` are streamed as those artifacts. One that `is_superseded` has ended.
    """

    def __init__(self, id: str, context_id: str, speakers: Speakers, is_superseded: bool) -> None:
        self._ids: Json = {"task_id": id, "context_id": context_id}
        self._speakers, self._is_superseded = speakers, is_superseded
        self._streaming: set[str] = set()
        self.task = types.Task(id=id, context_id=context_id, status=types.TaskStatus(state=WORKING))

    def events_for(self, update: updates.Update) -> Iterator[Event]:
        match update:
            case updates.Words():
                yield self._say(update)
            case updates.Discard(id) if id in self._streaming:
                yield self._artifact(id, "", [new_text_part("")], is_last=True)
            case updates.Discard(id):
                yield self._status(WORKING, [new_data_part({"discarded": id})])
            case updates.Call():
                yield self._status(WORKING, [new_data_part({"tool_call": asdict(update)})])
            case updates.Result():
                yield self._status(WORKING, [new_data_part({"tool_result": asdict(update)})])
            case updates.Note(event):
                yield self._status(WORKING, [new_data_part({"event": event})])
            case updates.Output():
                yield from self._give(update)
            case updates.End():
                last = self._status(*self._ending(update))
                self.task.status.CopyFrom(last.status)
                yield last

    def _say(self, words: updates.Words) -> Event:
        id, parts = words.message_id, [new_text_part(words.text)]
        if words.is_reasoning or self._speakers.by_node.get(words.node) != words.author:
            about = {"author": words.author, "message_id": id, "is_reasoning": words.is_reasoning}
            return self._status(WORKING, parts, about)
        event = self._artifact(id, words.author, parts, is_last=False)
        event.append = id in self._streaming
        self._streaming.add(id)
        return event

    def _give(self, output: updates.Output) -> Iterator[Event]:
        """An artifact that was streamed is replaced by its whole."""
        for said in output.said:
            parts = [new_text_part(said.text)]
            parts += [new_data_part(output.data)] if output.data is not None else []
            event = self._artifact(said.message_id, said.author, parts, is_last=True)
            self.task.artifacts.append(event.artifact)
            yield event

    def _ending(self, end: updates.End) -> tuple[types.TaskState, list[types.Part]]:
        state = _STATES.get(end.status, WORKING)
        if self._is_superseded and state in _OPEN:
            return _STATES[RunStatus.CANCELLED], [new_text_part("A later message took its place.")]
        if end.requests:
            said = [wording.joined(end.unfinished), wording.question_in(end.requests)]
            text = "\n\n".join(filter(None, said))
            return state, [new_text_part(text), new_data_part({"requests": end.requests})]
        text = end.error.message if end.error else wording.sleep_in(end)
        return state, [new_text_part(text)] if text else []

    def _artifact(
        self, id: str, name: str, parts: list[types.Part], is_last: bool
    ) -> types.TaskArtifactUpdateEvent:
        artifact = types.Artifact(artifact_id=id, name=name, parts=parts)
        return types.TaskArtifactUpdateEvent(**self._ids, artifact=artifact, last_chunk=is_last)

    def _status(
        self,
        state: types.TaskState,
        parts: list[types.Part],
        about: dict[str, object] | None = None,
    ) -> types.TaskStatusUpdateEvent:
        status = types.TaskStatus(state=state)
        if parts:
            role = types.Role.ROLE_AGENT
            status.message.CopyFrom(
                types.Message(
                    **self._ids, message_id=new_id(), role=role, parts=parts, metadata=about
                )
            )
        return types.TaskStatusUpdateEvent(**self._ids, status=status)
