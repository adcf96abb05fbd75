from collections.abc import AsyncIterator
from typing import Any

from agents import Agent, Model, OpenAIChatCompletionsModel, Runner
from openai import AsyncOpenAI
from openai.types import responses

from benchmarks.workloads import CHUNK, Job, model_name, server_url


def streaming(model: Model, count: int) -> Job:
    agent = Agent("a", model=model)

    async def job() -> None:
        length, run = 0, Runner.run_streamed(agent, "Go")
        async for event in run.stream_events():
            if (
                event.type == "raw_response_event"
                and event.data.type == "response.output_text.delta"
            ):
                length += len(event.data.delta)
        assert length == len(run.final_output) == len(CHUNK) * count

    return job


def chunks(count: int) -> Job:
    class InProcess(Model):
        async def get_response(self, *_: Any, **__: Any) -> Any:
            raise NotImplementedError

        async def stream_response(self, *_: Any, **__: Any) -> AsyncIterator[Any]:
            place = {"item_id": "m", "output_index": 0, "content_index": 0, "logprobs": []}
            for n in range(count):
                yield responses.ResponseTextDeltaEvent(
                    type="response.output_text.delta", delta=CHUNK, sequence_number=n, **place
                )
            text = responses.ResponseOutputText(
                type="output_text", text=CHUNK * count, annotations=[]
            )
            message = responses.ResponseOutputMessage(
                type="message", id="m", role="assistant", status="completed", content=[text]
            )
            whole = responses.Response.model_construct(id="r", output=[message])
            yield responses.ResponseCompletedEvent(
                type="response.completed", response=whole, sequence_number=count
            )

    return streaming(InProcess(), count)


def burst(count: int, is_paced: bool = False) -> Job:
    client = AsyncOpenAI(base_url=server_url(), api_key="none")
    return streaming(OpenAIChatCompletionsModel(model_name(count, is_paced), client), count)


start_agent = burst


def paced(count: int) -> Job:
    return burst(count, is_paced=True)
