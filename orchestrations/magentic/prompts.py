"""What the manager and the workers are told."""

from dataclasses import dataclass, fields
from string import Template

from agentflow import WorkflowBuildError

_FACTS = """\
Before any work on the request above begins, take stock. Write four short lists:
Given: what the request itself states.
To look up: what must be found, and where.
To derive: what must be worked out.
Guessed: what you recall or assume, unchecked.
Write only the lists. Any may be empty."""

_PLAN = """\
You lead this team:
$team

What is known:
$facts

Write a plan of a few numbered steps for the request, and say who does each. Leave out anyone \
who isn't needed."""

_BRIEFING = """\
This team works on the request above:
$team

What is known:
$facts

The plan:
$plan"""

_PROGRESS = """\
Judge where the work stands. Answer with a JSON object that has these keys:
"is_request_satisfied": true only if the replies above fully meet the user's request. A plan \
meets nothing, so false until a member of the team has replied.
"is_in_loop": true if the team is repeating itself.
"is_progress_being_made": false if the last reply added nothing, or the team is blocked. True at \
the start.
"next_speaker": one of $names.
"instruction": what that member should do now, addressed to them."""

_UPDATE_FACTS = """\
The team is stuck, and will start again without the conversation above. Rewrite these notes so \
that they keep every result so far, and correct what proved wrong:
$facts"""

_REPLAN = """\
The last plan did not work. You lead this team:
$team

What is known now:
$facts

Say in a sentence what went wrong. Then write a new plan of a few numbered steps that avoids it."""

_REVISE = """\
You lead this team:
$team

You proposed this plan:
$plan

A person reviewed it, and said: $feedback

Write the whole plan again, changed as they ask."""

_FINAL_ANSWER = """\
The work has stopped. From the replies above, write the answer to the user's request, addressed \
to the user. If something is still missing, say what."""


@dataclass(frozen=True, slots=True, kw_only=True)
class MagenticPrompts:
    """The manager's prompts.

    Each follows the conversation so far, and may use $team, $names, $facts, $plan and $feedback.
    `briefing` is what the workers get with the task. Write a dollar sign as $$.
    """

    facts: str = _FACTS
    plan: str = _PLAN
    briefing: str = _BRIEFING
    progress: str = _PROGRESS
    update_facts: str = _UPDATE_FACTS
    replan: str = _REPLAN
    revise: str = _REVISE
    final_answer: str = _FINAL_ANSWER

    def __post_init__(self) -> None:
        known = dict.fromkeys(("team", "names", "facts", "plan", "feedback"), "")
        for field in fields(self):
            try:
                Template(getattr(self, field.name)).substitute(known)
            except (KeyError, ValueError) as error:
                raise WorkflowBuildError(
                    f"The prompt {field.name!r} has a bad placeholder ({error}). Use "
                    f"{', '.join(f'${name}' for name in known)}, or $$ for a dollar sign."
                ) from None
