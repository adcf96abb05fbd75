"""Model calls as JSON, with their messages in the run's pool."""

from dataclasses import asdict
from itertools import takewhile

from agentflow.codec.built_in import BUILT_IN
from agentflow.codec.decoder import decode
from agentflow.codec.encoder import Encoder
from agentflow.codec.value_pool import Json, ValuePool
from agentflow.messages.model_call import ModelCall
from agentflow.messages.response import Usage


def write_call(call: ModelCall, step: int, pool: ValuePool) -> Json:
    """Instructions stand apart, so that the rest extends the call before even when they change."""
    encode = Encoder(pool, BUILT_IN).encode
    system = list(takewhile(lambda message: message.role == "system", call.messages))
    return {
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
    return ModelCall(node["agent"], node["step"], system + messages, reply, usage, node["seconds"])
