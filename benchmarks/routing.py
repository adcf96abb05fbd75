"""How well routing by example routes: python -m benchmarks.routing MESSAGES.json.

The file has `desks`, each with a `description` and `examples`; `messages`, each with the right
desk; and `off_topic` lines. The agents' model only notes that it was called.
"""

import argparse
import json
from collections import Counter
from pathlib import Path

import anyio

from agentflow import ChatClient, ChatReply, TextContent, WorkflowWarningEvent
from orchestrations import HandoffBuilder, HandoffEvent
from providers import LocalEmbedder, OpenAIEmbedder


class NeverTransfers(ChatClient):
    async def complete(self, request, write):
        return ChatReply([TextContent("Noted.")])


async def desk_for(team, message):
    run = await team.run(message)
    for event in run.events:
        if isinstance(event, WorkflowWarningEvent):
            raise SystemExit(event.message)
    return next((e.target for e in run.events if isinstance(e, HandoffEvent)), None)


async def measure(embedder, data, examples_each):
    client, desks = NeverTransfers(), data["desks"]
    front = client.as_agent("front")
    agents = [client.as_agent(name, description=desks[name]["description"]) for name in desks]
    examples = {name: desk["examples"][:examples_each] for name, desk in desks.items()}
    team = (
        HandoffBuilder(front).with_handoffs(front, agents).with_routing(embedder, examples).build()
    )
    outcomes = Counter()
    for message, right in data["messages"]:
        desk = await desk_for(team, message)
        outcomes["right" if desk == right else "wrong" if desk else "left to the model"] += 1
    routed = sum([await desk_for(team, line) is not None for line in data["off_topic"]])
    print(f"{embedder.model}, {outcomes.total()} messages")
    for name in ("right", "wrong", "left to the model"):
        print(f"{name.capitalize()}: {outcomes[name] / outcomes.total():.1%}")
    print(f"Off-topic lines routed: {routed} of {len(data['off_topic'])}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("messages", type=Path)
    parser.add_argument("--model", help="a model at OpenAI or --base-url, not LocalEmbedder's")
    parser.add_argument("--base-url")
    parser.add_argument("--examples", type=int, help="use only this many for each desk")
    options = parser.parse_args()
    embedder = (
        OpenAIEmbedder(options.model, base_url=options.base_url)
        if options.model
        else LocalEmbedder()
    )
    anyio.run(measure, embedder, json.loads(options.messages.read_bytes()), options.examples)


if __name__ == "__main__":
    main()
