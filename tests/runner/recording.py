"""A cluster whose kubespray only records. The engine, Ansible, SSH, our own playbooks and the API server are real."""

import contextlib
import json
import shutil
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import yaml

from kubestrata import toolchain
from kubestrata.kube.client import Kube
from kubestrata.sandbox.plane import ControlPlane
from tests.support.project import Site
from tests.support.sshd import Hosts

PLAYBOOKS = ("cluster.yml", "scale.yml", "upgrade-cluster.yml", "remove-node.yml", "reset.yml", "playbooks/facts.yml")
PACED = ("Kubeadm | Upgrade first control plane node", "Uncordon node")
KNOWN = "kubelet_max_pods: kube_apiserver_port kube_token bin_dir kube_config_dir etcd_data_dir kube_override_hostname"
KNOWN += " etcd_cert_dir"
KEYS = [f"kubernetes/ssl/{name}" for name in ("ca.key", "front-proxy-ca.crt", "front-proxy-ca.key", "sa.key", "sa.pub")]
KEYS += ["etcd-ssl/ca.pem", "etcd-ssl/ca-key.pem"]
CALL = """{{ {
  'playbook': recorded, 'version': kube_version, 'groups': groups, 'node': node | default(none),
  'wipe': reset_nodes | default(true), 'token': kube_token | default(none), 'serial': serial | default(none),
  'bin_dir': bin_dir, 'ready_tries': control_plane_node_become_ready_tries | default(none),
  'drain_retries': drain_retries | default(none),
  'hosts': dict(ansible_play_hosts | zip(ansible_play_hosts | map('extract', hostvars, 'about'))),
} | to_json }}"""


def write_checkout(folder, calls, release="2.31.0"):
    recorder = {"argv": [sys.executable, str(Path(__file__).with_name("recorder.py")), str(calls)], "stdin": CALL}
    about = {"ip": "{{ ip }}", "kube_config_dir": "{{ kube_config_dir }}", "node": "{{ kube_override_hostname | d }}"}
    tasks = [
        {"set_fact": {"about": about}},
        {"name": "Record", "command": recorder, "run_once": True, "delegate_to": "localhost", "become": False},
    ]
    stuck = {
        "name": "Fail after rescue",
        "fail": {},
        "when": f"lookup('fileglob', '{calls}/stuck-' + inventory_hostname) | length > 0",
    }
    paced = [{"name": name, "debug": {}, "run_once": True} for name in PACED]  # only the first has an API server
    wipe = {"include_role": {"name": "network_plugin/flannel"}}
    draining = {
        "upgrade-cluster.yml": [*tasks, stuck, *paced],
        "remove-node.yml": [stuck | {"name": "Remove-node | Drain node except daemonsets resource"}, wipe, *tasks],
        "reset.yml": [wipe, *tasks],
    }
    table = {"kubelet_checksums": {"amd64": dict.fromkeys(["1.35.4", "1.34.3", "1.33.4"], "sha256:0")}}
    files = {
        **{
            f"playbooks/{Path(name).name}": yaml.safe_dump(
                [
                    {
                        "hosts": "k8s_cluster:etcd",
                        "gather_facts": False,
                        "any_errors_fatal": True,
                        "vars": {"recorded": name},
                        "tasks": draining.get(name, tasks),
                    }
                ]
            )
            for name in PLAYBOOKS
        },
        **{name: f"- import_playbook: playbooks/{name}" for name in PLAYBOOKS if "/" not in name},
        "ansible.cfg": "[defaults]\nroles_path = roles\n",
        "roles/network_plugin/flannel/meta/main.yml": "dependencies: [network_plugin/cni]",
        "roles/network_plugin/cni/tasks/main.yml": "- fail: {msg: a restart has taken the archive from /tmp}",
        "galaxy.yml": f"version: {release}\n",
        "requirements.txt": f"ansible-core=={version('ansible-core')}\n",
        "roles/kubespray_defaults/vars/main/checksums.yml": yaml.safe_dump(table, sort_keys=False),
        "roles/x/defaults/main.yml": KNOWN,
    }
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    git = ["git", "-C", folder, "-c", "user.name=test", "-c", "user.email=test@example.net"]
    for command in (["init", "-q"], ["add", "."], ["commit", "-qm", "Record"], ["tag", f"v{release}"]):
        subprocess.run([*git, *command], check=True)


class Recorded:
    """The cluster `rec`. Its first control-plane node must be at 127.0.0.1, where the API server is."""

    def __init__(self, folder, plane, hosts):
        self.folder, self.plane, self.hosts = folder, plane, hosts
        self.kube = Kube(plane.kubeconfig)
        self.site = Site.create(folder / "site")
        self.site.env["KUBESTRATA_SSH_KEY"] = str(hosts.private_key)
        (folder / "kubeconfig").write_text(plane.kubeconfig)
        (folder / "members").write_text("[]")
        (folder / "calls").touch()
        write_checkout(folder / "kubespray", folder)
        tls = " ".join(
            f"--{flag}={plane.folder / file}"
            for flag, file in (("cacert", "ca.crt"), ("cert", "admin.crt"), ("key", "admin.key"))
        )
        etcdctl = (
            f"env ETCDCTL_API=3 {toolchain.ensure('etcdctl')} --endpoints=https://127.0.0.1:{plane.port('etcd')} {tls}"
        )
        peers = f"[dict(peerURLs=['https://%s:2380' % ip]) for ip in json.load(open('{folder}/members'))]"
        listing = f"import json; print(json.dumps(dict(members={peers})))"
        hosts.install(
            "etcdctl.sh",
            f'#!/bin/sh\n[ "$1" = member ] && exec {sys.executable} -Sc "{listing}"\nexec {etcdctl} "$@"\n',
        )
        hosts.install("etcdutl", f'#!/bin/sh\nexec {etcdctl} "$@"\n')
        self.file = {
            "kubernetes_version": "1.33.4",
            "kubespray": {"path": "../kubespray", "extra_vars": {"kube_apiserver_port": plane.port("api")}},
            "ssh": {"user": "ops", "timeout": 5},
            "upgrade": {"ready_timeout": 2},
            "nodes": {},
        }

    def add(self, name, address, *roles, **keys):
        host = self.hosts.add(name, address)
        self.give_keys(host)
        self.file["nodes"] = {name: host.node(*roles, **keys)} | self.file["nodes"]
        return host

    def give_keys(self, host):
        """What a backup reads. Only the CA's certificate is real."""
        for name in (*KEYS, "etc/etcd.env"):
            (host.home / name).parent.mkdir(parents=True, exist_ok=True)
            (host.home / name).write_text(f"stands for {name}")
        shutil.copy(self.plane.folder / "ca.crt", host.home / "kubernetes/ssl")

    def save(self):
        self.site.write("clusters/rec.yaml", {"cluster": self.file})

    def tell(self, what, playbook=None):
        (self.folder / what).write_text(playbook or "")

    def up(self, code=0):
        """Returns each recorded call as the playbook and its hosts."""
        self.save()
        (self.folder / "calls").write_text("")
        self.said = self.site.up("--only", "cluster", code=code).stderr
        return [" ".join([call["playbook"], *call["hosts"]]) for call in self.calls]

    def planned(self):
        self.save()
        return [" ".join([step["playbook"], *step["limit"]]) for step in self.site.plan("--only", "cluster")["steps"]]

    @property
    def calls(self):
        return [json.loads(line) for line in (self.folder / "calls").read_text().splitlines()]

    def node(self, name):
        return self.kube.get(f"/api/v1/nodes/{name}")


@contextlib.contextmanager
def bare_plane(folder):
    """Without a controller manager, which would find out that these nodes have no kubelet."""
    plane = ControlPlane(folder / "plane")
    try:
        plane.prepare()
        for component in ("etcd", "kube-apiserver"):
            plane.start(component, "1.33.4")
        yield plane
    finally:
        plane.remove()


@contextlib.contextmanager
def recorded_cluster(folder):
    with bare_plane(folder) as plane, Hosts(folder / "hosts") as hosts:
        yield Recorded(folder, plane, hosts)
