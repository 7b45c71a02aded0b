"""The order of one update's steps. docs/lifecycle.md explains it to operators."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Any

from kubestrata.base.data import listed
from kubestrata.lifecycle.difference import ClusterDifference
from kubestrata.lifecycle.effects import Effects
from kubestrata.lifecycle.state import Member, Step, etcd_endpoints, names
from kubestrata.spec.kubespray.templates import is_template

INSTALL = "cluster.yml"
FACTS = "playbooks/facts.yml"
SCALE = "scale.yml"
UPGRADE = "upgrade-cluster.yml"
REMOVE = "remove-node.yml"
RESET = "reset.yml"
SANDBOX = "sandbox.yml"
MOUNT = "mount-disks.yml"
KEYS = "ssh-keys.yml"
RENEW = "renew-kubeconfig.yml"
REPOINT = "api-address.yml"
SNAPSHOT = "snapshot.yml"
LEFTOVERS = "leftovers.yml"
RELOAD = "reload.yml"
STOPPED_INSTALL = "stopped-install"
ROLLOUT = "restart-add-ons"
LABELS = "labels"
RESTART = "restart"
PLACE_KEYS = "cluster-keys"
KUBE_PROXY = "restart-kube-proxy"


@dataclass(frozen=True)
class Conditions:
    """What the caller has seen that the states do not show."""

    resumed: bool = False
    sandbox_stopped: bool = False
    kubeconfig_expiring: bool = False
    effects: Effects | None = None


class Sequencer:
    def __init__(
        self,
        change: ClusterDifference,
        members: tuple[Member, ...],
        departing: list[Member],
        held: Collection[str],
        conditions: Conditions,
    ) -> None:
        self.change, self.members, self.held, self.conditions = change, members, held, conditions
        current = change.current
        self.cluster = [member for member in members if member.roles]
        self.leaving = [member for member in departing if member.roles and current.installed]
        self.joining = [member for member in self.cluster if member.name in names(change.joining)]
        self.settled = [member for member in self.cluster if member not in self.joining]
        self.endpoints = current.etcd_endpoints
        if is_template(list(self.endpoints)):  # 0.1.0 saved an access_ip unresolved
            self.endpoints = etcd_endpoints(current.members)
        self.postponed: tuple[str, ...] = ()
        self.open = set(current.unfinished) | change.effects.reruns
        self.steps: list[Step] = []

    def build(self) -> tuple[Step, ...]:
        desired = self.change.desired
        self.restarts([member for member in self.members if member not in self.settled])
        if desired.version and self.change.current.installed and not desired.sandbox:
            self.maintain()
        else:
            self.prepare_machines()
            if desired.sandbox:
                self.sandbox()
            elif desired.version:
                self.install()
            self.playbooks("after")
        if not desired.sandbox:
            self.labels()
            self.keys()  # last, since it may take away the key that this run uses
        return tuple(self.steps)

    def install(self) -> None:
        if "install" in self.open:
            reason = (
                "if kubeadm stopped halfway, or a setting that it used has changed, wipe Kubernetes and start over; "
                "never on a cluster that holds anything of yours"
            )
            self.add("kubestrata", STOPPED_INSTALL, reason, self.cluster)
        self.endpoints = etcd_endpoints(self.cluster)
        reason = f"install Kubernetes {self.change.desired.version}"
        self.kubespray(INSTALL, reason, self.cluster, begins=["install"], ends=["install"])

    def maintain(self) -> None:
        change = self.change
        controls = [member for member in self.leaving if member.is_control]
        self.open |= self.settings_marks()
        # While a member is halfway in or out, etcd cannot spare one for a rolling restart, so the roll comes later.
        roll_first = "upgrade" in self.open or ("roll" in self.open and not change.control_is_unsteady)
        if roll_first and not {"upgrade", "roll"} & set(change.current.unfinished):
            self.prepare_machines()
            self.roll([member for member in change.current.members if member in controls], everyone=False)
            self.remove(controls)
        else:
            self.remove(controls)  # first, because a dead node would stop every other playbook
            self.prepare_machines()
            if roll_first:
                self.roll([], everyone=True)
        self.reconfigure()
        self.join_workers()
        self.playbooks("after")
        self.remove([member for member in self.leaving if not member.is_control])  # late, so their pods have room
        self.restarts(self.settled)
        if self.conditions.kubeconfig_expiring:
            planes = [member for member in self.cluster if member.is_control_plane]
            self.ours(RENEW, "the exported kubeconfig expires soon", planes)

    def settings_marks(self) -> set[str]:
        change = self.change
        wanted = {
            "upgrade": change.new_version,
            "roll": change.variables_that("roll") or "leftovers" in change.current.unfinished,
            "reconfigure": change.variables_that("reconfigure"),
            "address": change.gains_address,
            "kube-proxy": any(
                name.startswith("kube_proxy_") and runs for name, runs in change.effects.playbooks.items()
            ),
        }
        reloads = {f"reload:{component}" for component in change.effects.reloads}
        reloads |= {f"rollout:{workload}" for workload in change.effects.rollouts}
        return {mark for mark, needed in wanted.items() if needed} | reloads | change.effects.reruns

    def leftovers(self) -> None:
        """Removes what kubespray would leave. Only a roll ends the mark: it puts back what a reverted file needs."""
        effects = self.change.effects
        files = {member.name: effects.stale_files.get(member.name, []) for member in self.settled}
        if due := [member for member in self.settled if files[member.name] or member.name in effects.stale_proxy]:
            proxied = sorted(effects.stale_proxy)
            what = sorted({file for each in files.values() for file in each}) + ["the old proxy"] * bool(proxied)
            reason = f"remove what kubespray would leave: {listed(what)}"
            given = {"kubestrata_files": files, "kubestrata_proxied": proxied}
            self.add("kubestrata", LEFTOVERS, reason, self.settled, due, begins=["leftovers"], variables=given)

    def roll(self, departing: list[Member], *, everyone: bool, joined: bool = False) -> None:
        """Applies versions and settings by draining one node after another. Departing workers are left alone."""
        change = self.change
        place = {name: index for index, name in enumerate(change.old)}
        hosts = self.cluster if joined else sorted([*self.settled, *departing], key=lambda member: place[member.name])
        changed = change.variables_that("roll")
        concerned = {member.name for name in changed for member in change.changed_variables[name]}
        limit = [member for member in hosts if member.name in concerned]
        everyone = everyone or "leftovers" in change.current.unfinished
        if everyone or "upgrade" in self.open or any(member.is_control for member in limit):
            limit = []
        ends = sorted(self.open & {"upgrade", "roll", "leftovers"})
        if not limit:
            ends.append("endpoints")
            self.endpoints = etcd_endpoints(hosts)
        self.snapshot(hosts)
        skipped = [member for member in self.leaving if not member.is_control]
        begins = [*sorted(self.open & self.settings_marks()), *ends, *marks("leave", skipped)]
        self.kubespray(UPGRADE, self.roll_reason(changed), hosts, limit, begins=begins, ends=ends)

    def roll_reason(self, changed: list[str]) -> str:
        current, desired = self.change.current, self.change.desired
        pairs = (("Kubernetes", current.version, desired.version), ("kubespray", current.release, desired.release))
        parts = [f"{what} {old} to {new}" for what, old, new in pairs if old != new]
        if "upgrade" in current.unfinished:
            parts.append(f"finish the upgrade to {desired.version}")
        if changed:
            parts.append(f"{listed(changed)} changed")
        return "; ".join(parts) or "finish applying the settings"

    def snapshot(self, hosts: list[Member]) -> None:
        # An interrupted roll may have left the cluster down until it is finished, so this step may then fail.
        is_resumed = {"upgrade", "roll", "endpoints"} & set(self.change.current.unfinished)
        lenient = {"lenient": True} if is_resumed or self.conditions.sandbox_stopped else {}
        first = [member for member in hosts if member.is_etcd][:1]
        self.add("kubestrata", SNAPSHOT, "take a backup first", hosts, first, variables=lenient)

    def reconfigure(self) -> None:
        """Joins new control nodes, and updates every node's configuration with the current members."""
        newcomers = [member for member in self.joining if member.is_control]
        if any(member.is_control for member in self.leaving if member.name in self.change.new) and not newcomers:
            self.postponed = tuple(sorted(self.open & {"members", "reconfigure", "roll", "endpoints", "kube-proxy"}))
            self.postponed += (*self.due("reload"), *self.due("rollout"))
            return  # the node is being replaced, and its join does all this
        if newcomers or self.open & {"members", "reconfigure", "address"}:
            reasons = {
                f"{listed(names(self.joining))} joins": self.joining,
                "the control plane's members changed": "members" in self.open and not newcomers,
                "the API gets a stable address": "address" in self.open,
                f"{listed(self.change.variables_that('reconfigure')) or 'add-ons'} changed": "reconfigure" in self.open,
            }
            ends = [*sorted(self.open & {"members", "reconfigure"}), *marks("join", self.joining)]
            begins = [*sorted(self.open & self.settings_marks()), *ends]
            retries = {"etcd_retries": 10} if any(member.is_etcd for member in newcomers) else {}
            reason = "; ".join(text for text, applies in reasons.items() if applies)
            self.kubespray(INSTALL, reason, self.cluster, begins=begins, ends=ends, variables=retries)
            self.joining = []
        if "roll" in self.open:
            self.roll([], everyone=True, joined=not self.joining)
        hosts = [member for member in self.cluster if member not in self.joining]
        if self.endpoints != etcd_endpoints(hosts) or self.open & {"endpoints", "address"}:
            control = [member for member in hosts if member.is_control]
            self.endpoints = etcd_endpoints(hosts)
            self.snapshot(hosts)
            reason = "give the API servers the new addresses"
            self.kubespray(UPGRADE, reason, hosts, control, begins=["endpoints"], ends=["endpoints"])
        planes = [member for member in hosts if member.is_control_plane]
        if "address" in self.open:
            self.ours(REPOINT, "point joins and kubeconfigs at the stable address", planes, ["address"])
        if reloads := self.due("reload"):
            given = {"kubestrata_components": [mark.partition(":")[2] for mark in reloads]}
            reason = f"restart {listed(given['kubestrata_components'])} to read the new configuration"
            self.add("kubestrata", RELOAD, reason, hosts, planes, ends=reloads, variables=given)
        if rollouts := self.due("rollout"):
            reason = f"restart {listed(mark.rpartition('/')[2] for mark in rollouts)} to read the new ConfigMap"
            self.add("kubestrata", ROLLOUT, reason, hosts, ends=rollouts)
        if "kube-proxy" in self.open:
            self.add("kubestrata", KUBE_PROXY, "its settings changed", hosts, ends=["kube-proxy"])

    def due(self, kind: str) -> list[str]:
        return sorted(mark for mark in self.open if mark.startswith(f"{kind}:"))

    def join_workers(self) -> None:
        if self.joining:
            hosts = [member for member in self.cluster if member.is_control or member.name not in self.held]
            joins = marks("join", self.joining)
            self.kubespray(SCALE, "new workers join", hosts, self.joining, begins=joins, ends=joins)

    def remove(self, members: list[Member]) -> None:
        control = [member for member in self.settled if member.is_control]
        if not any(member.is_control for member in members):
            control = [member for member in self.cluster if member.is_control]
        for member in members:
            mark = marks("leave", [member])
            why = "it leaves, to be replaced" if member.name in self.change.new else "it is drained and leaves"
            begins = [*mark, "members"] if member.is_control else mark
            self.kubespray(REMOVE, why, [*control, member], [member], begins=begins, ends=mark)

    def sandbox(self) -> None:
        change, conditions = self.change, self.conditions
        version = change.desired.version
        if not change.current.installed:
            self.ours(SANDBOX, f"start a Kubernetes {version} control plane with no kubelet", self.cluster, ["install"])
            self.endpoints = etcd_endpoints(self.cluster)
            return
        changed = [name for name in change.changed_variables if not name.startswith("ansible_")]
        pending = self.open & {"upgrade", "roll"} | ({"upgrade"} if change.new_version else set())
        if change.new_version:
            self.snapshot(self.cluster)
        if pending or changed or conditions.resumed:
            self.ours(SANDBOX, self.roll_reason(changed), self.cluster, sorted(pending | {"roll"}))
        elif conditions.sandbox_stopped:
            self.ours(SANDBOX, "the sandbox is not running", self.cluster)

    def prepare_machines(self) -> None:
        due = [member for member in self.members if member.mounts and self.differs("mounts", member, "mounts")]
        if due:
            self.ours(MOUNT, "mount and grow the disks", due, marks("mounts", due))
        self.playbooks("before")
        self.leftovers()

    def playbooks(self, moment: str) -> None:
        """Adds the user's playbooks that are due, keeping each machine's order: all first ones, then all second."""
        due: dict[tuple[int, str], list[Member]] = {}
        for member in self.members:
            old = self.change.old.get(member.name)
            applied = getattr(old, moment) if old else {}
            for position, (file, digest) in enumerate(getattr(member, moment).items()):
                if applied.get(file) != digest or f"{moment}:{member.name}:{file}" in self.open:
                    due.setdefault((position, file), []).append(member)
        for (_, file), members in sorted(due.items()):
            done = [f"{moment}:{member.name}:{file}" for member in members]
            reason = "your playbook has not run there as it is now"
            self.add("project", file, reason, self.members, members, begins=done, ends=done)

    def restarts(self, members: list[Member]) -> None:
        for member in members:
            if member.name in self.change.old and self.differs("restart", member, "restart"):
                mark = marks("restart", [member])
                hosts = self.cluster if member in self.settled else [member]
                drained = {"member": member in self.settled}
                reason = "its VM has settings that need a restart"
                self.add("kubestrata", RESTART, reason, hosts, [member], begins=mark, ends=mark, variables=drained)

    def labels(self) -> None:
        """Updates the labels and taints of existing nodes. kubespray sets a new node's, but never removes any."""
        known = [member for member in self.cluster if (old := self.change.old.get(member.name)) and old.roles]
        due = [member for member in known if member.is_node and self.differs("labels", member, "labels", "taints")]
        if due:
            done = marks("labels", due)
            self.add("kubestrata", LABELS, "labels or taints changed", self.cluster, due, begins=done, ends=done)

    def keys(self) -> None:
        if due := [member for member in self.members if not member.local and self.differs("keys", member, "keys")]:
            self.ours(KEYS, "deliver the SSH keys", due, marks("keys", due))

    def differs(self, kind: str, member: Member, *fields: str) -> bool:
        old = self.change.old.get(member.name) or Member(name=member.name)
        changed = any(getattr(old, field) != getattr(member, field) for field in fields)
        return member.name not in self.held and (changed or f"{kind}:{member.name}" in self.open)

    def kubespray(
        self,
        playbook: str,
        reason: str,
        hosts: list[Member],
        limit: list[Member] | None = None,
        *,
        begins: list[str],
        ends: list[str],
        variables: dict[str, Any] | None = None,
    ) -> None:
        # An even number of etcd members fails kubespray's inventory check; its documentation says to skip it then.
        even = {"ignore_assert_errors": True} if sum(member.is_etcd for member in hosts) % 2 == 0 else {}
        if limit and playbook != REMOVE:
            self.add("kubespray", FACTS, "a limited run needs the other hosts' facts", hosts, variables=even)
        self.add(
            "kubespray", playbook, reason, hosts, limit, begins=begins, ends=ends, variables=even | (variables or {})
        )

    def ours(self, playbook: str, reason: str, limit: list[Member], done: Iterable[str] = ()) -> None:
        done = list(done)
        self.add("kubestrata", playbook, reason, self.members, limit, begins=done, ends=done)

    def add(
        self,
        source: Any,
        playbook: str,
        reason: str,
        hosts: Iterable[Member],
        limit: Iterable[Member] | None = None,
        *,
        begins: Iterable[str] = (),
        ends: Iterable[str] = (),
        variables: dict[str, Any] | None = None,
    ) -> None:
        step = Step(
            source=source,
            playbook=playbook,
            reason=reason,
            hosts=names(hosts),
            limit=names(limit or ()),
            vars=variables or {},
            begins=tuple(dict.fromkeys(begins)),
            ends=tuple(ends),
        )
        self.open = (self.open | set(step.begins)) - set(step.ends)
        self.steps.append(step)


def marks(kind: str, members: Iterable[Member]) -> list[str]:
    return [f"{kind}:{member.name}" for member in members]
