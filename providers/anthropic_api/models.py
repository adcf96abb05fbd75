"""How Claude's models differ, as data."""

import re
from typing import Literal, NamedTuple


class Traits(NamedTuple):
    """What a model takes. The defaults are for another maker's, on a server with this API."""

    default_tokens: int = 8192  # the API needs a limit on every reply
    takes_schema: bool = False
    thinking: Literal["none", "budget", "adaptive"] = "budget"
    can_force_tool: bool = True
    has_xhigh: bool = False
    thinks_unasked: bool = False


_SINCE_4_7 = Traits(32_000, True, "adaptive", has_xhigh=True)
_SINCE_5 = _SINCE_4_7._replace(thinks_unasked=True)
# The first that matches counts. Bedrock and Vertex put more before and after a name.
_BY_NAME = {
    r"claude-3-7": Traits(16_000),
    r"claude-3": Traits(4096, thinking="none"),
    r"claude-\w+-4(-0|-20|@|$)": Traits(16_000),
    r"claude-\w+-4[-.][15](?!\d)": Traits(32_000, takes_schema=True),
    r"claude-\w+-4[-.]6": Traits(32_000, takes_schema=True, thinking="adaptive"),
    r"claude-\w+-4[-.][78]": _SINCE_4_7,
    r"claude-\w+-5(?![-.]\d(?!\d))|claude-haiku-5[-.]5": _SINCE_5,
    r"claude-": _SINCE_5._replace(can_force_tool=False),
}


def traits_of(model: str) -> Traits:
    return next((each for name, each in _BY_NAME.items() if re.search(name, model)), Traits())
