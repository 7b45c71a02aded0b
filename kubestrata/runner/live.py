"""The live cluster, as one run sees it."""

import base64
import contextlib
import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from kubestrata.base import guardian
from kubestrata.base.errors import ApiError, KubestrataError, Unreachable
from kubestrata.base.ports import free_ports
from kubestrata.base.secrets import Secrets
from kubestrata.base.waiting import attempts
from kubestrata.hosts.tunnel import forward
from kubestrata.kube.client import Kube, active_entries, write_kubeconfig
from kubestrata.lifecycle.record import ClusterRecord
from kubestrata.lifecycle.state import Member
from kubestrata.runner.job import Job
from kubestrata.runner.playbooks import Playbooks
from kubestrata.spec.project import Project


@dataclass
class LiveCluster:
    job: Job
    secrets: Secrets
    playbooks: Playbooks
    say: Callable[[str], None]
    again: str = "up"
    """The command that carries on after a failure."""
    admin_config: str | None = None
    """A control-plane node's admin.conf, as of the last `inspect`."""
    etcd_views: dict[str, set[str]] = field(default_factory=dict)
    """For each etcd host that has a quorum behind it, the peer URLs of the members that it lists."""
    _tunnels: dict[str, int] = field(default_factory=dict)

    @property
    def record(self) -> ClusterRecord:
        return self.job.record

    def members(self, names: Sequence[str]) -> list[Member]:
        return [self.playbooks.members[name] for name in names]

    def node_name(self, member: Member) -> str:
        return self.record.target.node_name(member)

    def node_names(self, names: Sequence[str]) -> list[str]:
        return [self.node_name(member) for member in self.members(names)]

    def inspect(self, members: Sequence[Member]) -> None:
        """Refreshes `admin_config` and `etcd_views` from the control nodes among `members`, skipping any down."""
        played = self.playbooks.ours("inspect.yml", [member for member in members if member.is_control])
        files = played.results.get("kubeconfig", {})
        first = next((files[member.name] for member in members if member.name in files), None)
        self.etcd_views = {
            host: {url for peer in json.loads(result["stdout"])["members"] for url in peer["peerURLs"]}
            for host, result in played.results.get("etcd", {}).items()
        }
        if first is None:
            details = "\n".join(map(str, played.last_failures.values()))
            raise Unreachable(f"no control-plane node gave its kubeconfig.\n{details}\n  log: {played.log}")
        self.admin_config = base64.b64decode(first["content"]).decode()

    def api_address(self, member: Member) -> str:
        """Returns the address of this node's own API server, as host:port."""
        assert self.admin_config
        settings = self.record.target.variables(member)
        behind_bastion = self.record.options.bastion is not None
        host = (None if behind_bastion else member.ssh_address) or member.peer_address
        if host is None:
            return str(active_entries(self.admin_config)[0]["server"]).removeprefix("https://")
        return f"{f'[{host}]' if ':' in host else host}:{settings.get('kube_apiserver_port', 6443)}"

    @property
    def published_address(self) -> str:
        """The API address of the kubeconfig that the stack exports."""
        target = self.record.target
        if stable := target.stable_address:
            return f"{stable[0]}:{stable[1]}"
        return self.api_address(next(member for member in target.members if member.is_control_plane))

    def kubeconfig(self, address: str) -> str:
        assert self.admin_config
        cluster, user = active_entries(self.admin_config)
        target, host = self.record.target, address.rpartition(":")[0].strip("[]")
        for member in (member for member in target.members if member.ssh_address == host and member.ip):
            # Plain kubespray does not put the SSH address in the certificate.
            if host not in (target.variables(member).get("supplementary_addresses_in_ssl_keys") or ()):
                cluster["tls-server-name"] = member.ip
        return write_kubeconfig(self.record.cluster, cluster | {"server": f"https://{address}"}, user)

    def reach(self, address: str) -> str:
        """Returns a kubeconfig that works from this machine. With a bastion, it uses a tunnel opened for this run."""
        if self.record.options.bastion is None:
            return self.kubeconfig(address)
        if address not in self._tunnels:
            port = next(free_ports())
            sockets = guardian.control_sockets(self.playbooks.folder)
            forward(self.playbooks.access, sockets / f"api{port}", port, address)
            self._tunnels[address] = port
        return self.kubeconfig(f"127.0.0.1:{self._tunnels[address]}")

    def working_kubeconfig(self, members: Sequence[Member]) -> str:
        """Returns a kubeconfig for the first control-plane node among `members` whose API server is ready."""
        if self.admin_config is None:
            self.inspect(members)
        addresses = [self.api_address(member) for member in members if member.is_control_plane]
        for address in addresses:
            with Kube(kubeconfig := self.reach(address), timeout=5) as kube:
                if kube.is_ready():
                    return kubeconfig
        raise Unreachable(
            f"no API server is ready at {', '.join(addresses)}. Check that the control plane runs, and that this "
            "machine can reach it; if it cannot, set ssh.bastion."
        )

    def kube(self, members: Sequence[Member]) -> Kube:
        return Kube(self.working_kubeconfig(members))

    def wait(self, what: str, problems: Callable[[], Iterable[str]], timeout: int | None = None) -> None:
        """Polls until `problems` returns none, or raises at the timeout. A failure to ask counts as a problem."""
        shown = None
        for _ in attempts(self.record.options.ready_timeout if timeout is None else timeout, 1):
            try:
                found = list(problems())
            except (Unreachable, ApiError) as error:
                found = [str(error)]
            if not found:
                return
            if found[0] != shown:
                self.say(f"waiting: {(shown := found[0])}")
        lines = "".join(f"\n  {problem}" for problem in found[:10])
        raise KubestrataError(f"{what}:{lines}\nPut that right and run `{self.again}` again; it carries on.")


@contextlib.contextmanager
def open_live(
    project: Project, job: Job, secrets: Secrets, say: Callable[[str], None], again: str = "up"
) -> Iterator[LiveCluster]:
    with guardian.guarded_folder() as folder:
        yield LiveCluster(job, secrets, Playbooks(project, job, secrets, folder, say), say, again)
