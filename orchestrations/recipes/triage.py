"""A shop's front desk, which hands each customer to the right specialist."""

from functools import cache

from agentflow import ChatClient, Workflow, tool
from orchestrations.example_routing import ExampleRouting
from orchestrations.handoff import HandoffBuilder
from orchestrations.recipes.guided_client import NO_TOOL, GuidedClient
from orchestrations.recipes.shop import Shop
from orchestrations.recipes.triage_examples import BY_DESK, BY_TOOL, SMALL_TALK
from providers import LocalChatClient, LocalEmbedder

__all__ = ["triage"]

_SPECIALIST = (
    "You work in {} at an online shop. Use your tools for every fact about an order, and ask for "
    "the order's number if you lack it. Answer in two sentences at most."
)


_embedder = cache(LocalEmbedder)  # one for the process, so that it embeds the examples once


def triage(model: ChatClient, routing: bool | None = None) -> Workflow:
    """Customer service for the sample orders 1001, 1002 and 1003. A refund needs approval.

    With `routing`, customers are routed by example. By default they are only on the embedded model.
    """
    shop, is_embedded = Shop(), isinstance(model, LocalChatClient)
    is_routed = is_embedded if routing is None else routing
    if is_guided := is_embedded and is_routed:
        model = GuidedClient(model, ExampleRouting(_embedder(), BY_TOOL | {NO_TOOL: SMALL_TALK}))
    desk = model.as_agent(
        "front_desk",
        instructions=(
            "You are the front desk of an online shop. Transfer each customer to the right "
            "specialist at once. If you can't tell which, ask one short question."
        ),
    )
    billing = model.as_agent(
        "billing",
        description="For refunds, charges and payments.",
        instructions=_SPECIALIST.format("billing"),
        tools=[shop.look_up_order, tool(shop.refund, requires_approval=True)],
    )
    delivery = model.as_agent(
        "delivery",
        description="For where a parcel is, and when it arrives.",
        instructions=_SPECIALIST.format("delivery"),
        tools=[shop.track_delivery, shop.change_delivery_day],
    )
    technical = model.as_agent(
        "technical",
        description="For a product that doesn't work.",
        instructions=_SPECIALIST.format("technical support"),
        tools=[shop.troubleshoot],
    )
    specialists = [billing, delivery, technical]
    team = HandoffBuilder(desk, name="triage").with_handoffs(desk, specialists)
    if not is_guided:  # or that model would pass on a customer who is well placed
        team.with_handoffs(specialists, specialists)
    if is_routed:
        team.with_routing(_embedder(), BY_DESK, every_turn=True)
    return team.build()
