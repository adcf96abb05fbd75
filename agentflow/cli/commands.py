"""The commands that build a workflow."""

from pathlib import Path
from typing import Annotated, Any

import anyio
import typer

from agentflow.cli import options, runs, server
from agentflow.cli.answers import read_answers
from agentflow.cli.chat import converse, open_chat
from agentflow.cli.inputs import read_input, read_text
from agentflow.cli.interactive import run_and_exit, run_interactively
from agentflow.cli.invocation import Invocation, open_engine
from agentflow.cli.options import LimitOptions, open_store
from agentflow.cli.output import Display, Style
from agentflow.cli.parameters import PlaceholderClient
from agentflow.cli.targets import load_deps, load_function, load_workflow
from agentflow.cli.worker import work
from agentflow.workflow.hosting import input_for
from agentflow.workflow.workflow import Workflow

app = typer.Typer(help="Run, serve and draw multi-agent workflows.", add_completion=False)
app.add_typer(runs.app, name="runs")


@app.command()
def run(
    target: options.Target,
    text: Annotated[
        str | None, typer.Argument(metavar="INPUT", help="The input; or use --file or stdin.")
    ] = None,
    file: Annotated[Path | None, typer.Option(help="Read the input from a UTF-8 file.")] = None,
    output: options.Output = None,
    settings: options.Settings = None,
    model: options.Model = None,
    base_url: options.BaseUrl = None,
    store: options.OptionalStoreName = None,
    run_id: Annotated[str | None, typer.Option(help="A name for the run.")] = None,
    temporal: options.Temporal = None,
    max_steps: options.MaxSteps = None,
    max_model_calls: options.MaxModelCalls = None,
    max_tokens: options.MaxTokens = None,
    deps: options.Deps = None,
    metadata: options.Metadata = None,
    record: options.Record = None,
    replay: options.Replay = None,
    json: options.Json = False,
    quiet: options.Quiet = False,
    verbose: options.Verbose = False,
) -> None:
    """Run a workflow, showing its agents' tokens as they come."""
    display = Display(Style.chosen(json, quiet), hides_documents=output is not None)
    invocation = Invocation(
        target, store, settings or [], model, base_url, temporal, record, replay, output, deps
    )
    build = invocation.load()
    given = read_input(text, file)
    opened, engine = invocation.open(may_create=True)
    built, limits = build(), LimitOptions(max_steps, max_model_calls, max_tokens).over()

    async def main() -> None:
        labels = options.read_metadata(metadata)
        async with built as workflow, invocation.opened_deps(labels) as made:
            input = input_for(workflow, given)
            async with workflow.stream(
                input,
                store=opened,
                run_id=run_id,
                limits=limits,
                engine=engine,
                deps=made,
                metadata=labels,
            ) as run:
                await run_interactively(run, display, invocation)

    run_and_exit(main)


@app.command()
def chat(
    target: options.Target,
    settings: options.Settings = None,
    model: options.Model = None,
    base_url: options.BaseUrl = None,
    store: options.OptionalStoreName = None,
    run_id: Annotated[str | None, typer.Option(help="The run to start, or to go on with.")] = None,
    temporal: options.Temporal = None,
    max_steps: options.MaxSteps = None,
    max_model_calls: options.MaxModelCalls = None,
    max_tokens: options.MaxTokens = None,
    deps: options.Deps = None,
    metadata: options.Metadata = None,
    record: options.Record = None,
    replay: options.Replay = None,
    json: options.Json = False,
    quiet: options.Quiet = False,
    verbose: options.Verbose = False,
) -> None:
    """Talk with a workflow, a line a turn. End with Ctrl-D."""
    display = Display(Style.chosen(json, quiet))
    invocation = Invocation(
        target, store, settings or [], model, base_url, temporal, record, replay, deps=deps
    )
    built, limits = invocation.load()(), LimitOptions(max_steps, max_model_calls, max_tokens)

    async def main() -> None:
        labels = options.read_metadata(metadata)
        async with (
            built as workflow,
            open_chat(workflow, invocation, run_id, limits, labels) as run,
        ):
            await converse(run, display, invocation)

    run_and_exit(main)


@app.command()
def resume(
    target: options.Target,
    run_id: options.RunId,
    answers: Annotated[
        list[str] | None,
        typer.Option("--answer", metavar="ID=JSON", help="Answer a request. Repeatable."),
    ] = None,
    message: Annotated[str | None, typer.Option(help="More input for the start node.")] = None,
    output: options.Output = None,
    settings: options.Settings = None,
    model: options.Model = None,
    base_url: options.BaseUrl = None,
    store: options.StoreName = options.DEFAULT_STORE,
    temporal: options.Temporal = None,
    max_steps: options.MaxSteps = None,
    max_model_calls: options.MaxModelCalls = None,
    max_tokens: options.MaxTokens = None,
    deps: options.Deps = None,
    json: options.Json = False,
    quiet: options.Quiet = False,
    verbose: options.Verbose = False,
) -> None:
    """Go on with a stored run: after a crash, a failure or a halt, or with answers."""
    display = Display(Style.chosen(json, quiet), hides_documents=output is not None)
    invocation = Invocation(
        target, store, settings or [], model, base_url, temporal, output=output, deps=deps
    )
    build, (opened, engine) = invocation.load(), invocation.open(may_create=False)
    built, text = build(), None if message is None else read_text(message)

    async def main() -> None:
        async with built as workflow:
            input = None if text is None else input_for(workflow, text)
            stored = await workflow.get_run(run_id, store=opened, engine=engine)
            responses = read_answers(stored, answers or [])
            limits = LimitOptions(max_steps, max_model_calls, max_tokens).over(stored.limits)
            async with (
                invocation.opened_deps(stored.metadata) as made,
                stored.resume_stream(input, responses=responses, limits=limits, deps=made) as run,
            ):
                await run_interactively(run, display, invocation)

    run_and_exit(main)


@app.command("eval")
def evaluate(
    target: options.Target,
    cases: Annotated[Path, typer.Argument(help="A dataset of pydantic-evals, in YAML or JSON.")],
    repeat: Annotated[int, typer.Option(min=1, help="Tries at each case.")] = 1,
    save: Annotated[Path | None, typer.Option(help="Write the report here.")] = None,
    against: Annotated[Path | None, typer.Option(help="Compare with a saved report.")] = None,
    min_pass: Annotated[
        float | None, typer.Option(min=0, max=1, help="Fail below this share.")
    ] = None,
    approve: Annotated[
        bool | None, typer.Option("--approve/--refuse", help="Answer every approval so.")
    ] = None,
    concurrency: Annotated[int, typer.Option(min=1, help="Cases at once.")] = 4,
    settings: options.Settings = None,
    model: options.Model = None,
    base_url: options.BaseUrl = None,
    store: Annotated[
        str, typer.Option(help="Keep the cases' runs here, apart from real ones.")
    ] = "agentflow-eval.db",
    max_steps: options.MaxSteps = None,
    max_model_calls: options.MaxModelCalls = None,
    max_tokens: options.MaxTokens = None,
    deps: options.Deps = None,
    metadata: options.Metadata = None,
    verbose: options.Verbose = False,
) -> None:
    """Run a dataset's cases, and say what passed, what it cost, and what got better or worse."""
    options.require("eval", "agentflow.evals", "evals")
    from agentflow.cli.evaluation import Evaluation

    invocation = Invocation(target, store, settings or [], model, base_url, output=save, deps=deps)
    limits = LimitOptions(max_steps, max_model_calls, max_tokens).over()
    how = repeat, concurrency, approve, limits, options.read_metadata(metadata)
    run_and_exit(Evaluation(invocation, cases, *how, against, min_pass).carry_out)


@app.command()
def serve(
    targets: options.Targets,
    host: Annotated[
        str, typer.Option(help="Any but loopback needs AGENTFLOW_API_KEY.")
    ] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535)] = 8400,
    settings: options.Settings = None,
    model: options.Model = None,
    base_url: options.BaseUrl = None,
    store: options.StoreName = options.DEFAULT_STORE,
    temporal: options.Temporal = None,
    max_steps: options.MaxSteps = None,
    max_model_calls: options.MaxModelCalls = None,
    max_tokens: options.MaxTokens = None,
    deps: options.Deps = None,
    authenticate: options.Authenticate = None,
    allow_origin: options.Origins = None,
    chat_style: options.ChatStyle = "tools",
    max_runs: Annotated[int, typer.Option(min=1, help="Runs executing at once.")] = 256,
    drain_seconds: Annotated[float, typer.Option(min=0, help="The wait for runs at SIGTERM.")] = 5,
    stdio: Annotated[bool, typer.Option("--stdio", help="Speak MCP there, not HTTP.")] = False,
    verbose: options.Verbose = False,
) -> None:
    """Serve workflows: as models, runs, agents and tools, and in a browser."""
    if verbose:
        server.show_tracebacks()
    invocations = [Invocation(t, store, settings or [], model, base_url, temporal) for t in targets]
    builds = [invocation.load() for invocation in invocations]
    opened = open_store(store, may_create=True)
    engine = open_engine(temporal, opened, settings or []) if temporal else None
    limits = LimitOptions(max_steps, max_model_calls, max_tokens).over()
    given: dict[str, Any] = {
        "engine": engine,
        "max_runs": max_runs,
        "limits": limits,
        "deps": load_deps(deps),
    }
    if stdio:
        options.require("--stdio", "agentflow.server.protocols.mcp.stdio", "server", "mcp")
        anyio.run(server.serve_stdio, [build() for build in builds], opened, given)
        return
    listener, given["token"] = server.listen(host, port, has_callers=authenticate is not None)
    given["authenticate"] = load_function("--authenticate", authenticate, "request")
    given |= {"allowed_origins": allow_origin or (), "chat_style": chat_style}
    given["drain_seconds"] = drain_seconds
    anyio.run(server.serve, [build() for build in builds], opened, listener, given)


@app.command()
def worker(
    targets: options.Targets,
    temporal: Annotated[str, typer.Option(metavar="HOST:PORT", help="The Temporal server.")],
    settings: options.Settings = None,
    model: options.Model = None,
    base_url: options.BaseUrl = None,
    store: options.StoreName = options.DEFAULT_STORE,
    concurrency: Annotated[int, typer.Option(min=1, help="Nodes at once, per target.")] = 100,
    deps: options.Deps = None,
    verbose: options.Verbose = False,
) -> None:
    """Work on the runs that others start with --temporal, until stopped."""
    builds = [Invocation(each, store, settings or [], model, base_url).load() for each in targets]
    engine = open_engine(temporal, open_store(store, may_create=True), settings or [])
    anyio.run(work, [build() for build in builds], engine, concurrency, load_deps(deps))


@app.command()
def viz(
    target: options.Target,
    settings: options.Settings = None,
    dot: Annotated[bool, typer.Option("--dot", help="Print DOT instead of Mermaid.")] = False,
    expand: Annotated[bool, typer.Option("--expand", help="Draw inside sub-workflows.")] = False,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="Write a .svg, .png, .dot or .mmd file.")
    ] = None,
    verbose: options.Verbose = False,
) -> None:
    """Draw a workflow. No model is loaded or called."""

    async def build() -> Workflow:
        async with load_workflow(target, settings or [])(lambda spec: PlaceholderClient()) as built:
            return built

    workflow = anyio.run(build)
    if output is not None and output.suffix not in (".dot", ".mmd"):
        workflow.export_image(output, expand=expand)
        return
    is_dot = dot if output is None else output.suffix == ".dot"
    text = (workflow.to_dot if is_dot else workflow.to_mermaid)(expand=expand)
    if output is None:
        print(text, end="")
    else:
        output.write_text(text, encoding="utf-8")
