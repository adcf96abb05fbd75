"""Print the model calls and prompt tokens of each library: python -m benchmarks.prompts."""

import os
import subprocess
from pathlib import Path
from typing import Any

from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

from benchmarks.peers import NO_TELEMETRY, PEERS, ROOT, environment_with_peers, versions_in
from benchmarks.prompts import script
from benchmarks.prompts.recorder import recording
from benchmarks.prompts.tokens import cached, prompt_of

TOKENIZER = "HuggingFaceTB/SmolLM2-360M-Instruct"
LIBRARIES = {"on_agentflow": "agentflow"} | {
    library: PEERS[library]
    for library in ("on_agent_framework", "on_langgraph", "on_openai_agents")
}
# Each conversation's title, and how its last reply starts.
CONVERSATIONS = {
    "handoff": ("A handoff", script.ANSWERS[-1]),
    "sequence": ("A sequence", f"This is remark {len(script.AUTHORS)}."),
    "group_chat": ("A group chat", f"This is remark {script.ROUNDS}."),
}


def requests_of(python: Path | str, library: str, conversation: str) -> list[dict[str, Any]]:
    """What the library sends, or nothing if it doesn't have the pattern."""
    with recording() as (url, requests):
        settings = os.environ | NO_TELEMETRY | {"OPENAI_BASE_URL": url, "OPENAI_API_KEY": "none"}
        command = [python, "-m", "benchmarks.prompts.converse", library, conversation]
        subprocess.run(command, env=settings, cwd=ROOT, check=True)
    assert not requests or str(script.reply_to(requests[-1])).startswith(
        CONVERSATIONS[conversation][1]
    )
    return requests


def main() -> None:
    python = environment_with_peers()
    tokenizer = Tokenizer.from_file(hf_hub_download(TOKENIZER, "tokenizer.json")).compile()
    print(versions_in(python), end="\n\n")
    print(
        "| Conversation | Library | Calls | Prompt tokens | Not cached | Cached, % of each prompt |"
    )
    print("|---" * 6 + "|")
    for conversation, (title, _) in CONVERSATIONS.items():
        for library, name in LIBRARIES.items():
            if requests := requests_of(python, library, conversation):
                prompts = [tokenizer.encode(prompt_of(each)).ids for each in requests]
                sizes, hits = [*map(len, prompts)], cached(prompts)
                shares = ", ".join(f"{100 * h / n:.0f}" for h, n in zip(hits, sizes, strict=True))
                totals = f"{len(prompts)} | {sum(sizes):,} | {sum(sizes) - sum(hits):,}"
                print(f"| {title} | {name} | {totals} | {shares} |", flush=True)


if __name__ == "__main__":
    main()
