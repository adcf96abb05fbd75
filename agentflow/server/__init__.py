"""Workflows over HTTP: as models, runs, agents and tools, and in a browser. Needs `server`."""

from agentflow.server.app import Server
from agentflow.server.service.callers import Caller

__all__ = ["Caller", "Server"]
