"""Tools for testing workflows without a model, and for testing a client or a store."""

from agentflow.testing.client_conformance import ClientConformance
from agentflow.testing.conformance import StoreConformance
from agentflow.testing.replay import RecordingClient, ReplayClient
from agentflow.testing.resumption import assert_resumes_from_every_checkpoint
from agentflow.testing.scripted import ScriptedClient

__all__ = [
    "ClientConformance",
    "RecordingClient",
    "ReplayClient",
    "ScriptedClient",
    "StoreConformance",
    "assert_resumes_from_every_checkpoint",
]
