"""A report as each case's tries, and whether two reports differ by more than chance."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from math import comb
from typing import Any

from pydantic_evals.reporting import EvaluationReport, ReportCase, ReportCaseFailure

from agentflow.messages.texts import as_json

Report = EvaluationReport[Any, Any, Any]

_LEVEL = 0.05


@dataclass
class Tally:
    """The tries of one case, or of all. `problem` and `run_id` are of one that failed, if any."""

    passed: int = 0
    tries: int = 0
    tokens: int = 0
    cost: float | None = None
    seconds: float = 0
    problem: str = ""
    run_id: str = ""

    @property
    def rate(self) -> float:
        return self.passed / self.tries

    @classmethod
    def of(cls, parts: Iterable["Tally"]) -> "Tally":
        parts = list(parts)
        costs = [part.cost for part in parts if part.cost is not None]
        shown = next((part for part in parts if part.problem), parts[0])
        return cls(
            passed=sum(part.passed for part in parts),
            tries=sum(part.tries for part in parts),
            tokens=sum(part.tokens for part in parts),
            cost=sum(costs) if costs else None,
            seconds=sum(part.seconds for part in parts),
            problem=shown.problem,
            run_id=shown.run_id,
        )


def name_of(case: ReportCase[Any, Any, Any] | ReportCaseFailure[Any, Any, Any]) -> str:
    """That of a try's case in the dataset, without the number that a repeat adds."""
    return case.source_case_name or case.name


def tallies(report: Report) -> dict[str, Tally]:
    by_case = defaultdict(list)
    for case in report.cases:
        by_case[name_of(case)].append(tally_of(case))
    for failure in report.failures:
        by_case[name_of(failure)].append(Tally(0, 1, problem=failure.error_message))
    return {name: Tally.of(tries) for name, tries in by_case.items()}


def warnings_in(report: Report) -> list[str]:
    """Those of the runs, such as of a tool that raised, each once for its case."""
    found = (
        f"{name_of(case)}: {warning}"
        for case in report.cases
        for warning in case.attributes.get("warnings", ())
    )
    return list(dict.fromkeys(found))


def tally_of(case: ReportCase[Any, Any, Any]) -> Tally:
    """An evaluator that broke fails its case, since nobody knows whether that would have passed."""
    problems = [
        *filter(None, [case.attributes.get("error")]),
        *(
            each.reason or _mismatch(name, case)
            for name, each in case.assertions.items()
            if not each.value
        ),
        *(f"{each.name} broke: {each.error_message}" for each in case.evaluator_failures),
    ]
    problem = next(iter(problems), "")
    if problem and (wait := case.attributes.get("waiting_for")):
        problem += f" The run was waiting for {wait}."
    return Tally(
        passed=int(not problems),
        tries=1,
        tokens=int(case.metrics.get("run_tokens", 0)),
        cost=case.metrics.get("run_cost"),
        seconds=case.task_duration,
        problem=problem,
        run_id=case.attributes.get("run_id", ""),
    )


def _mismatch(evaluator: str, case: ReportCase[Any, Any, Any]) -> str:
    expected = case.expected_output
    wanted = "" if expected is None else f", where the case expects {as_json(expected):.200}"
    return f"{evaluator} failed on the output {as_json(case.output):.200}{wanted}."


def is_noise(pairs: list[tuple[Tally, Tally]]) -> bool:
    """Whether dealing each case's tries to the two sides at random would differ as much.

    That is Fisher's exact test, over all the cases. A change in every try of each case that
    changed counts as real, however few they are.
    """
    changed = {(old.rate, new.rate) for old, new in pairs if old.rate != new.rate}
    if changed in ({(0, 1)}, {(1, 0)}):
        return False
    chances = {0: 1.0}  # by the number of passes on the new side
    for old, new in pairs:
        chances = _added(chances, _dealings(old, new))
    seen = sum(new.passed for _, new in pairs)
    tails = (sum(p for n, p in chances.items() if sign * n >= sign * seen) for sign in (1, -1))
    return 2 * min(tails) > _LEVEL


def _dealings(old: Tally, new: Tally) -> dict[int, float]:
    passed, tries = old.passed + new.passed, old.tries + new.tries
    possible = range(max(passed - old.tries, 0), min(passed, new.tries) + 1)
    ways = {n: comb(passed, n) * comb(tries - passed, new.tries - n) for n in possible}
    return {n: count / comb(tries, new.tries) for n, count in ways.items()}


def _added(one: dict[int, float], other: dict[int, float]) -> dict[int, float]:
    total: dict[int, float] = defaultdict(float)
    for a, chance_a in one.items():
        for b, chance_b in other.items():
            total[a + b] += chance_a * chance_b
    return total
