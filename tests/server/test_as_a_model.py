import json

import openai
import pytest


@pytest.fixture
def sdk(server):
    with openai.OpenAI(base_url=f"{server.url}/v1", api_key="none") as client:
        yield client


def user(text):
    return {"role": "user", "content": text}


def reply(sdk, messages, stream, model="triage"):
    if not stream:
        return sdk.chat.completions.create(model=model, messages=messages)
    with sdk.chat.completions.stream(
        model=model, messages=messages, stream_options={"include_usage": True}
    ) as events:
        return events.get_final_completion()


@pytest.mark.parametrize("stream", [False, True])
def test_the_sdk_holds_a_conversation_with_an_approval(sdk, stream):
    assert "triage" in [model.id for model in sdk.models.list()]
    messages = [user("Refund order 1001")]
    asked = reply(sdk, messages, stream).choices[0]
    [call] = asked.message.tool_calls
    assert (asked.finish_reason, call.function.name) == ("tool_calls", "approve")
    assert json.loads(call.function.arguments)["data"]["name"] == "refund"

    messages += [asked.message, {"role": "tool", "tool_call_id": call.id, "content": "true"}]
    done = reply(sdk, messages, stream)
    assert done.choices[0].message.content.startswith("Refunded 9.90")
    assert done.usage.total_tokens == done.usage.prompt_tokens + done.usage.completion_tokens > 0
    again = reply(sdk, messages, stream)
    assert (again.choices[0].message.content, again.usage) == (
        done.choices[0].message.content,
        done.usage,
    )
    with pytest.raises(openai.BadRequestError, match="no open request"):
        reply(sdk, [*messages[:-1], messages[-1] | {"content": "false"}], stream)

    messages.append(done.choices[0].message)
    for text in ("Thanks", "Edited"):  # the second branches off, and is not told of the first
        assert (
            reply(sdk, [*messages, user(text)], stream).choices[0].message.content
            == f"You said {text} after 6 messages. "
        )


def test_an_unknown_history_starts_a_run_with_all_of_it(sdk):
    messages = [
        {"role": "system", "content": "Hi"},
        user("One"),
        {"role": "assistant", "content": "Two"},
        user("Three"),
    ]
    assert "after 5 messages" in reply(sdk, messages, stream=False).choices[0].message.content


@pytest.mark.parametrize("stream", [False, True])
def test_errors_have_openais_statuses_and_no_private_detail(sdk, stream):
    with pytest.raises(openai.NotFoundError):
        reply(sdk, [user("Hi")], stream, "os:system")
    with pytest.raises(openai.BadRequestError):
        reply(sdk, [{"role": "assistant", "content": "Hi"}], stream)
    with pytest.raises(openai.InternalServerError, match="'fail' failed with ValueError") as caught:
        reply(sdk, [user("Hi")], stream, "broken")
    assert "private" not in str(caught.value)


def test_tokens_come_live_and_leaving_cancels_the_run(sdk, server, hold):
    with sdk.chat.completions.create(
        model="talker", messages=[user("one two")], stream=True
    ) as chunks:
        assert next(chunks).choices[0].delta.reasoning_content == "first: one "
        run = f"/runs/{server.http.get('/runs').json()['runs'][-1]['id']}"
    statuses = [event["status"] for event in server.events(run) if "status" in event]
    assert (statuses, server.http.get(run).json()["status"]) == (
        ["running", "cancelled"],
        "cancelled",
    )
