"""A report as each case's tries, and whether two reports differ by more than chance."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from math import comb
from typing import Any

from pydantic_evals.reporting import EvaluationReport, ReportCase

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
        counts = (
            sum(getattr(part, name) for part in parts) for name in ("passed", "tries", "tokens")
        )
        passed, tries, tokens = counts
        seconds = sum(part.seconds for part in parts)
        return cls(
            passed,
            tries,
            tokens,
            sum(costs) if costs else None,
            seconds,
            shown.problem,
            shown.run_id,
        )


def tallies(report: Report) -> dict[str, Tally]:
    by_case = defaultdict(list)
    for case in report.cases:
        by_case[case.source_case_name or case.name].append(tally_of(case))
    for failure in report.failures:
        by_case[failure.source_case_name or failure.name].append(
            Tally(0, 1, problem=failure.error_message)
        )
    return {name: Tally.of(tries) for name, tries in by_case.items()}


def tally_of(case: ReportCase[Any, Any, Any]) -> Tally:
    """An evaluator that broke fails its case, since nobody knows whether that would have passed."""
    problems = [
        *filter(None, [case.attributes.get("error")]),
        *(
            each.reason or f"{name} failed."
            for name, each in case.assertions.items()
            if not each.value
        ),
        *(f"{each.name} broke: {each.error_message}" for each in case.evaluator_failures),
    ]
    tokens, cost = int(case.metrics.get("run_tokens", 0)), case.metrics.get("run_cost")
    run_id = case.attributes.get("run_id", "")
    return Tally(
        not problems, 1, tokens, cost, case.task_duration, next(iter(problems), ""), run_id
    )


def is_noise(pairs: list[tuple[Tally, Tally]]) -> bool:
    """Whether dealing each case's tries to the two sides at random would differ as much.

    That is Fisher's exact test, over all the cases. A change in every one of several tries counts
    as real however few they are.
    """
    changed = {(old.rate, new.rate) for old, new in pairs if old.rate != new.rate}
    is_steady = all(side.rate in (0, 1) and side.tries > 1 for pair in pairs for side in pair)
    if is_steady and len(changed) == 1:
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
