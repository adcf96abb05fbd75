"""Cases as runs, in Python and at the command line."""

import json
import re
from dataclasses import dataclass
from pathlib import Path

import pytest
import yaml
from pydantic_evals import Case, Dataset

from agentflow import (
    Approve,
    ChatClient,
    Document,
    InvalidInputError,
    Limits,
    Refuse,
    RunStatus,
    ToolCall,
    ToolContext,
    WorkflowContext,
    executor,
    tool,
)
from agentflow.cli.cases import add_to_file, case_from
from agentflow.evals import CalledTool, Judge, MaxModelCalls, NeverCalled, RoutedTo, as_task
from agentflow.evals.datasets import check_inputs, read_dataset, unchecked_in
from agentflow.evals.results import Tally, is_noise, tallies
from agentflow.stores import MemoryStore
from agentflow.stores.log import RunLog
from agentflow.testing import ScriptedClient
from orchestrations import ConcurrentBuilder, SequentialBuilder
from orchestrations.recipes.translate import translate
from tests.cli.conftest import Command
from tests.flows import Signal, guessing_game
from tests.kit import Answering, chain
from tests.server.shop import PAID, payments, shop

ROOT = Path(__file__).parents[2]


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    return tmp_path


def desk(prompt: str = "Refund what is asked."):
    """Its model obeys a good prompt, and falls over at the word "boom"."""

    @tool(requires_approval=True)
    def refund(order: int) -> str:
        return "Refunded."

    async def answer(request, write):
        last = request.messages[-1]
        if "boom" in last.text:
            raise ValueError("it fell over")
        obeys = last.text.startswith("Refund") and prompt.startswith("Refund")
        return [ToolCall("refund", {"order": 7})] if obeys else "Done."

    return chain(Answering(answer).as_agent("clerk", instructions=prompt, tools=[refund]))


async def evaluated(task, inputs, *evaluators):
    dataset = Dataset(name="d", cases=[Case(name="c", inputs=inputs, evaluators=evaluators)])
    return await dataset.evaluate(task, progress=False)


async def test_each_evaluator_passes_and_fails_with_its_reason():
    passing = [
        RoutedTo("billing"),
        CalledTool("refund", {"order": 7}),
        NeverCalled("voucher"),
        MaxModelCalls(2),
    ]
    failing = [
        RoutedTo("front_desk"),
        CalledTool("refund", {"order": 8}),
        CalledTool("voucher"),
        NeverCalled("refund"),
        MaxModelCalls(1),
    ]
    [case] = (await evaluated(as_task(shop()), "Refund 7", *passing, *failing)).cases
    assert [each.reason for each in case.assertions.values()] == [
        *[None] * 4,
        "It ended with billing, not front_desk.",
        'refund was called with {"order": 7}, not {"order": 8}.',
        "voucher was not called.",
        "refund was called.",
        "It made 2 model calls, more than 1.",
    ]
    assert payments() == []


@pytest.mark.parametrize(
    ("wanted", "passes"),
    [
        ({"id": 7}, True),
        ({"lines": [{"item": "pen"}]}, True),
        ({"id": 8}, False),
        ({"note": None}, False),
        ({"lines": []}, False),
        ({"lines": [{"item": "ink"}]}, False),
    ],
)
async def test_a_case_need_not_pin_every_field_of_an_argument(wanted, passes):
    def place(order: dict) -> None: ...

    call = ToolCall("place", {"order": {"id": 7, "lines": [{"item": "pen", "count": 2}]}})
    task = as_task(chain(ScriptedClient(call, "Done.").as_agent(tools=[place])))
    [case] = (await evaluated(task, "Go", CalledTool("place", {"order": wanted}))).cases
    assert case.assertions["CalledTool"].value is passes


async def test_a_quiet_agents_call_is_seen():
    def wipe() -> None: ...

    agent = ScriptedClient(ToolCall("wipe"), "Done.").as_agent(tools=[wipe])
    task = as_task(chain(agent.bind_as_executor(emit_updates=False, emit_responses=False)))
    assert not tallies(await evaluated(task, "Go", NeverCalled("wipe")))["c"].passed


@pytest.mark.parametrize(
    ("inputs", "answer", "orders"),
    [
        ("Refund 7", True, [7]),
        ("Refund 7", Refuse("No."), []),
        ("Refund 7", lambda request: Approve({"order": 9}), [9]),
        (["Refund 7", {"answer": False}, "Refund 8"], True, [8]),
        (["Refund 7", {"answer": {"approve": True, "arguments": {"order": 6}}}], None, [6]),
    ],
)
async def test_an_approval_is_answered_only_as_the_case_or_the_user_says(inputs, answer, orders):
    assert not (await evaluated(as_task(shop(), answer), inputs)).failures
    assert [order for _, order, _ in payments()] == orders


@pytest.mark.parametrize(
    ("inputs", "options", "problem"),
    [
        (["Refund 7", "Hello?"], {}, "waits for approval"),
        (["Hello", {"answer": True}], {}, "nothing was asked"),
        ("Voucher", {"limits": Limits(max_model_calls=1)}, "max_model_calls"),
    ],
)
async def test_a_case_that_cannot_go_on_is_a_failure(inputs, options, problem):
    assert (
        problem in (await evaluated(as_task(shop(), **options), inputs)).failures[0].error_message
    )


@dataclass
class Sum:
    terms: list[int]


async def test_typed_inputs_come_as_objects_or_as_json():
    @executor
    async def add(given: Sum) -> int:
        return sum(given.terms)

    for inputs in (Sum([1, 2]), {"terms": [1, 2]}):
        assert (await evaluated(as_task(chain(add)), inputs)).cases[0].output == 3


async def test_a_judge_sees_the_record_and_its_client_is_not_saved():
    model = ScriptedClient('{"reason": "It names a card.", "keeps_the_rule": false}')
    report = await evaluated(as_task(shop(), True), "Refund 7", Judge("No cards.", model))
    assert tallies(report)["c"].problem == "It names a card."
    assert all(
        text in model.requests[0].messages[-1].text for text in ("Refund 7", PAID, "No cards.")
    )
    assert report.cases[0].assertions["Judge"].source.arguments == ("No cards.",)


@pytest.mark.parametrize(
    ("case", "problem"),
    [
        ({"name": "a", "input": "Hi"}, "case 'a': inputs: Field required; input: Extra"),
        ({"inputs": "Hi", "evaluators": ["RoutedTo"]}, "case 'Case 2', evaluators: .*agent"),
        ({"inputs": "Hi", "evaluators": [{"Routed": "x"}]}, "case 'Case 2', evaluators: .*Routed"),
        (
            {"inputs": "Hi", "evaluators": [{"MaxModelCalls": "few"}]},
            "case 'Case 2', evaluators: .*takes int as n",
        ),
        ({"name": "first", "inputs": "Hi"}, "Duplicate case name: 'first'"),
        ({"name": "a", "inputs": ["Hi", True]}, "Case 'a', inputs: True is not text"),
        ({"name": "a", "inputs": [{"answer": True}]}, "Case 'a', inputs: It must begin"),
        ({"inputs": "Hi", "evaluators": [{"MaxDuration": "fast"}]}, "2': evaluators: MaxDuration"),
        ({"inputs": "Hi", "evaluators": [{"MaxToolCalls": 1}]}, "2': .*MaxToolCalls reads spans"),
        ({"inputs": "Hi", "evaluators": [{"Judge": {"rubric": "x", "model": 5}}]}, "2', .*a spec"),
        ({"inputs": "Hi", "evaluators": [{"RoutedTo": "a", "Judge": "b"}]}, "2': .*own dash"),
        ("Hi", "case 2: write its message as `inputs`"),
    ],
)
def test_a_mistake_in_a_dataset_is_named_by_its_case_and_field(folder, case, problem, monkeypatch):
    monkeypatch.setattr("agentflow.evals.datasets.get_tracer_provider", object)
    (file := folder / "cases.yaml").write_text(
        yaml.dump({"cases": [{"name": "first", "inputs": "Hi"}, case]})
    )
    with pytest.raises(InvalidInputError, match=problem):
        check_inputs(read_dataset(file), desk())


def test_a_file_from_windows_is_read_and_what_nothing_checks_is_warned_of(folder):
    text = "\ufeffcases:\r\n- inputs: Héllo\r\n  expected_output: Hi\r\n- inputs: Bye\r\n"
    (file := folder / "cases.yaml").write_bytes(text.encode())
    dataset = read_dataset(file)
    assert (dataset.cases[0].inputs, len(list(unchecked_in(dataset)))) == ("Héllo", 2)
    assert not list(unchecked_in(read_dataset(ROOT / "examples/triage_cases.yaml")))


@pytest.mark.parametrize(
    ("cases", "is_chance"),
    [
        ([(3, 2, 3)], True),
        ([(3, 0, 3), (3, 3, 3)], False),
        ([(3, 0, 3), (2, 2, 3)], False),  # a flaky case hides no broken one
        ([(9, 4, 10)], True),  # Fisher's p is 0.057
        ([(9, 3, 10)], False),  # and here 0.020
        ([(3, 2, 3)] * 5, True),  # 2 / 2**5
        ([(3, 2, 3)] * 6, False),
    ],
)
def test_noise_is_told_from_change(cases, is_chance):
    assert is_noise([(Tally(old, n), Tally(new, n)) for old, new, n in cases]) is is_chance


async def test_a_stored_run_becomes_a_case_that_does_the_same(folder):
    store = MemoryStore()
    run = await shop().run("Refund 7", store=store, run_id="r")
    await run.resume(responses={run.pending_requests[0].id: Approve({"order": 8})})
    await run.resume("Refund 9")
    await run.resume(responses={run.pending_requests[0].id: Refuse("No.")})
    game = await guessing_game().run(Signal.START, store=store, run_id="g")
    await game.resume(responses={game.pending_requests[0].id: 42})

    (file := folder / "cases.yaml").write_text("# Mine\ncases:\n\n  - inputs: Hi  # short")
    add_to_file(case := case_from(await RunLog(store, "r").read_history(), None), file)
    with pytest.raises(InvalidInputError, match="Choose another --name"):
        add_to_file(case, file)
    report = await read_dataset(file).evaluate(as_task(shop()), progress=False)
    assert (tallies(report)["r"].passed, len(report.cases[1].assertions)) == (1, 3)
    assert ([order for _, order, _ in payments()], "# short" in file.read_text()) == ([8, 8], True)
    assert case_from(await RunLog(store, "g").read_history(), None)["inputs"] == [
        "start",
        {"answer": 42},
    ]


def saying(text):
    async def answer(request, write):
        return '{"score": 10, "reason": "Good."}' if request.output_schema else text

    return Answering(answer)


@pytest.mark.parametrize(
    ("build", "input", "routed_to"),
    [
        (lambda: SequentialBuilder(desk().as_agent("inner")).build(), "Hi", ["clerk"]),
        (lambda: ConcurrentBuilder(*map(saying("Yes.").as_agent, "ab")).build(), "Hi", []),
        (lambda: translate(saying("Pumpen"), "de"), Document("# Pumps\n\nTaps\n", "a.md"), []),
    ],
    ids=["nested", "concurrent", "document"],
)
async def test_a_case_made_of_a_run_passes_on_its_workflow(folder, build, input, routed_to):
    run = await build().run(input, store=(store := MemoryStore()))
    case = case_from(await RunLog(store, run.id).read_history(), "c")
    add_to_file(case, file := folder / "cases.json")
    report = await read_dataset(file).evaluate(as_task(build()), progress=False)
    assert [each["RoutedTo"] for each in case["evaluators"]] == routed_to
    assert (tallies(report)["c"].problem, report.cases[0].output) == ("", run.text)


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffcases:\r\n  - inputs: Hi # mine\r\n",
        "cases:\n- inputs: |\n    Hi\n\n# mine\nevaluators:\n- MaxModelCalls: 2\n",
        "cases: []\n# mine\nname: d",
        "cases:\n# mine\nname: d\n",
    ],
)
def test_a_case_is_added_to_a_file_as_people_save_it(folder, text):
    (file := folder / "cases.yaml").write_bytes(text.encode())
    add_to_file({"name": "new", "inputs": "Bye"}, file)
    saved = file.read_bytes().decode()
    assert read_dataset(file).cases[-1].inputs == "Bye"
    assert ("# mine" in saved, saved[0], "\r" in saved) == (True, text[0], "\r" in text)


def test_a_repeated_key_is_refused(folder):
    (file := folder / "cases.yaml").write_text("cases:\n- inputs: a\n  inputs: b\n")
    with pytest.raises(InvalidInputError, match="line 3 repeats the key 'inputs'"):
        read_dataset(file)


async def test_a_case_that_is_left_waiting_says_so_and_is_never_woken():
    @executor
    async def nap(text: str, ctx: WorkflowContext[None]) -> str:
        await ctx.sleep(60)
        return text

    store, judge = MemoryStore(), ScriptedClient('{"reason": "No.", "keeps_the_rule": false}')
    report = await evaluated(as_task(chain(nap), store=store), "Hi", Judge("It greets.", judge))
    assert tallies(report)["c"].problem == "No. The run was waiting for the end of a sleep."
    assert "waiting for the end of a sleep" in judge.requests[0].messages[-1].text
    assert [run.status for run in await store.list_runs()] == [RunStatus.CANCELLED]


def test_the_command_misleads_no_one(folder):
    def evaluate(cases, *options):
        (folder / "cases.yaml").write_text(yaml.dump({"cases": cases}))
        return Command(folder)("eval", f"{__name__}:desk", "cases.yaml", *options)

    cases = [
        {"name": "pays", "inputs": "Refund 7", "evaluators": [{"CalledTool": "refund"}]},
        {"name": "saves", "inputs": "Refund 8", "evaluators": [{"NeverCalled": "refund"}]},
        {"name": "typo", "inputs": "Hi", "evaluators": [{"NeverCalled": "refnd"}]},
        {"name": "42", "inputs": "Hi", "expected_output": 42, "evaluators": ["EqualsExpected"]},
    ]
    assert "over the dataset" in evaluate(cases, "--save", "cases.yaml").stderr
    old = evaluate(cases, "--save", "old.json")
    assert "No model was offered a tool 'refnd'" in old.stderr
    assert 'on the output "Done.", where the case expects 42.' in old.stdout
    cases[2]["inputs"] = "Hello"
    cases.append({"name": "added", "inputs": "Hi", "evaluators": [{"CalledTool": "refund"}]})
    saved = (folder / "old.json").read_text()
    new = evaluate(cases, "--against=old.json", "--save=old.json", "--set=prompt=Say no.")
    assert ((folder / "old.json").read_text(), "counts: added." in new.stderr) == (saved, True)
    assert (new.returncode, "the same" in new.stdout) == (1, True)
    assert "and fail: pays." in new.stderr
    assert "have other inputs: typo." in new.stderr


def greeter():
    def name(ctx: ToolContext) -> str:
        return {"u7": "Ada"}[ctx.deps]

    async def answer(request, write):
        results = request.messages[-1].tool_results
        return results[0].text if results else [ToolCall("name")]

    return chain(Answering(answer).as_agent("clerk", tools=[name]))


def owner_of(metadata):
    return metadata.get("owner", "nobody")


def test_a_case_keeps_its_runs_metadata_and_a_failing_tool_is_told_of(folder):
    agentflow, target = Command(folder), (f"{__name__}:greeter", "--deps", f"{__name__}:owner_of")
    agentflow("run", *target, "Hi", "--metadata=owner=u7", "--store=agentflow.db", "--run-id=r")
    (folder / "cases.yaml").write_text(
        "cases:\n- {name: anon, inputs: Hi, metadata: {vip: true}}\n"
    )
    agentflow("runs", "case", "r", "--add-to", "cases.yaml")
    done = agentflow("eval", *target, "cases.yaml", "--save", "new.json")
    [saved] = [
        c for c in json.loads((folder / "new.json").read_text())["cases"] if c["name"] == "r"
    ]
    assert (saved["metadata"], saved["output"]) == ({"owner": "u7"}, "Ada")
    listed = agentflow("runs", "list", "--store=agentflow-eval.db", "--metadata=vip=true", "--json")
    assert json.loads(listed.stdout)["metadata"]["eval_case"] == "anon"
    assert re.search("warning: anon: .*KeyError", done.stderr)
    assert len(agentflow("runs", "list", "--json").stdout.splitlines()) == 1


def opening_hours(model: ChatClient, prompt: str):
    return chain(model.as_agent("desk", instructions=prompt, temperature=0, max_output_tokens=40))


@pytest.mark.real_model
@pytest.mark.timeout(600)
def test_the_command_fails_a_broken_prompt_on_the_embedded_model(folder, embedded):
    def evaluate(prompt, *options):
        target = f"{__name__}:opening_hours", "cases.yaml", "--model", "local"
        return Command(folder)("eval", *target, "--set", f"prompt={prompt}", *options)

    case = "{name: opens, inputs: 'When does the shop open?', evaluators: [Contains: '7:45']}"
    (folder / "cases.yaml").write_text(f"cases: [{case}]")
    assert evaluate("You work in a shop. It opens at 7:45.", "--save", "old.json").returncode == 0
    assert "and fail: opens." in evaluate("You work in a shop.", "--against", "old.json").stderr


def test_the_command_fails_a_broken_prompt_and_goes_on_past_a_broken_case(folder):
    def evaluate(*options):
        return agentflow("eval", f"{__name__}:desk", "cases.json", "--repeat", "2", *options)

    cases = [
        {"name": "refund", "inputs": "Refund 7", "evaluators": [{"CalledTool": "refund"}]},
        {"name": "boom", "inputs": "boom", "evaluators": [{"MaxModelCalls": 3}]},
        {
            "name": "hello",
            "inputs": "Hi",
            "expected_output": "Done.",
            "evaluators": ["EqualsExpected"],
        },
    ]
    (folder / "cases.json").write_text(json.dumps({"cases": cases}))
    agentflow = Command(folder)
    old = evaluate("--save", "old.json")
    assert (old.returncode, "67% of the tries passed" in old.stderr, "[6/6]" in old.stderr) == (
        1,
        True,
        True,
    )
    assert [line.split()[:2] for line in old.stdout.splitlines()[1:5]] == [
        *(["refund", "2/2"], ["boom", "0/2"], ["hello", "2/2"], ["All", "4/6"])
    ]
    assert (
        "it fell over"
        in agentflow(
            "runs", "show", old.stdout.split()[-1][:-1], "--store", "agentflow-eval.db"
        ).stdout
    )
    assert evaluate("--against", "old.json", "--min-pass", "0.6").returncode == 0
    new = evaluate("--against", "old.json", "--set", "prompt=Say no.")
    assert (new.returncode, "67% to 33%, worse;" in new.stdout) == (1, True)
    assert new.stdout.splitlines()[1].endswith("worse")
