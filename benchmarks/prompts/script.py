"""The conversations: each agent's instructions, the user's turns, and what a model replies."""

from typing import Any

INSTRUCTIONS = {
    "desk": "You greet a shop's customers. Answer general questions, and pass on those on money.",
    "billing": "You handle charges and refunds. Look an order up before you say anything about it.",
    "writer": "You write short product descriptions for a shop. Be concrete, and make nothing up.",
    "critic": "You review product descriptions. Name the weakest sentence, and say how to mend it.",
    "editor": "You have the last word on a product description. Give the text that is to be used.",
}
DESCRIPTIONS = {"desk": "For general questions.", "billing": "For charges and refunds."}
AUTHORS = ("writer", "critic", "editor")
ROUNDS = 9  # of the group chat

TASK = "Describe our steel kettle, which holds 1.7 litres and boils in three minutes."
TURNS = (
    "Hello, when are you open?",
    "I think that I was charged twice for order 7.",
    "Yes, please refund the second charge.",
    "Thank you. How long will that take?",
)
ANSWERS = (
    "We are open from nine to six on weekdays, and from ten to four on Saturdays.",
    "You are right: order 7 was charged twice, 40 euros each time. Shall I refund one of them?",
    "I have refunded 40 euros to the card that you paid with.",
    "A refund takes three to five working days to reach your card.",
)


def look_up(order: int) -> str:
    """Find an order's charges."""
    return f"Order {order} has two charges of 40 euros, both made on Monday."


def refund(order: int) -> str:
    """Pay back an order's last charge."""
    return f"The last charge of order {order} is refunded."


def reply_to(request: dict[str, Any]) -> str | tuple[str, str]:
    """Text, or a tool's name and arguments. It depends only on what the request holds."""
    prompt = repr(request["messages"])
    [speaker] = [name for name, text in INSTRUCTIONS.items() if text[-30:] in prompt]
    if speaker in AUTHORS:
        heard = prompt.count("This is remark")
        return f"This is remark {heard + 1}. " + "The kettle is quick, quiet and easy to fill. " * 4
    turn = max(n for n, text in enumerate(TURNS) if text in prompt)
    if turn and speaker == "desk":
        names = [tool["function"]["name"] for tool in request["tools"]]
        return next(name for name in names if "billing" in name), "{}"
    tool = {1: look_up, 2: refund}.get(turn)
    return (tool.__name__, '{"order": 7}') if tool and tool(7) not in prompt else ANSWERS[turn]
