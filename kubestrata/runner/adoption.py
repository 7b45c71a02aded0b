"""Takes over a running cluster: looks at it over SSH and through the API, and writes only our two small files."""

import re
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from shlex import quote

from kubestrata.base.data import abridged
from kubestrata.base.errors import KubestrataError, Refused, Unreachable
from kubestrata.base.secrets import Secrets
from kubestrata.hosts import ssh
from kubestrata.kube.client import Kube
from kubestrata.kubespray.checkout import Checkout
from kubestrata.lifecycle.record import ClusterRecord
from kubestrata.lifecycle.state import Member
from kubestrata.runner import hosts, shell
from kubestrata.runner.comparison import ClusterComparison
from kubestrata.runner.job import Job, ssh_target
from kubestrata.runner.live import LiveCluster, open_live
from kubestrata.spec.project import Project

_MOST_SHOWN = 40


def rehearse(project: Project, record: ClusterRecord, secrets: Secrets, *, retry: bool) -> None:
    """Compares cluster and file before the stack saves anything, so a mismatch leaves no trace and adopts no VM."""
    job = Job(record, _host_keys(record, secrets), cluster_id="")
    with open_live(project, job, secrets, lambda _: None) as live:
        # The state's id is unknown here, so on a retry only the command resource can tell whose claim a machine has.
        _examine(live, marks=not retry)


def adopt(live: LiveCluster) -> None:
    members = _examine(live, marks=True)

    def write(member: Member) -> dict[str, str]:
        file = _claim_file(live, member)
        commands = {"claim": f"echo {quote(hosts.claim(live, member))} > {file} && cat {file}"}
        if member.vm_id:  # as prepare.yml does, or the VM's next cloud-init edit would renew the pinned host keys
            folder = shell.settings(live.record.target, member)("kubestrata_cloud_dir") or "/etc/cloud/cloud.cfg.d"
            commands["keys"] = f"echo 'ssh_deletekeys: false' > {quote(folder)}/99-kubestrata.cfg"
        return commands

    for member, answer in zip(members, shell.ask(live, members, write).values(), strict=True):
        if answer["claim"] != hosts.claim(live, member):
            file = _claim_file(live, member)
            raise KubestrataError(f"{file} cannot be written on {member.name}. Put that right and run `up` again.")


def _host_keys(record: ClusterRecord, secrets: Secrets) -> dict[str, str]:
    bastion = ssh.Target(**record.options.bastion) if record.options.bastion else None
    targets = [ssh_target(member) for member in record.target.members if not member.local]
    with ssh.temporary_access(bastion, {}, secrets) as access, ThreadPoolExecutor(shell.AT_ONCE) as pool:
        scan = partial(access.scan, timeout=min(5, record.options.ssh_timeout))
        try:
            keys = {ssh.BASTION: scan(bastion)} if bastion else {}
            return keys | dict(zip((target.name for target in targets), pool.map(scan, targets), strict=True))
        except Unreachable as error:
            said = str(error).removesuffix(", or raise ssh.timeout.")
            raise Unreachable(f"{said}. Every machine has to answer, so nothing was adopted.") from None


def _examine(live: LiveCluster, *, marks: bool) -> list[Member]:
    state = live.record.target
    members = [member for member in state.members if member.roles]
    if not members:
        return []
    answers = shell.ask(live, members, partial(_questions, live))
    configs = (answers[member.name]["admin"] for member in members if member.is_control_plane)
    live.admin_config = next(filter(None, configs), None)
    found = [each for member in members for each in _machine(live, member, answers[member.name], marks=marks)]
    if live.admin_config:
        assert live.playbooks.checkout
        with live.kube(members) as kube:
            found += ClusterComparison(state, Checkout(live.playbooks.checkout), kube, answers).differences()
    else:
        found.append("To install a new cluster on these machines, remove adopted: true.")
    if found:
        lines = "".join(f"\n  {line}" for line in abridged(found, _MOST_SHOWN))
        raise Refused(f"the cluster differs from the file, so it was not adopted and nothing on it changed:{lines}")
    with Kube(live.reach(live.published_address), timeout=5) as kube:
        if not kube.is_ready():
            raise Unreachable(f"the API server is not ready at {live.published_address}, so nothing was adopted.")
    return members


def _claim_file(live: LiveCluster, member: Member) -> str:
    return quote(shell.settings(live.record.target, member)("kubestrata_claim_file") or "/etc/kubestrata-node")


def _questions(live: LiveCluster, member: Member) -> dict[str, str]:
    setting = shell.settings(live.record.target, member)
    config = quote(setting("kube_config_dir") or "/etc/kubernetes")
    path = f"PATH={quote(setting('bin_dir') or '/usr/local/bin')}:/opt/bin:/usr/bin:/bin:/usr/sbin:/sbin"
    keys = setting("kubestrata_authorized_keys")
    questions = {
        "claim": f"cat {_claim_file(live, member)}",
        "keys": f"cat {quote(keys) if keys else f'~{member.user}/.ssh/authorized_keys'}",
        "route": f"{path} ip route get {member.ip or '127.0.0.1'}",
        "mounts": "cut -d ' ' -f 2 /proc/mounts",
    }
    if member.is_node:
        questions["authority"] = f"grep certificate-authority {config}/kubelet.conf"
    if member.is_control_plane:
        questions["admin"] = f"cat {config}/admin.conf"
        questions["renewal"] = f"{path} systemctl is-enabled k8s-certs-renew.timer"
    if member.is_etcd:
        questions["etcd"] = f"{path} etcdctl.sh member list --write-out=json"
        questions["etcd_status"] = f"{path} etcdctl.sh endpoint status --write-out=json"
    return questions


def _machine(live: LiveCluster, member: Member, answer: Mapping[str, str], *, marks: bool) -> Iterator[str]:
    """Yields how a machine differs from its declared node. It must be that node: once marked, it may be wiped."""
    name = member.name
    if marks and answer["claim"] and answer["claim"].split()[0] != live.job.cluster_id:
        file = _claim_file(live, member)
        yield f"another kubestrata state has {name}. Use that one; if it is gone for good, delete {file} there."
    if answer["route"] and not answer["route"].startswith("local "):
        yield f"the machine that SSH reaches as {name} does not have the address {member.ip}. Correct one of the two."
    if member.is_control_plane and not answer["admin"]:
        yield f"{name} has no admin.conf, so it runs no control plane."
    elif member.is_node and not answer["authority"]:
        yield f"{name} has no kubelet.conf, so it has joined no cluster. Adopt without it, and add it afterwards."
    elif member.is_node and live.admin_config:
        authority = re.search(r"certificate-authority-data: *(\S+)", answer["authority"])
        if authority and authority[1] not in live.admin_config:
            yield f"{name} belongs to another cluster: its kubelet trusts another CA."
    renews = shell.settings(live.record.target, member)("auto_renew_certificates", True)
    if member.is_control_plane and answer["admin"] and renews is True and answer["renewal"] != "enabled":
        yield f"{name} has no renewal timer, which kubestrata would add. Set auto_renew_certificates: false."
    for key in member.keys:
        if key.split()[1] not in answer["keys"].split():
            yield f"{member.user} on {name} lacks the key {key[:24]}…{key[-24:]}. Add it to ssh.public_keys afterwards."
    for mount in member.mounts:
        if mount["path"] != "/" and mount["path"] not in answer["mounts"].split("\n"):
            yield f"{name} has nothing mounted at {mount['path']}. Correct the disk's mount."
