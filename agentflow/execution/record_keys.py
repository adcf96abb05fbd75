"""What the journal and the scheduler must agree on about the keys of records."""

from agentflow.support.digests import digest

# The state fields that a node keeps if its activation is never finished.
IF_ABANDONED = "if-abandoned"
# The id under which a renamed node began its activation, from which its keys still derive.
FORMER_ID = "former-id"
ASK, ONCE, SLEEP = "ask", "once", "sleep"


def request_id(lineage: str, node_id: str, step: int, key: str) -> str:
    return digest("request", lineage, node_id, step, key)[:12]


def is_answer(key: str) -> bool:
    return key.rpartition("/")[2].startswith(f"{ASK}-")


def is_sleep(key: str) -> bool:
    """Of a question's key."""
    return key.rpartition("/")[0].rpartition("/")[2].startswith(f"{SLEEP}-")
