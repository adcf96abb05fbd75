import json

from tests.cli.test_resume import at_terminal
from tests.wire import chunk, serving, text_chunks


def call(name, **arguments):
    function = {"name": name, "arguments": json.dumps(arguments)}
    return [
        chunk(tool_calls=[{"index": 0, "id": "c", "function": function}]),
        chunk("tool_calls"),
    ]


def support_desk(body):
    system, last = body["messages"][0]["content"], body["messages"][-1]
    if "front desk" in system:
        return call("transfer_to_billing")
    if last["role"] == "tool":
        return text_chunks(last["content"])
    if "Refund" in last["content"]:
        return call("refund", order=1001, amount=5)
    return text_chunks(f"That makes {len(body['messages'])} messages.")


def chat(server, *arguments):
    return ("chat", "triage", "--model", "m", "--base-url", server.url, *arguments)


def test_piped_lines_are_turns_and_answers(agentflow):
    with serving(support_desk) as server:
        done = agentflow(*chat(server), input="\ufeffRefund me\r\ny\r\n\r\nThanks".encode())
    assert done.stdout.split("\n\n") == [
        "you:\nRefund me",
        "[front_desk hands over to billing]",
        "[refund is approved]",
        '[billing calls refund with {"order": 1001, "amount": 5}]',
        "[refund gave: Refunded 5.00 for order 1001.]",
        "billing:\nRefunded 5.00 for order 1001.",
        "you:\nThanks",
        "billing:\nThat makes 6 messages.\n",
    ]
    assert "billing wants to call refund" in done.stderr
    assert "Used 4 model calls" in done.stderr


def test_a_stored_chat_picks_up_at_its_open_approval(agentflow):
    with serving(support_desk) as server:
        arguments = chat(server, "--store", "db", "--run-id", "monday")
        first = agentflow(*arguments, input=b"Refund me\n")
        assert (first.returncode, "--run-id monday" in first.stderr) == (0, True)
        status, stdout, _ = at_terminal(agentflow, "no\nThanks\n\x04", *arguments)
    assert (status, len(server.bodies)) == (0, 4)
    assert "refused" in stdout
    assert "6 messages" in stdout


def test_a_piped_line_that_is_no_answer_stops_the_chat(agentflow):
    with serving(support_desk) as server:
        done = agentflow(*chat(server), input=b"Refund me\nAnd hurry\nyes\n")
    assert (done.returncode, "needs bool" in done.stderr, "Refunded" in done.stdout) == (
        1,
        True,
        False,
    )


def test_an_approver_gives_a_reason_or_another_amount_and_runs_show_has_both(agentflow):
    changed = '{"approve": true, "arguments": {"order": 1001, "amount": 2}}'
    for run_id, answer, told in [
        ("a", "No, too late.", "too late."),
        ("b", changed, "Refunded 2.00"),
    ]:
        with serving(support_desk) as server:
            options = ["--store", "runs.db", "--run-id", run_id]
            done = agentflow(*chat(server), *options, input=f"Refund me\n{answer}\n".encode())
        assert told in done.stdout
        shown = agentflow("runs", "show", run_id, "--store", "runs.db").stdout.splitlines()
        assert told in [line for line in shown if line.startswith("result")][-1]
