"""etcd on the machines: its quorum, its members, and its data."""

import contextlib
import json
import shlex
import time
from collections.abc import Collection, Iterator, Sequence
from typing import IO

from kubestrata.backups.archive import Backup
from kubestrata.base.data import listed
from kubestrata.base.errors import KubestrataError
from kubestrata.lifecycle.state import Member
from kubestrata.runner.live import LiveCluster
from kubestrata.runner.shell import RootShell, on_each

STATUS = "etcdctl.sh endpoint status --write-out=json"
MEMBERS = "etcdctl.sh member list --write-out=json"
"""This read goes through etcd's leader, so an answer also shows a quorum."""
_REVISIONS_A_SECOND = 10_000


def require_spare(live: LiveCluster, others: Sequence[Member], member: Member, *, for_good: bool) -> None:
    """Stops unless the healthy members keep a quorum without this one."""
    if not member.is_etcd:
        return
    live.inspect(others)
    healthy = [other for other in others if other.name in live.etcd_views]
    peers = max(map(len, live.etcd_views.values()), default=0)
    unwell = [other.name for other in others if other.is_etcd and other not in healthy]
    if unwell and (not for_good or not healthy or len(healthy) <= (peers - 1) // 2):
        raise KubestrataError(
            f"etcd would lose its quorum without {member.name}, since it is not healthy on {listed(unwell)}. "
            "Bring those back first."
        )


@contextlib.contextmanager
def snapshot(shell: RootShell, member: Member) -> Iterator[IO[bytes]]:
    """A member's snapshot, which etcd has checked. The file is deleted before the first byte is sent."""
    script = f"""
        umask 077
        mkdir -p {shell.place(member, "kubestrata_backup_dir")}
        cd {shell.place(member, "kubestrata_backup_dir")}
        find . -maxdepth 1 -name 'taking.*' -mmin +60 -delete
        trap 'rm -f taking.$$ taking.$$.part' EXIT
        trap 'exit 1' HUP PIPE TERM
        etcdctl.sh --command-timeout=10m snapshot save taking.$$ >&2
        etcdutl snapshot status taking.$$ >&2
        exec < taking.$$
        rm taking.$$
        cat
    """
    with shell.opened(member, script) as (_, output):
        yield output


def unpack(shell: RootShell, members: Sequence[Member], backup: Backup, seen: int) -> None:
    """Makes the data of a cluster of exactly these members, beside each one's live data.

    All of its history is compacted, and its revision is above `seen` and above any that an earlier restore gave, as
    it follows the clock. So whoever watches is told to list again.
    """

    def send(member: Member) -> list[str]:
        data = shell.place(member, "etcd_data_dir")
        script = f"""
            umask 077
            mkdir -p {data}
            cd {data}
            cat > restore.db
            etcdutl snapshot status restore.db --write-out=json
            sed -n 's/^ETCD_NAME=//p' {environment_file(shell, member)}
            sed -n 's/^ETCD_INITIAL_ADVERTISE_PEER_URLS=//p' {environment_file(shell, member)}
        """
        with shell.opened(member, script) as (into, output):
            with into:
                backup.send_snapshot(into)
            return output.read().decode().splitlines()

    try:
        said = {member.name: send(member) for member in members}
        revision = json.loads(said[members[0].name][0])["revision"]
        bump = max(int(time.time()) * _REVISIONS_A_SECOND, seen + 10**9, revision + 1) - revision
        peers = ",".join(f"{name}={url}" for _, name, url in said.values())

        def restore(member: Member) -> None:
            _, name, url = said[member.name]
            flags = [f"--bump-revision={bump}", "--mark-compacted", f"--name={name}", f"--initial-cluster={peers}"]
            flags += [f"--initial-advertise-peer-urls={url}", "--initial-cluster-token=k8s_etcd"]
            command = shlex.join(["etcdutl", "snapshot", "restore", "restore.db", "--data-dir=restored", *flags])
            shell.run(member, f"cd {shell.place(member, 'etcd_data_dir')}; rm -rf restored; {command}")

        on_each(members, restore)
    finally:
        with contextlib.suppress(KubestrataError):
            shell.ask(members, lambda member: {"": f"rm -f {shell.place(member, 'etcd_data_dir', '/restore.db')}"})


def environment_file(shell: RootShell, member: Member) -> str:
    return shell.place(member, "kubestrata_root", "/etc/etcd.env")


def set_aside(shell: RootShell, member: Member, under: str = "etcd_data_dir") -> str:
    """A script that moves a stopped member's data out of the way, into the folder of the variable `under`."""
    data, kept = shell.place(member, "etcd_data_dir", "/member"), shell.place(member, under)
    move = f"(umask 077; mkdir -p {kept}); mv {data} {kept}/member.before-restore.$(date -u +%Y%m%dT%H%M%SZ).$$"
    return f"if [ -d {data} ]; then {move}; fi"


def keep_only(live: LiveCluster, through: Member, kept: Collection[int]) -> None:
    """Removes every other member. etcd refuses a removal that would cost the quorum, until the dead ones are out."""
    shell = RootShell.of(live)

    def problems() -> Iterator[str]:
        for peer in json.loads(shell.run(through, MEMBERS))["members"]:
            try:
                if peer["ID"] not in kept:
                    shell.run(through, f"etcdctl.sh member remove {peer['ID']:x}")
            except KubestrataError as error:
                yield str(error)

    live.wait("etcd does not let its lost members go", problems)
