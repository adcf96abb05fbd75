"""A client that tries models in order."""

from agentflow.clients.client import ChatClient
from agentflow.errors import ConfigurationError, ContentFilterError, ModelError
from agentflow.execution.scopes import warn
from agentflow.models.model import ChatReply, ChatRequest, Write
from agentflow.models.retries import complete_with_retries
from agentflow.models.tokens import Tokenizer


class FallbackClient(ChatClient):
    """A client that moves to the next of `clients`, with a warning, once one has given up.

    What a content filter refused is not tried elsewhere.
    """

    retry = None

    def __init__(self, *clients: ChatClient) -> None:
        if not clients or not all(isinstance(client, ChatClient) for client in clients):
            raise ConfigurationError("FallbackClient takes one or more ChatClients.")
        self.clients = self._wrapped = clients
        self.model, self.provider = clients[0].model, clients[0].provider

    async def complete(self, request: ChatRequest, write: Write) -> ChatReply:
        *earlier, last = self.clients
        for index, client in enumerate(earlier):
            try:
                return await complete_with_retries(client, request, write)
            except ContentFilterError:
                raise
            except ModelError as error:
                following = self.clients[index + 1]
                warn(f"{error} Falling back to {following.model or type(following).__name__}.")
        return await complete_with_retries(last, request, write)

    async def tokenizer(self) -> Tokenizer:
        return await self.clients[0].tokenizer()

    async def aclose(self) -> None:
        for client in self.clients:
            await client.aclose()
