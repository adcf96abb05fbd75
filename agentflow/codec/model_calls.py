"""Model calls as JSON, with their messages in the run's pool."""

import json
from dataclasses import asdict
from itertools import takewhile
from time import time

from agentflow.codec.built_in import BUILT_IN
from agentflow.codec.decoder import decode
from agentflow.codec.encoder import Encoder
from agentflow.codec.value_pool import Json, ValuePool
from agentflow.messages.model_call import ModelCall
from agentflow.messages.response import Usage
from agentflow.support.secrets import without_keys


def write_call(call: ModelCall, step: int, pool: ValuePool) -> Json:
    """Instructions stand apart, so that the rest extends the call before even when they change."""
    encode = Encoder(pool, BUILT_IN).encode
    system = list(takewhile(lambda message: message.role == "system", call.messages))
    offer = {"tools": call.tools, "settings": call.settings, "output_schema": call.output_schema}
    offer = {name: part for name, part in offer.items() if part}
    return {
        **({"offer": encode(without_keys(json.dumps(offer)))} if offer else {}),  # text is shared
        **({"node": call.executor_id} if call.executor_id != call.agent_name else {}),
        "ended": round(time(), 3),
        "agent": call.agent_name,
        "step": step,
        "system": encode(system),
        "messages": encode(call.messages[len(system) :]),
        "reply": encode(call.reply),
        "usage": {
            name: count for name, count in asdict(call.usage).items() if count or name == "cost"
        },
        "seconds": round(call.seconds, 6),
    }


def read_call(node: Json, pool: ValuePool) -> ModelCall:
    parts = [node["system"], node["messages"], node["reply"]]
    system, messages, reply = decode(parts, pool, BUILT_IN, "a model call")
    usage = Usage(**node["usage"])
    offer = json.loads(decode(node.get("offer", "{}"), pool, BUILT_IN, "a model call"))
    what = system + messages, reply, usage, node["seconds"], node.get("node", node["agent"])
    return ModelCall(node["agent"], node["step"], *what, **offer)
