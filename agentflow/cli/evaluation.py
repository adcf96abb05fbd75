"""`agentflow eval`: running a dataset, and saying what got better or worse."""

import json
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from typing import Any

import pydantic
from pydantic_evals.reporting import EvaluationReportAdapter

from agentflow.cli.invocation import Invocation
from agentflow.cli.output import note
from agentflow.cli.tables import print_table
from agentflow.cli.targets import load_deps
from agentflow.clients.discovery import load_client
from agentflow.errors import InvalidInputError, RunStateError
from agentflow.evals.datasets import (
    Cases,
    check_inputs,
    evaluators_in,
    never_offered,
    read_dataset,
    unchecked_in,
)
from agentflow.evals.evaluators import Judge
from agentflow.evals.experiment import run_experiment
from agentflow.evals.results import Report, Tally, is_noise, name_of, tallies, warnings_in
from agentflow.evals.task import as_task
from agentflow.limits import Limits
from agentflow.messages.document import Document
from agentflow.messages.texts import as_json
from agentflow.support.ids import new_id
from agentflow.support.secrets import without_keys


@dataclass(frozen=True)
class Evaluation:
    """One command's options."""

    invocation: Invocation
    cases: Path
    repeat: int
    concurrency: int
    approves: bool | None
    limits: Limits
    metadata: dict[str, str]
    against: Path | None
    min_pass: float | None

    async def carry_out(self) -> None:
        """Every file is checked before any model is loaded."""
        build, dataset = self.invocation.load(), read_dataset(self.cases)
        if (saved := self.invocation.output) and saved.exists() and saved.samefile(self.cases):
            raise InvalidInputError(f"--save would write the report over the dataset {saved}.")
        old = _comparable(_read_report(self.against), dataset) if self.against else None
        for warning in unchecked_in(dataset):
            note(f"warning: {warning}")
        store, _ = self.invocation.open(may_create=True)
        labels = {"eval": new_id()[:8], **self.metadata}
        numbers, total = count(1), len(dataset.cases) * self.repeat

        def show_progress(name: str, tally: Tally) -> None:
            note(f"[{next(numbers)}/{total}] {name}: {'passed' if tally.passed else 'failed'}")

        async def task(inputs: object, metadata: dict[str, str]) -> object:
            async with self.invocation.opened_deps(metadata) as deps:
                options: dict[str, Any] = {"store": store, "limits": self.limits, "deps": deps}
                return await as_task(workflow, self.approves, metadata=metadata, **options)(inputs)

        load_deps(self.invocation.deps)  # or each case would fail on a wrong name
        async with build() as workflow:
            check_inputs(dataset, workflow)
            self._give_judges_a_model(dataset)
            report = await run_experiment(
                dataset, task, self.repeat, self.concurrency, labels, show_progress
            )
        replaces_old = saved and self.against and saved.exists() and saved.samefile(self.against)
        if saved and not replaces_old:
            _save(report, saved)
        for warning in (*warnings_in(report), *never_offered(dataset, report)):
            note(f"warning: {warning}")
        serve = replace(self.invocation, output=None).command("serve")
        note(f"Its runs have the metadata eval={labels['eval']}. To look at them: {serve}")
        self._conclude(tallies(report), old)
        if saved and replaces_old:  # only on a pass, or a second try would find nothing worse
            _save(report, saved)

    def _give_judges_a_model(self, dataset: Cases) -> None:
        clients: dict[str | None, Any] = {}
        for judge in (each for each in evaluators_in(dataset) if isinstance(each, Judge)):
            if (spec := judge.model or self.invocation.model) not in clients:
                clients[spec] = load_client(spec, base_url=self.invocation.base_url)
            judge.model = clients[spec]

    def _conclude(self, new: dict[str, Tally], old: dict[str, Tally] | None) -> None:
        whole = Tally.of(new.values())
        rows = [[*_figures(name, tally), *_change(old, name, tally)] for name, tally in new.items()]
        heads = ["CASE", "PASSED", "TOKENS", "COST", "TIME", *["CHANGE"] * (old is not None)]
        print_table([heads, *rows, [*_figures("All", whole), *[""] * (old is not None)]])
        for name, tally in new.items():
            if tally.problem:
                print_table([[f"{name}: {tally.problem} (run {tally.run_id})"]])
        is_worse = old is not None and _compare(old, new)
        least = 1.0 if self.min_pass is None and old is None else self.min_pass or 0
        unjudged = [name for name in new if new[name].problem and name not in (old or new)]
        if unjudged and self.min_pass is None:
            note(f"warning: New and failing, which only --min-pass counts: {', '.join(unjudged)}.")
        if whole.rate < least:
            rule = f"--min-pass is {least:g}" if self.min_pass else "all must, without --min-pass"
            raise RunStateError(f"{whole.rate:.0%} of the tries passed, and {rule}.")
        if broken := [name for name, was in (old or {}).items() if _broke(was, new[name])]:
            raise RunStateError(f"These passed in {self.against}, and fail: {', '.join(broken)}.")
        if is_worse:
            raise RunStateError(f"It got worse than {self.against}.")


def _figures(name: str, tally: Tally) -> list[str]:
    """Each is for one try, on average."""
    cost = "" if tally.cost is None else f"${tally.cost / tally.tries:.4f}"
    passed = f"{tally.passed}/{tally.tries} {tally.rate:4.0%}"
    return [
        name,
        passed,
        f"{tally.tokens / tally.tries:,.0f}",
        cost,
        f"{tally.seconds / tally.tries:.1f} s",
    ]


def _change(old: dict[str, Tally] | None, name: str, tally: Tally) -> list[str]:
    if old is None:
        return []
    return [_in_words([(old[name], tally)]) if name in old else "new"]


def _comparable(report: Report, dataset: Cases) -> dict[str, Tally]:
    """The saved report's cases that the dataset still has, with the same inputs."""
    inputs = {case.name: json.loads(without_keys(as_json(case.inputs))) for case in dataset.cases}
    same = {name_of(case) for case in report.cases if inputs.get(name_of(case)) == case.inputs}
    old = tallies(report)
    if not same:
        raise InvalidInputError("The saved report has none of these cases, by name and inputs.")
    if others := [name for name in old if name not in same]:
        note(f"warning: Not compared, as they are gone or have other inputs: {', '.join(others)}.")
    return {name: tally for name, tally in old.items() if name in same}


def _broke(old: Tally, new: Tally) -> bool:
    """No gain elsewhere makes up for this."""
    return (old.rate, new.rate) == (1, 0)


def _compare(old: dict[str, Tally], new: dict[str, Tally]) -> bool:
    """Prints how the cases that both have compare, and gives whether they are really worse."""
    pairs = [(old[name], new[name]) for name in old]
    before, after = (Tally.of(side) for side in zip(*pairs, strict=True))
    rates = [sum(each.rate for each in side) / len(pairs) for side in zip(*pairs, strict=True)]
    spent = f"{before.tokens / before.tries:,.0f} to {after.tokens / after.tries:,.0f} tokens a try"
    words = _in_words(pairs)
    passed = f"{rates[0]:.0%} to {rates[1]:.0%}, {words or 'the same'}"
    print(f"Against the saved report: {passed}; {spent}.")
    if words and not _has_repeats(pairs):
        note("With --repeat, this says whether a difference is within the noise.")
    return words == "worse"


def _in_words(pairs: list[tuple[Tally, Tally]]) -> str:
    if not (gain := round(sum(new.rate - old.rate for old, new in pairs), 9)):
        return ""
    doubt = ", but within the noise" if _has_repeats(pairs) and is_noise(pairs) else ""
    return ("better" if gain > 0 else "worse") + doubt


def _has_repeats(pairs: list[tuple[Tally, Tally]]) -> bool:
    return any(side.tries > 1 for pair in pairs for side in pair)


def _save(report: Report, path: Path) -> None:
    Document(without_keys(EvaluationReportAdapter.dump_json(report, indent=1).decode())).save(path)


def _read_report(path: Path) -> Report:
    try:
        return EvaluationReportAdapter.validate_json(
            Document.read(path).text.removeprefix("\ufeff")
        )
    except pydantic.ValidationError:
        raise InvalidInputError(f"{path} is not a report that --save wrote.") from None
