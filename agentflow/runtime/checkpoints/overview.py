"""A stored run as people want to see it, read without its workflow's code."""

from collections.abc import Callable
from typing import Any
from urllib.parse import unquote

from agentflow.codec.built_in import BUILT_IN
from agentflow.codec.decoder import decode
from agentflow.codec.value_pool import Json, ValuePool
from agentflow.errors import describe_error
from agentflow.execution.record_keys import request_id
from agentflow.messages.message import ChatMessage, each_once
from agentflow.status import Checkpoint, RunStatus
from agentflow.stores.entries import LINEAGE, damaged
from agentflow.stores.history import History

_ALL = slice(None)


def overview(
    history: History,
    which_outputs: slice = _ALL,
    show: Callable[[Json, ValuePool], Json] = lambda node, pool: pool.expand(node),
) -> dict[str, Any]:
    """Plain JSON. By default, values are in their stored form, with references filled in."""
    summary, slots, pool = history.summary, history.latest, history.pool
    try:
        requests = [
            {
                "id": request_id(
                    slots[LINEAGE], node.get("was", node["node"]), node["step"], node["key"]
                ),
                "port_id": node["asker"],
                "data": show(node["data"], pool),
                "expires": node.get("expires"),
            }
            for name, node in slots.items()
            if name.startswith("request:") and "sleep" not in node
        ]
        outputs = [show(node, pool) for node in history.outputs(slots)[which_outputs]]
        usage, limits = slots["usage"], slots["limits"]
        origin, metadata = history.origin, history.metadata
    except (LookupError, TypeError, ValueError) as error:
        raise damaged(summary.id, f"a slot can't be read ({describe_error(error)})") from error
    return {
        "id": summary.id,
        "workflow": summary.workflow,
        "status": summary.status.value,
        "error": slots.get("error") if summary.status is RunStatus.FAILED else None,
        "steps": summary.steps,
        "time": summary.time.isoformat(),
        "usage": usage,
        "limits": limits,
        "metadata": metadata,
        "title": origin.title,
        "created": origin.created.isoformat(),
        "forked_from": origin.forked_from,
        "wakes_at": summary.wakes_at and summary.wakes_at.isoformat(),
        "checkpoints": [
            {"id": point.id, "step": point.step, "time": point.time.isoformat()}
            for point in history.checkpoints
        ],
        "requests": requests,
        "outputs": outputs,
    }


def at_checkpoint(history: History, checkpoint: Checkpoint) -> dict[str, Any]:
    """The mail for the next step, and all state."""
    slots, pool = history.slots(checkpoint), history.pool
    mail = pool.expand(slots.get("mail", []))
    state = {
        " ".join(map(unquote, name.split(":")[1:])): pool.expand(node)
        for name, node in slots.items()
        if name.startswith(("field:", "state:"))
    }
    letters = [envelope for item in mail for envelope in item.get("batch", [item])]
    return {
        "mail": [{name: each[name] for name in ("from", "to", "message")} for each in letters],
        "state": state,
    }


def stored_messages(history: History) -> list[ChatMessage]:
    """Every message that the run has stored, oldest first."""
    pool, values = history.pool.sibling(), history.values
    keys = [key for key, value in values.items() if type(value) is dict and "$message" in value]
    messages = (decode({"$ref": key}, pool, BUILT_IN, "a message") for key in keys)
    return each_once(messages)
