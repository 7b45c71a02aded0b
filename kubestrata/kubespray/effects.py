"""Works out from a checkout's roles what applies each changed variable, and what nothing would apply."""

import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from kubestrata.base.data import listed
from kubestrata.kubespray import traces
from kubestrata.kubespray.host_change import HostChange, PaperRun, Side, alike, inventory_groups
from kubestrata.kubespray.rollouts import stale_workloads
from kubestrata.kubespray.tasks import Task, Tasks, tasks_of
from kubestrata.kubespray.traces import Trace
from kubestrata.lifecycle.difference import ClusterDifference
from kubestrata.lifecycle.effects import Effects
from kubestrata.lifecycle.sequence import INSTALL, UPGRADE
from kubestrata.lifecycle.state import Member, names
from kubestrata.spec.kubespray import variables
from kubestrata.spec.kubespray.templates import references

# These can be removed under a running node: nothing, or a restart that stops no container, makes that count.
_REMOVABLE = re.compile(r"/((containerd|crio)\.service|resolved\.conf|registries\.conf|certs)\.d/[^{]+$")
_SANS = "supplementary_addresses_in_ssl_keys"
# What the roles cannot show, since it is kubeadm that reads these files and fields only once.
_JOIN_FILES = ("kubeadm-client.conf", "kubeadm-controlplane.yaml")
_READ_BY_INIT = ("kube_ca_cert_validity_period", "kube_asymmetric_encryption_algorithm", "kube_external_ca_mode")
_AT_JOIN = "it is read only when a node is installed, so it would hold for new nodes alone"


def effects_of(change: ClusterDifference, root: Path) -> Effects:
    effects = Effects.by_name(change.changed_variables)
    open_names = {
        name
        for name, playbooks in effects.playbooks.items()
        if playbooks
        and name not in variables.FIXED
        and not (change.gains_address and variables.serves_api_address(name))
    }
    if not open_names or not any(task.role for task in tasks_of(root).all):
        return effects
    study = _Study(change, tasks_of(root), effects)
    for members in study.alike():
        study.look_at(members, {name for name in open_names if members[0] in change.changed_variables[name]})
    for name in sorted(open_names):
        effects.playbooks[name] = study.playbooks(name)
        if problems := list(study.problems(name)):
            effects.unapplied[name] = problems
    return effects


class _Study:
    def __init__(self, change: ClusterDifference, tasks: Tasks, effects: Effects) -> None:
        self.change, self.tasks, self.effects = change, tasks, effects
        self.groups = inventory_groups(change.staying)
        self.applying: dict[str, set[Task]] = defaultdict(set)
        self.left: dict[str, set[Trace]] = defaultdict(set)
        self.at_join: set[str] = set()

    def alike(self) -> list[list[Member]]:
        return alike(self.change.staying, self.change.new)

    def host(self, member: Member, changed: set[str], like: Member | None = None) -> HostChange:
        """With `like`, the member is given that machine's new values of the changed variables."""
        change = self.change
        desired = change.desired
        if like:
            theirs = desired.variables(change.new[like.name])
            desired = desired.but(extra_vars=desired.extra_vars | {name: theirs[name] for name in changed})
        old = Side(self.tasks, change.current.but(version=desired.version), member, self.groups)
        new = Side(self.tasks, desired, change.new[member.name], self.groups)
        return HostChange(self.tasks, old, new, member, self.groups, changed)

    def look_at(self, members: list[Member], changed: set[str]) -> None:
        if not changed:
            return
        host = self.host(members[0], changed)
        had: dict[Trace, set[str]] = defaultdict(set)
        has: set[Trace] = set()
        removed: set[str | None] = set()
        for task in host.concerned():
            before, after = host.old.runs(task), host.new.runs(task)
            causes = host.applied_by(task, before, after)
            if task.args.get("creates") or str(task.args.get("dest")).endswith(_JOIN_FILES):
                self.at_join |= causes
                continue
            if not after and host.new.runs(task, joining=True):
                self.at_join |= host.causes(task.reads)
            for name in causes:
                self.applying[name].add(task)
            if causes and before:
                self.note_reload(after[0])
                for old, new in ((old, new) for old in before for new in after if old.item == new.item):
                    self.effects.rollouts.update(stale_workloads(host, old, new))
            if task.loop is not None and any(run.item is None for run in after):
                continue  # what is left of an old item cannot be told while the new ones are unknown
            for trace in (trace for run in before for trace in traces.traces(run)):
                had[trace] |= self.dropped_by(host, task, after)
            # The same task may be reached in another place, under conditions that have not changed.
            kept = [run for twin in host.twins(task) for run in host.new.runs(twin)] if len(after) < len(before) else []
            has.update(trace for run in (*after, *kept) for trace in traces.traces(run))
            removed.update(map(traces.removed, after))
            for trace, why in self.dropped_objects(host, before, after):
                had[trace] |= why
        for trace, causes in had.items():
            if trace not in has and trace.where not in removed:
                self.note_left(trace, causes, members)
        if changed & variables.PROXIES and _gave_proxy_to_packages(host.old):
            self.effects.stale_proxy.update(names(members))

    def dropped_by(self, host: HostChange, task: Task, after: list[PaperRun]) -> set[str]:
        """Blames the variables that decide whether and for what the task runs, not others that changed too."""
        deciding = task.gates | references(task.loop) if after else task.gates
        return host.causes(deciding) or host.causes(task.reads | task.gates)

    def dropped_objects(
        self, host: HostChange, before: list[PaperRun], after: list[PaperRun]
    ) -> Iterator[tuple[Trace, set[str]]]:
        items = [run.item for run in after]
        for run in (run for run in before if run.item not in items):
            for file in (file for file in run.task.templates if file.name == run.item):
                causes = self.dropped_by(host, run.task, after)
                yield from ((trace, causes) for trace in traces.objects(run, self.tasks.text(file)) or ())
        for file in after[0].task.templates if before and after else ():
            if causes := host.causes(self.tasks.words_in(file)):
                old, new = (traces.objects(runs[0], self.tasks.text(file)) for runs in (before, after))
                yield from ((trace, causes) for trace in (old - new if old and new is not None else ()))

    def note_reload(self, run: PaperRun) -> None:
        task, path = run.task, Path(str(run.argument("dest")))
        is_config = task.role == "kubernetes/control-plane" and path.suffix == ".yaml" and "kubeadm" not in path.name
        if is_config and not task.notifies:
            self.effects.reloads.add("kube-scheduler" if "scheduler" in path.name else "kube-apiserver")

    def note_left(self, trace: Trace, causes: set[str], members: list[Member]) -> None:
        if trace.kind == "file" and _REMOVABLE.search(trace.where):
            for name in names(members):
                self.effects.stale_files.setdefault(name, []).append(trace.where)
            return
        for name in causes - variables.PROXIES if trace.kind == "line" else causes:
            self.left[name].add(trace)

    def playbooks(self, name: str) -> set[variables.Effect]:
        applying = self.applying[name]
        reached = {book: {task.source for task in applying if task.playbook == book} for book in (INSTALL, UPGRADE)}
        is_light = variables.effect(name) == "reconfigure" or all(
            task.role.startswith("kubernetes-apps/") for task in applying
        )
        if not applying:
            return set()
        if not reached[UPGRADE] or (is_light and reached[UPGRADE] <= reached[INSTALL]):
            return {"reconfigure"}
        return {"roll"} if reached[INSTALL] <= reached[UPGRADE] else {"roll", "reconfigure"}

    def problems(self, name: str) -> Iterator[str]:
        change = self.change
        members = change.changed_variables[name]
        old, new = change.current.variables(members[0]), change.desired.variables(change.new[members[0].name])
        yield from traces.advice(self.left[name])
        if name in _READ_BY_INIT and self.applying[name]:
            yield "kubeadm reads it only when it makes the cluster's certificates"
        elif name == "kube_proxy_remove" and new.get(name):
            yield "the DaemonSet and ConfigMap kube-proxy stay in kube-system"
        elif name == _SANS and (dropped := self.dropped_names(old.get(name), new.get(name))):
            yield (
                f"the API server's certificate keeps {listed(dropped)}. After `up`, remove apiserver.crt and "
                "apiserver.key on each control-plane node and run `kubeadm init phase certs apiserver --config "
                "/etc/kubernetes/kubeadm-config.yaml`"
            )
        elif self.applying[name] or self.left[name]:
            return
        elif name in self.at_join:
            yield _AT_JOIN
        elif name in new and name in self.tasks.pinned and name not in change.desired.extra_vars:
            yield "a role's own value outranks it. Move it to kubespray.extra_vars"
        elif name in new and (readers := self.readers(name, members)):
            yield f"it is not read on {listed(names(members))}, but on {listed(readers)}. Set it in the group all"

    def dropped_names(self, old: object, new: object) -> list[str]:
        """kubespray makes a new certificate only if a name is missing from it."""
        was, now = ({str(each) for each in side} if isinstance(side, list) else set() for side in (old, new))
        ours = {member.ssh_address for member in self.change.current.members}
        return [] if now - was else sorted(was - now - ours)

    def readers(self, name: str, members: list[Member]) -> list[str]:
        """The other machines on which this value would have had an effect."""
        found: list[str] = []
        for others in self.alike():
            if others[0].is_control and others[0] not in members:
                host = self.host(others[0], {name}, like=members[0])
                if any(host.applied_by(t, host.old.runs(t), host.new.runs(t)) for t in host.concerned()):
                    found += names(others)
        return found


def _gave_proxy_to_packages(side: Side) -> bool:
    return (
        bool(variables.PROXIES & side.values.keys()) and side.scope.holds("skip_http_proxy_on_os_packages") is not True
    )
