"""One update: prepare the machines, run the steps, check the whole, and say what the stack exports."""

from typing import Any

from kubestrata.base.errors import KubestrataError
from kubestrata.hosts.ssh import BASTION
from kubestrata.kube.client import Kube, authority_fingerprint
from kubestrata.kubespray import inventory
from kubestrata.lifecycle import sequence
from kubestrata.lifecycle.adoption import is_adoption
from kubestrata.lifecycle.rebuild import LOST
from kubestrata.lifecycle.record import ClusterRecord, Progress
from kubestrata.runner import hosts, steps, verify
from kubestrata.runner.job import ProgressFile
from kubestrata.runner.live import LiveCluster
from kubestrata.sandbox.plane import COMPONENTS, ControlPlane, install

_WITHOUT_SSH = (sequence.LABELS, sequence.KUBE_PROXY, sequence.ROLLOUT, sequence.RESTART, sequence.SNAPSHOT)
_FRESHLY_INSPECTED = (sequence.INSTALL, sequence.SCALE, sequence.UPGRADE)


def run_update(live: LiveCluster) -> dict[str, Any]:
    record, target = live.record, live.record.target
    inventory.write(live.playbooks.workdir / "inventory", inventory.render(target, target.members))
    if target.sandbox:
        for component in COMPONENTS:
            install(component, str(target.version))
    elif not is_adoption(record):
        hosts.prepare(live, live.members(_hosts_needed(record)), _newcomers(record))
    journal = ProgressFile(live.playbooks.project, record)
    for number, step in enumerate(record.steps, 1):
        live.say(f"step {number} of {len(record.steps)}: {step}")
        journal.write(Progress(started=number, done=number - 1))
        steps.perform(live, step)
        journal.write(Progress(started=number, done=number))
    if not target.installed:
        return {}
    outputs = _sandbox_outputs(live) if target.sandbox else _cluster_outputs(live)
    return outputs | {"cluster_id": authority_fingerprint(outputs["kubeconfig"]), "kubernetes_version": target.version}


def _hosts_needed(record: ClusterRecord) -> list[str]:
    needed = {name for step in record.steps if step.playbook not in _WITHOUT_SSH for name in step.touched}
    return [member.name for member in record.target.members if member.name in needed]


def _newcomers(record: ClusterRecord) -> set[str]:
    begun = {mark for step in record.steps for mark in step.begins}
    begun |= {f"join:{name}" for step in record.steps for name in step.vars.get(LOST, ())}
    return {m.name for m in record.target.members if m.roles and begun & {"install", f"join:{m.name}"}}


def _sandbox_outputs(live: LiveCluster) -> dict[str, Any]:
    kubeconfig = ControlPlane.of(live.job.cluster_id).kubeconfig
    with Kube(kubeconfig) as kube:
        running = kube.request("GET", "/version")["gitVersion"]
    if running.partition("-")[0] != f"v{live.record.target.version}":
        raise KubestrataError(f"the sandbox runs {running}, not {live.record.target.version}. Run `up` again.")
    live.say("the sandbox has no kubelet: pods are created and stay Pending, and nothing waits for them")
    return {"kubeconfig": kubeconfig}


def _check_cluster(live: LiveCluster) -> None:
    record = live.record
    members = [member for member in record.target.members if member.roles]
    if live.admin_config is None or not record.steps or record.steps[-1].playbook not in _FRESHLY_INSPECTED:
        live.inspect(members)
    if record.steps or record.resumed:
        if not any(member.is_etcd and member.name in record.held for member in members):
            verify.etcd_has(live, members)
        verify.members_are_well(live, members, [member for member in members if member.name not in record.held])


def _cluster_outputs(live: LiveCluster) -> dict[str, Any]:
    record = live.record
    if not is_adoption(record):  # an adoption has already checked the cluster, without playbooks
        _check_cluster(live)
    address = live.published_address
    live.wait("the kubeconfig would not work", lambda: verify.not_serving(live, address))
    if record.options.bastion is None:
        return {"kubeconfig": live.kubeconfig(address)}
    tunnel = {"remote": address, "host_key": live.job.host_keys[BASTION]}
    return {"kubeconfig": live.kubeconfig(f"127.0.0.1:{record.options.tunnel_port}"), "tunnel": tunnel}
