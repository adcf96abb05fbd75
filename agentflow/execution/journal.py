"""What an activation has already paid for or been told, so that running it again repeats nothing.

Each model call, tool call, `once` and question has a `JournalPath` under its handler call. A path's
key is made of input digests, so it depends on what was asked and never on timing.
In a task that user code spawned, it also depends on that task's previous call, which tells apart
branches that ask the same.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from contextvars import ContextVar
from dataclasses import field
from datetime import datetime
from functools import partial
from itertools import count
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, Self

import anyio.lowlevel

from agentflow.codec.built_in import BUILT_IN
from agentflow.codec.encoder import Encoder
from agentflow.codec.names import TypeNames
from agentflow.codec.value_pool import ValuePool
from agentflow.errors import ContractError, Parked, SerializationError, leaves_of, stops_the_run
from agentflow.execution.record_keys import ASK, FORMER_ID, ONCE
from agentflow.messages.requests import Lapsed
from agentflow.support.channel import Signal
from agentflow.support.copies import copy_message
from agentflow.support.digests import digest, digest_as_spelled
from agentflow.support.error_text import broken_constraint
from agentflow.support.ids import new_id
from agentflow.support.lazy import LazyModule
from agentflow.support.lazy_dataclasses import mutable
from agentflow.support.renames import NO_RENAMES, Renames
from agentflow.support.tasks import current_task, ungroup
from agentflow.support.writes import ABSENT

if TYPE_CHECKING:
    from agentflow.codec import annotations as type_codec
else:
    type_codec = LazyModule("agentflow.codec.annotations")

_AGENT = "agent"


class Question(NamedTuple):
    """What `asker` needs from a person."""

    asker: str
    data: Any
    response_type: Any
    tool: str = ""  # the fingerprint of the tool that an approval is for
    expires: datetime | None = None
    is_sleep: bool = False  # nobody is asked, so it can only lapse


class Identity(NamedTuple):
    """What tells an agent from a namesake that is asked the same at the same time."""

    settings: str  # a digest, which is the same in another process
    instance: str
    is_named: bool  # if so, a lone record with other settings is its own, from before an edit


class Archive(Protocol):
    """The durable copy of a journal's records."""

    def note_record(self, node_id: str, key: str, value: object) -> None: ...
    async def save(self) -> None: ...


@mutable
class Journal:
    """One execution of one activation. Only `records` outlives it."""

    node_id: str = ""
    step: int = 0
    lineage: str = field(default_factory=new_id)
    records: dict[str, Any] = field(default_factory=dict)
    names: Callable[[], TypeNames] = lambda: BUILT_IN
    archive: Archive | None = None
    renames: Renames = NO_RENAMES
    open_keys: Callable[[], Iterable[str]] = tuple  # of the questions that were left unanswered
    asked: set[str] = field(default_factory=set)
    rejected: set[str] = field(default_factory=set)  # those whose answer would not do
    left_open: list[str] = field(default_factory=list)  # the questions of a map's parked items
    has_opened_requests: bool = False  # as a map does, without waiting for its step's end
    reached: set[str] = field(default_factory=set)
    warnings: list[str] = field(default_factory=list)
    unanswered: dict[JournalPath, Question] = field(default_factory=dict)
    excused: list[BaseException] = field(default_factory=list)  # errors that blame no reply
    # The keys of `records` and `reached` as a tree, so that a map's item needn't search them all.
    _children: dict[str, set[str]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for key in self.records:
            self._index(key)

    @property
    def former_id(self) -> str:
        return str(self.records.get(FORMER_ID, ""))

    def knows(self, key: str) -> bool:
        """Whether an earlier attempt recorded or asked anything at `key`, or inside it."""
        if key in self.records or key in self._children:
            return True
        return any(f"{asked}/".startswith(f"{key}/") for asked in self.open_keys())

    def reach(self, key: str) -> None:
        self.reached.add(key)
        self._index(key)

    def keys_under(self, key: str) -> list[str]:
        """Those of the paths inside that of `key`."""
        inside = sorted(self._children.get(key, ()))
        for each in inside:
            inside += sorted(self._children.get(each, ()))
        return inside

    def drop_under(self, key: str) -> list[str]:
        """Drop the records of the paths inside that of `key`, and give their keys."""
        inside = self.keys_under(key)
        for each in (key, *inside):
            self._children.pop(each, None)
        self.reached.difference_update(inside)
        dropped = [each for each in inside if each in self.records]
        for each in dropped:
            self.put(each, ABSENT)
        return dropped

    def put(self, key: str, value: object) -> None:
        """ABSENT drops the record."""
        if self.archive is not None:
            self.archive.note_record(self.node_id, key, value)
        if value is ABSENT:
            self.records.pop(key, None)
        else:
            self.records[key] = value

    async def save(self) -> None:
        if self.archive is not None:
            await self.archive.save()

    @property
    def skipped_a_once(self) -> bool:
        keys = self.records.keys() - self.reached
        return any(key.rpartition("/")[2].startswith(f"{ONCE}-") for key in keys)

    def _index(self, key: str) -> None:
        while parent := key.rpartition("/")[0]:
            siblings = self._children.setdefault(parent, set())
            if key in siblings:
                return
            siblings.add(key)
            key = parent


class JournalPath:
    """The address of one call in a journal. Inside `async with`, new paths are made under it."""

    def __init__(
        self, root: JournalRoot, parent: JournalPath, key: str, order: tuple[int, ...]
    ) -> None:
        self.root = root
        self.key = key
        self.order = order
        self.task: object = None  # the one that entered it
        self.spelling: Mapping[str, str] = {}  # of renamed things, when it was first reached
        self._parent = parent
        self._is_in_branch = False
        self._first_callers: dict[str, tuple[object, object]] = {}
        self._taken: defaultdict[str, set[int]] = defaultdict(set)  # repeats, by name
        self._child_count = self._running = 0
        self._none_running = Signal()
        self._earlier_replies: set[str] = set()

    @property
    def unique_key(self) -> str:
        """The same on every attempt, and different in every other run and fork."""
        journal = self.root.journal
        return digest(journal.lineage, journal.former_id or journal.node_id, journal.step, self.key)

    @property
    def has_children(self) -> bool:
        return self._child_count > 0

    def child(
        self,
        kind: str,
        *input: object,
        function: object = None,
        identity: Callable[[], Identity] | None = None,
    ) -> JournalPath:
        """Of two with one name, the order decides. Between tasks, `identity` or `function` must."""
        task, previous = current_task(), _previous_in_branch.get()
        is_in_branch = task != self.task
        if is_in_branch and previous is not None and previous._parent is self:
            input = (*input, previous.key)
        name, spelling = self.name_for(kind, *input)
        if function is not None:
            first_task, first_function = self._first_callers.setdefault(name, (task, function))
            if first_task != task and first_function != function:
                raise ContractError(
                    f"Two tasks call once({input[0]!r}) with the same arguments, so a replay could "
                    "swap their results. Give each its own name or arguments."
                )
        who, taken = identity() if identity and is_in_branch else None, self._taken[name]
        number = self._number_of(name, who) if who else len(taken) + 1
        while number in taken:
            number += 1
        taken.add(number)
        self._child_count += 1
        order = (*self.order, self._child_count)
        made = JournalPath(self.root, self, self._key_of(name, number), order)
        made._is_in_branch, made.spelling = is_in_branch, spelling
        if who:
            made.note(_AGENT, [who.settings, who.instance])
        return made

    def name_for(self, kind: str, *input: object) -> tuple[str, Mapping[str, str]]:
        """A child's name. If a build with other names began that call, it is that build's."""
        journal, exact = self.root.journal, kind == ASK
        name = f"{kind}-{digest(*input, exact=exact)}"
        if journal.renames and not journal.knows(f"{self.key}/{name}"):
            for spelling in journal.renames.spellings:
                former = f"{kind}-{digest_as_spelled(spelling, *input, exact=exact)}"
                if journal.knows(f"{self.key}/{former}"):
                    return former, spelling
        return name, {}

    def note(self, name: str, value: object) -> None:
        """Keep a fact about this call until it is recorded. It is stored with the next save."""
        self.root.journal.reach(key := f"{self.key}/{name}")
        self.root.journal.put(key, value)

    def noted(self, name: str) -> Any:
        return self.root.journal.records.get(f"{self.key}/{name}")

    async def __aenter__(self) -> Self:
        self.task = current_task()
        self.root.journal.reach(self.key)
        self._earlier_replies = set(self.root.last_replies)
        self._parent._running += 1
        self._previous = current_path.set(self)
        return self

    async def __aexit__(self, _: object, error: BaseException | None, __: object) -> None:
        current_path.reset(self._previous)
        if self._is_in_branch:
            _previous_in_branch.set(self)
        parent = self._parent
        parent._running -= 1
        if not parent._running:
            parent._none_running.notify()
        if error is not None and isinstance(ungroup(error), Parked):
            # Let siblings start and finish: the unwinding would cancel calls that are paid for.
            await anyio.lowlevel.checkpoint()
            while parent._running:
                await parent._none_running.wait()

    async def look_up(self, *, is_reply: bool = False) -> Any:
        """What was recorded here, or ABSENT."""
        value = self.root.journal.records.get(self.key, ABSENT)
        if value is not ABSENT:
            await anyio.lowlevel.checkpoint()  # calls that overlapped then, overlap now
            self._note_done(is_reply)
        return value

    async def record(self, value: object, *, is_reply: bool = False) -> None:
        journal = self.root.journal
        journal.put(self.key, value)
        # Nothing will look inside this call again.
        self.root.last_replies.difference_update(journal.drop_under(self.key))
        self._note_done(is_reply)
        await journal.save()

    def has_answer(self, about: object) -> bool:
        """Whether a yes or no to `about` is recorded here."""
        return self.noted(f"{ASK}-{digest(about, 'bool', exact=True)}") is not None

    async def ask(
        self, question: Question, about: object = None, check: Callable[[Any], str] | None = None
    ) -> Any:
        """The answer or `Lapsed`, or else `Parked`. It is kept under `about`, or else the data.

        `check` says what is wrong with an answer, which its sender may not have been told.
        """
        journal, about = self.root.journal, question.data if about is None else about
        check = check or partial(broken_constraint, question.response_type)
        async with self.child(ASK, about, _checked(question, journal)) as path:
            journal.asked.add(path.key)
            answer = await path.look_up()
            if answer is not ABSENT and type(answer) is not Lapsed and (problem := check(answer)):
                journal.warnings.append(f"{question.asker!r} asks again, because: {problem}.")
                journal.put(path.key, answer := ABSENT)
                journal.rejected.add(path.key)
            if answer is ABSENT:
                self.root.unanswered[path] = question._replace(data=copy_message(question.data))
                raise Parked
            return copy_message(answer)

    def excuse(self, error: BaseException) -> None:
        """Note that `error` says nothing about the replies that came before it."""
        self.root.journal.excused.append(error)

    def drop_last_replies(self) -> None:
        """So that a bad reply doesn't come back on every attempt."""
        root = self.root
        for key in [key for key in root.last_replies if key.startswith(f"{self.key}/")]:
            root.journal.put(key, ABSENT)
            root.last_replies.remove(key)

    def keep_earlier_replies(self) -> None:
        """This call may have acted, and a reply in other words would give it another key."""
        self.root.last_replies -= self._earlier_replies

    def _key_of(self, name: str, number: int) -> str:
        return f"{self.key}/{name}-{number}" if number > 1 else f"{self.key}/{name}"

    def _number_of(self, name: str, who: Identity) -> int:
        """The repeat of `name` that this agent had in an earlier attempt, or else a free one."""
        records, earlier = self.root.journal.records, {}
        for free in count(1):
            if free not in self._taken[name]:
                if (note := records.get(f"{self._key_of(name, free)}/{_AGENT}")) is None:
                    break
                earlier[free] = note
        alike = [n for n, (settings, _) in earlier.items() if settings == who.settings]
        same = [n for n in alike if earlier[n][1] == who.instance]
        edited = [*earlier] if who.is_named and free == 2 else []
        return [*same, *alike, *edited, free][0]

    def _note_done(self, is_reply: bool) -> None:
        self.keep_earlier_replies()
        if is_reply:
            self.root.last_replies.add(self.key)


class JournalRoot(JournalPath):
    """The path of one attempt at one handler call. In a nested run, it hangs under `outer`."""

    def __init__(
        self,
        journal: Journal,
        key: str,
        order: tuple[int, ...] = (),
        outer: JournalPath | None = None,
    ) -> None:
        super().__init__(self, self, key, order)
        self.journal = journal
        self.outer = outer
        self.last_replies: set[str] = set()  # those on which nothing recorded depends
        self.unanswered: dict[JournalPath, Question] = {}

    def succeed(self) -> None:
        if self.unanswered:  # the handler swallowed its parking
            raise Parked
        if self.outer is not None and self.last_replies:
            self.outer.root.last_replies = set(self.last_replies)

    def fail(self, raised: BaseException) -> None:
        error = ungroup(raised)
        if isinstance(error, Parked):
            (self.outer.root if self.outer else self.journal).unanswered.update(self.unanswered)
        elif isinstance(error, Exception) and not all(map(self._is_excused, leaves_of(error))):
            self.drop_last_replies()
            self.excuse(error)

    def _is_excused(self, error: BaseException) -> bool:
        excused = self.journal.excused
        if isinstance(error, TimeoutError):  # which may come anywhere in a replay
            return True
        return stops_the_run(error) or any(e is error or e is error.__cause__ for e in excused)


current_path: ContextVar[JournalPath | None] = ContextVar("agentflow_path", default=None)
_previous_in_branch: ContextVar[JournalPath | None] = ContextVar("agentflow_branch", default=None)


def no_run_to_wait(asker: str) -> ContractError:
    return ContractError(
        f"{asker!r} needs a person's answer, and only a workflow's run can wait for one. Run the "
        "agent as a node: WorkflowBuilder(agent).build()."
    )


def _checked(question: Question, journal: Journal) -> object:
    """The response type as it is stored. A question that no store could keep fails now."""
    if not journal.node_id:
        raise no_run_to_wait(question.asker)
    try:
        Encoder(ValuePool(), journal.names()).encode(question.data)
        return type_codec.write_annotation(question.response_type, journal.names())
    except SerializationError as error:
        raise ContractError(f"{question.asker!r} can't ask that: {error}") from None
