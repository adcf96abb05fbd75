import anyio

from agentflow import RequestLapsedEvent, RunStatus, WorkflowContext, executor
from tests.kit import chain, of_type


def reminder(seconds):
    async def remind(text: str, ctx: WorkflowContext[None]) -> str:
        answer = await ctx.ask(text, str, timeout=seconds, default="silence")
        await ctx.sleep(0.2)
        return answer

    return chain(executor(remind))


async def at_rest(store, status):
    with anyio.fail_after(40):
        while not await store.list_runs(status=status):  # noqa: ASYNC110
            await anyio.sleep(0.05)


async def test_timers_wake_a_run_after_its_caller_and_its_worker_have_gone(make_engine, shared):
    async with (engine := make_engine()).worker(reminder(2)):
        run = await reminder(2).run("Well?", engine=engine)
    assert run.status is RunStatus.PENDING_REQUESTS
    async with make_engine().worker(reminder(2)):
        await at_rest(shared, RunStatus.IDLE)
    assert (await reminder(2).get_run(run.id, store=shared)).outputs == ["silence"]


async def test_an_answer_in_time_leaves_the_old_timer_nothing_to_do(working, shared):
    engine = await working(workflow := reminder(3600))
    run = await workflow.run("Well?", engine=engine)
    await run.resume(responses={run.pending_requests[0].id: "Yes"})
    await at_rest(shared, RunStatus.IDLE)
    assert (await run.resume()).outputs == ["Yes"]


async def test_a_caller_that_comes_before_the_timer_acts_on_the_deadline(working, time_machine):
    engine = await working(workflow := reminder(3600))
    run = await workflow.run("Well?", engine=engine)
    time_machine.move_to(run.wakes_at)
    await run.resume()
    assert [event.request.data for event in of_type(run.events, RequestLapsedEvent)] == ["Well?"]
