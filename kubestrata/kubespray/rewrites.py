"""What upgrade-cluster.yml would write on a host, and where that differs from what the host has."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from shlex import quote
from typing import Any

from kubestrata.base.data import listed
from kubestrata.kubespray import sketch
from kubestrata.kubespray.host_change import PaperRun, Side, inventory_groups, is_among
from kubestrata.kubespray.tasks import Task, Tasks
from kubestrata.lifecycle.sequence import UPGRADE
from kubestrata.lifecycle.state import ClusterState, Member
from kubestrata.spec.kubespray.templates import UNKNOWN, VariableScope, is_template

# Scripts, credentials, and what only a join or a new certificate reads.
_UNSEEN = re.compile(r"\.sh$|secret|webhook|cloud|kubeconfig|openssl|kubeadm-(client|controlplane)")
_ROLES = ("container-engine", "etcd", "kubernetes/", "network_plugin")
_COREDNS = "the ConfigMap coredns"
_COMPONENTS = {
    "kube-apiserver": "apiServer",
    "kube-controller-manager": "controllerManager",
    "kube-scheduler": "scheduler",
}
# The flags that kubeadm sets by itself.
_KUBEADM = re.compile(
    r"advertise-address|allocate-node-cidrs|allow-privileged|auth(entication|orization)-kubeconfig|authorization-mode"
    r"|bind-address|client-ca-file|cluster-(cidr|name|signing-(cert|key)-file)|controllers|enable-bootstrap-token-auth"
    r"|etcd-(ca|cert|key)file|etcd-servers|kubeconfig|kubelet-client-(certificate|key)|kubelet-preferred-address-types"
    r"|leader-elect|proxy-client-(cert|key)-file|requestheader-[-a-z]+|root-ca-file|secure-port|service-cluster-ip-range"
    r"|service-account-(issuer|(signing-|private-)?key-file)|tls-(cert|private-key)-file|use-service-account-credentials"
    r"|enable-admission-plugins(?==NodeRestriction$)"
)


class Rewrites:
    def __init__(self, tasks: Tasks, state: ClusterState, member: Member) -> None:
        self.files: dict[str, str] = {}
        """The sketch of each file. The host's own name and address are gaps, so it serves for hosts like it."""
        self._tasks, groups = tasks, inventory_groups(each for each in state.members if each.roles)
        self._side = Side(tasks, state, member, groups)
        self._config, self._programs = self._side.scope.best(["{{ kube_config_dir }}", "{{ bin_dir }}"])
        self._take(dict.fromkeys(tasks.by_system & self._side.values.keys() - state.extra_vars.keys(), UNKNOWN))
        for task in tasks.all:
            if task.playbook == UPGRADE and is_among(member, task.hosts, groups):
                self._follow(task)
        own = "|".join(re.escape(each) for each in (member.name, member.ip) if each)
        self.files = {path: re.sub(rf"\b({own})\b", sketch.GAP, text) for path, text in self.files.items()}

    def _take(self, facts: dict[str, Any]) -> None:
        side = self._side
        side.values |= facts
        unset = self._tasks.assigned - self._tasks.by_system
        side.scope = VariableScope(side.values, lambda name: name in unset or self._tasks.is_unset(name))
        side.scope = side.scope.within(self._tasks.installed)

    def _follow(self, task: Task) -> None:
        if task.module == "set_fact" and (runs := self._side.runs(task)):
            sure = not runs[0].undecided and task.loop is None
            self._take({name: runs[0].scope.partly(value) if sure else UNKNOWN for name, value in task.args.items()})
        elif task.module == "template" and task.role.startswith(_ROLES):
            for run in (run for run in self._side.runs(task) if not run.undecided):
                if not is_template(path := str(run.argument("dest"))) and not _UNSEEN.search(path):
                    self._sketch(path, run, Path(str(run.argument("src"))).name)
        elif task.role == "kubernetes-apps/ansible" and task.name.endswith("| CoreDNS") and task.templates:
            for run in self._side.runs(task)[:1]:
                self._sketch(_COREDNS, run, "coredns-config.yml.j2")
                self.files[_COREDNS] = re.sub(r"(?s).*?Corefile: \|\n|\n\W?  \w[^\n]*\|\n.*", "", self.files[_COREDNS])

    def _sketch(self, path: str, run: PaperRun, source: str) -> None:
        for file in (file for file in run.task.templates if file.name == source):
            self.files[path] = sketch.sketch(self._tasks.text(file), run.scope)

    def questions(self) -> dict[str, str]:
        """The commands that read the host's side."""
        asked = {path: f"cat {quote(path)}" for path in self.files}
        if _COREDNS in asked:
            kubectl = f"PATH={quote(self._programs)}:/opt/bin:/usr/bin kubectl --request-timeout 10s"
            asked[_COREDNS] = (
                f"{kubectl} --kubeconfig {quote(self._config)}/admin.conf "
                "--namespace kube-system get configmap coredns --output 'jsonpath={.data.Corefile}'"
            )
        if f"{self._config}/kubeadm-config.yaml" in asked:
            asked |= {name: f"cat {quote(self._config)}/manifests/{name}.yaml" for name in _COMPONENTS}
        return asked

    def differences(self, answers: Mapping[str, str]) -> Iterator[str]:
        for path, sketched in self.files.items():
            if not answers[path]:
                yield f"{path} is written anew, and could not be read now"
                continue
            going, coming = sketch.differences(sketched, answers[path])
            parts = [
                f"{verb} {listed(f'`{line}`' for line in lines)}"
                for verb, lines in (("loses", going), ("gets", coming))
                if lines
            ]
            if parts:
                yield f"{path} {' and '.join(parts)}"
        for component, section in _COMPONENTS.items():
            if flags := self._flags(section, answers.get(component, "")):
                yield f"{component} loses {listed(f'`--{sketch.masked(flag)}`' for flag in flags)}"

    def _flags(self, section: str, manifest: str) -> list[str]:
        """The flags that were edited into a static pod's manifest, which kubeadm writes anew."""
        flags = [flag for flag in re.findall(r"(?m)^ *- --(\S+=.*)$", manifest) if not _KUBEADM.match(flag)]
        config = self.files.get(f"{self._config}/kubeadm-config.yaml", "")

        def is_lost(flag: str) -> bool:
            return bool(sketch.differences(config, f"{section}:\n  extraArgs:\n  - {flag.replace('=', ': ', 1)}")[0])

        return list(filter(is_lost, flags))
