"""An agent of one's own asks and acts as a handler or a tool does."""

from datetime import timedelta

import time_machine

from agentflow import AIAgent, WorkflowBuilder
from agentflow.stores import MemoryStore


class Booker(AIAgent):
    def __init__(self):
        super().__init__("booker")
        self.seats = []

    async def respond(self, turn):
        await turn.once("hold", self.seats.append, turn.context.deps)
        if turn.context.run_id:
            await turn.write(await turn.ask("Which?", str, timeout=3600, default="Any seat."))
        else:
            await turn.write("Held.")


async def test_its_question_can_lapse():
    booker, store = Booker(), MemoryStore()
    run = await WorkflowBuilder(booker).build().run("Book.", store=store, deps="7A")
    with time_machine.travel(run.wakes_at + timedelta(seconds=1)):
        await run.resume()
    assert (run.text, booker.seats) == ("Any seat.", ["7A"])


async def test_once_takes_a_plain_function_outside_a_run():
    booker = Booker()
    assert ((await booker.run("Book.", deps="7A")).text, booker.seats) == ("Held.", ["7A"])
