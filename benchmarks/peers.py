"""The libraries that we compare with, and their environment, `.benchmarks`."""

import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parent.parent
PEERS = {
    "on_agent_framework": "Agent Framework",
    "on_langgraph": "LangGraph",
    "on_pydantic_graph": "pydantic-graph",
    "on_openai_agents": "OpenAI Agents",
}
PACKAGES = [
    *("agent-framework-core", "agent-framework-orchestrations", "langgraph"),
    *("langgraph-checkpoint-sqlite", "pydantic-graph", "openai-agents", "openai"),
    *("agent-framework-openai", "langchain", "langchain-openai", "langgraph-swarm"),
]
OURS = ["agentflow", "benchmarks", "orchestrations", "providers"]
NO_TELEMETRY = {
    "LANGSMITH_TRACING": "false",
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "ENABLE_INSTRUMENTATION": "false",
    "AGENT_FRAMEWORK_USER_AGENT_DISABLED": "true",
}


def environment_with_peers() -> Path:
    folder = Path(os.getenv("BENCHMARK_ENVIRONMENT", ROOT / ".benchmarks"))
    subprocess.run([sys.executable, "-m", "venv", folder], check=True)
    subprocess.run([folder / "bin/pip", "install", "-qq", "-e", ROOT, *PACKAGES], check=True)
    # pip has compiled the peers, so do the same for the checkout.
    subprocess.run([sys.executable, "-m", "compileall", "-q", *OURS], check=True, cwd=ROOT)
    return folder / "bin/python"


def versions_in(python: Path) -> str:
    installed = subprocess.check_output([python, "-m", "pip", "freeze"], text=True).split()
    return ", ".join(line for line in installed if line.partition("==")[0] in PACKAGES)
