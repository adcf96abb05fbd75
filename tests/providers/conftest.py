import json

import httpx
import pytest

from tests.providers.vendors import Vendors
from tests.wire import running


class Server:
    """Any URL under the real SDK. `answer(body)` gives bytes, or a whole response."""

    def __init__(self, router):
        self._router = router
        self.requests = []

    @property
    def bodies(self):
        return [json.loads(request.content) for request in self.requests]

    def answers(self, answer):
        def respond(request):
            self.requests.append(request)
            reply = answer(json.loads(request.content))
            if isinstance(reply, httpx.Response):
                return reply
            return httpx.Response(200, content=reply, headers={"content-type": "text/event-stream"})

        self._router.post().mock(side_effect=respond)

    def replies(self, *replies):
        script = iter(replies)
        self.answers(lambda body: next(script))


@pytest.fixture
def server(httpx2_mock):
    return Server(httpx2_mock)


@pytest.fixture
def vendors():
    with running(Vendors()) as served:
        yield served
