"""Runs a checkout's tasks on paper for one host, with its old and its new variables."""

import contextlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from kubestrata.kubespray.tasks import Task, Tasks
from kubestrata.lifecycle.state import ClusterState, Member
from kubestrata.spec.kubespray.templates import Unresolved, VariableScope, references
from kubestrata.spec.kubespray.variables import ROLE_GROUPS, Variables, groups_of

_ABSENT = object()


@dataclass(frozen=True)
class PaperRun:
    """One run of a task, or of one item of its loop, that its conditions do not rule out."""

    task: Task
    scope: VariableScope
    item: Any
    undecided: tuple[str, ...]
    """The conditions that only a real run can tell."""

    def argument(self, *keys: str) -> Any:
        """The first of these arguments that the task has. It keeps its template if that cannot be resolved."""
        return self.scope.best(next((self.task.args[key] for key in keys if key in self.task.args), None))


class Side:
    """A host's variables at one moment, among kubespray's own."""

    def __init__(self, tasks: Tasks, state: ClusterState, member: Member, groups: dict[str, list[str]]) -> None:
        # As the inventory's templates have them.
        ours = {"auto_renew_certificates": True, "etcd_member_name": f"etcd-{member.name}"}
        self.values: Variables = {
            **tasks.defaults,
            **ours,
            **state.variables(member),
            **{name: value for name, value in tasks.pinned.items() if name not in state.extra_vars},
            **state.identity(member),
            "groups": groups,
            "group_names": groups_of(member.roles),
        }
        self.joining = VariableScope(self.values, tasks.is_unset)
        self.scope = self.joining.within(tasks.installed)

    def runs(self, task: Task, *, joining: bool = False) -> list[PaperRun]:
        base = self.joining if joining else self.scope
        items: list[Any] = [_ABSENT]
        if task.loop is not None:
            with contextlib.suppress(Unresolved):
                found = base.within(task.variables).render(task.loop)
                items = found if isinstance(found, list) else items
        return [run for item in items if (run := _run(task, base, item))]

    def definition(self, name: str, key: str) -> Any:
        value = self.values.get(name, _ABSENT)
        return value[key] if isinstance(value, dict) and key in value else value


def _run(task: Task, scope: VariableScope, item: Any) -> PaperRun | None:
    looped = {} if item is _ABSENT else {"item": item}
    undecided = []
    for frame in task.frames:
        scope = scope.within(looped | frame.vars)
        for condition in frame.when:
            if (truth := scope.holds(condition)) is False:
                return None
            undecided += [condition] if truth is None else []
    return PaperRun(task, scope.within(looped), looped.get("item"), tuple(undecided))


class HostChange:
    def __init__(
        self, tasks: Tasks, old: Side, new: Side, member: Member, groups: dict[str, list[str]], changed: set[str]
    ) -> None:
        self.tasks, self.old, self.new, self.member, self.changed = tasks, old, new, member, changed
        self._groups = groups
        self._suspects = self._depending_on(changed)
        self._differs: dict[tuple[str, str], bool] = {}

    def _depending_on(self, names: set[str]) -> set[str]:
        readers = defaultdict(set)
        definitions = (*self.old.values.items(), *self.new.values.items())
        for name, words in (*((name, references(value)) for name, value in definitions), *self.tasks.facts.items()):
            for word in words:
                readers[word.partition(".")[0]].add(name)
        found, waiting = set(), list(names)
        while waiting:
            if (name := waiting.pop()) not in found:
                found.add(name)
                waiting += readers[name]
        return found

    def causes(self, words: Iterable[str]) -> set[str]:
        """The changed variables that make one of these references come out differently."""
        found, seen, waiting = set(), set(), list(words)
        while waiting:
            parts = waiting.pop().split(".")
            # hostvars[host].name and its like end in the variable.
            name, key = (*parts, "")[:2] if parts[0] != "hostvars" else (parts[-1], "")
            if name not in self._suspects or (name, key) in seen:
                continue
            seen.add((name, key))
            waiting += self.tasks.facts.get(name, ())
            if self._may_differ(name, key):
                old, new = self.old.definition(name, key), self.new.definition(name, key)
                found |= {name} & self.changed if old != new else set()
                waiting += references([old, new])
        return found

    def _may_differ(self, name: str, key: str) -> bool:
        if (name, key) not in self._differs:
            try:
                old, new = (side.scope.render(side.definition(name, key)) for side in (self.old, self.new))
                self._differs[name, key] = old != new
            except Unresolved:
                self._differs[name, key] = True
        return self._differs[name, key]

    def concerned(self) -> Iterator[Task]:
        """The tasks that could run on this host, and that a changed variable reaches."""
        for task in self.tasks.all:
            if (
                not task.only_looks
                and is_among(self.member, task.hosts, self._groups)
                and self.causes(task.reads | task.gates)
            ):
                yield task

    def twins(self, task: Task) -> Iterator[Task]:
        same = (each for each in self.tasks.all if each.source == task.source)
        return (each for each in same if is_among(self.member, each.hosts, self._groups))

    def applied_by(self, task: Task, before: list[PaperRun], after: list[PaperRun]) -> set[str]:
        """The changed variables for which this task does something that it did not do before."""
        if not after:
            return set()
        if len(after) > len(before) or {run.undecided for run in after} != {run.undecided for run in before}:
            return self.causes(task.reads | task.gates)
        undecided = references([f"{{{{ {each} }}}}" for run in after for each in run.undecided])
        return self.causes(task.reads | undecided)


def is_among(member: Member, pattern: str, groups: dict[str, list[str]]) -> bool:
    def has(term: str) -> bool:
        if term.startswith("_"):  # a group that the run makes
            return True
        return member.name in groups.get(term.removesuffix("[0]"), [])[: 1 if term.endswith("[0]") else None]

    terms = pattern.split(":")
    wanted = any(has(term) for term in terms if not term.startswith("!"))
    return wanted and not any(has(term[1:]) for term in terms if term.startswith("!"))


def alike(members: Sequence[Member], later: Mapping[str, Member] | None = None) -> list[list[Member]]:
    """Groups the members on which kubespray would do the same, now and as they are in `later`."""
    groups = inventory_groups(member for member in members if member.roles)
    found: dict[str, list[Member]] = {}
    for member in members:
        first = [hosts[:1] == [member.name] for hosts in groups.values()]
        key = [member.roles, first, member.host_vars, later and later[member.name].host_vars]
        found.setdefault(repr(key), []).append(member)
    return list(found.values())


def inventory_groups(members: Iterable[Member]) -> dict[str, list[str]]:
    groups: dict[str, list[str]] = {group: [] for group in ("all", "k8s_cluster", "calico_rr", *ROLE_GROUPS.values())}
    for member in members:
        for group in groups_of(member.roles):
            groups[group].append(member.name)
    return groups
