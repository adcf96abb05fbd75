"""Choosing a model client from a spec or the environment. Providers are found by entry point."""

import os
import sys

from agentflow.clients.client import ChatClient
from agentflow.errors import ConfigurationError
from agentflow.support.arguments import checked

_NEVER_OPENAI = ("anthropic", "pydantic-ai")  # even where an old install has no such entry point


@checked(ConfigurationError)
def load_client(spec: str | None = None, *, base_url: str | None = None) -> ChatClient:
    """The client for a spec such as `NAME`, `anthropic:NAME` or `local[:REPO_OR_FOLDER]`.

    The others are `responses:NAME`, `azure:DEPLOYMENT` and `pydantic-ai:PROVIDER:NAME`. `spec`
    defaults to AGENTFLOW_MODEL. With no model, key or base URL set anywhere, the embedded model is
    used, and a line on stderr says so.
    """
    from importlib.metadata import entry_points  # slow to import, and seldom needed

    spec = (spec or os.environ.get("AGENTFLOW_MODEL") or "").strip()
    if not (spec or base_url or os.getenv("OPENAI_BASE_URL") or os.getenv("OPENAI_API_KEY")):
        spec = "local"
        print(
            "No model is configured, so the small embedded one is used. For a stronger one, pass "
            "--model (or set AGENTFLOW_MODEL), with OPENAI_API_KEY or --base-url.",
            file=sys.stderr,
        )
    providers = entry_points(group="agentflow.providers")
    provider, _, name = spec.partition(":")
    # A plain name may hold a colon, as in llama3:8b.
    if provider not in (*providers.names, *_NEVER_OPENAI):
        provider, name = "openai", spec
    try:
        make_client = providers[provider].load()
    except (KeyError, ImportError) as error:
        raise ConfigurationError(
            f"The provider {provider!r} can't be loaded ({error}). Install agentflow with pip, and "
            "check that no module of your own is named `providers`."
        ) from error
    client: ChatClient = make_client(name or None, base_url)
    return client
