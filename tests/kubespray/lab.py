"""The lab example, aimed at test hosts."""

import contextlib
import json
import os
import re
import subprocess
import time
from pathlib import Path

import psutil
import yaml

from kubestrata import toolchain
from kubestrata.base.layout import EXAMPLES
from kubestrata.kubespray.venv import ansible_for
from tests.support.processes import command_line, engine_of, family, is_alive
from tests.support.project import Site
from tests.testhosts import upgrade_pair


def checkout():
    return Path(os.environ["KUBESPRAY_DIR"]).resolve()


def versions():
    """The two Kubernetes versions that this kubespray upgrades between."""
    return upgrade_pair(checkout())


def install_tools():
    """No package registry can be reached from a test bed."""
    toolchain.engine_environment(["command", "kubernetes"])
    for tool in ("kubectl", "helm"):
        toolchain.ensure(tool)
    ansible_for(checkout())


def plain_kubespray(bed, hosts, extra_vars):
    """`cluster.yml` under kubespray's own ansible.cfg. Only its caches and sockets are moved."""
    (extra := bed.workdir / "extra_vars.json").write_text(json.dumps(extra_vars))
    argv = [ansible_for(checkout()) / "ansible-playbook", "-i", hosts, "--become", "cluster.yml"]
    argv += ["--private-key", bed.private_key, "-e", f"@{extra}"]
    moved = ("ANSIBLE_CACHE_PLUGIN_CONNECTION", "ANSIBLE_HOME", "ANSIBLE_SSH_CONTROL_PATH_DIR")
    env = os.environ | {name: str(bed.workdir / str(n)) for n, name in enumerate(moved)} | {"LC_ALL": "C.UTF-8"}
    done = subprocess.run(bed.wrap(argv), cwd=checkout(), env=env, stdin=subprocess.DEVNULL, capture_output=True)
    assert done.returncode == 0, (done.stdout + done.stderr).decode()[-3000:]


def lab_file(bed, nodes, plugin="flannel"):
    document = yaml.safe_load((EXAMPLES / "clusters/lab.yaml").read_text())
    kubespray = {"path": str(checkout()), "extra_vars": bed.extra_vars()}
    document["cluster"] |= {"kubernetes_version": versions()[0], "kubespray": kubespray, "nodes": nodes}
    document["cluster"] |= bed.cluster_keys(plugin)
    document["apps"]["releases"]["hello"]["values"]["image"] = bed.pause_image
    return document


def over_ssh(n, *roles):
    return {"roles": list(roles), "ip": f"10.77.0.1{n}"}


class Lab(Site):
    """A project with the cluster `lab`, whose file holds all that the tests know of it."""

    @classmethod
    def on(cls, bed, root):
        install_tools()
        lab = cls.create(root, prefix=bed.wrap([]))
        lab.env |= {"KUBESTRATA_SSH_KEY": str(bed.private_key), "KUBESTRATA_TOOL_SOURCES": "path,registries"}
        lab.copy_examples("charts")
        return lab

    def edit(self, change):
        document = yaml.safe_load((self.root / "clusters/lab.yaml").read_text())
        change(document["cluster"])
        self.write("clusters/lab.yaml", document)

    def apply(self, what, *arguments):
        """Runs `up`, prints its time and recaps, and returns the playbooks of its steps."""
        logs = self.root / ".kubestrata/lab/logs"
        before, start = set(logs.glob("*")), time.monotonic()
        self.said = self.up(*arguments).stderr
        print(f"\n{what}: {(seconds := time.monotonic() - start):.0f} s")
        if "install Kubernetes" in self.said:
            (self.root.parent / "install-seconds").write_text(str(seconds))
        for log in sorted(set(logs.glob("*")) - before, key=lambda path: path.stat().st_mtime):
            if re.search(r"Z-(cluster|scale|upgrade-cluster|remove-node)\.log", log.name):
                for recap in re.findall(r"^\S+ +: ok=.*", log.read_text(), re.MULTILINE):
                    print(f"  {log.name}: {' '.join(recap.split())}")
                    assert "failed=0" in recap
        return re.findall(r"^step \d+: ([^\s:]+)", self.said, re.MULTILINE)

    @contextlib.contextmanager
    def up_until(self, condition, *arguments):
        """Yields the process of `up`, or of another command, once the condition holds. `said` gets its output."""
        argv = self.argv(*arguments or ["up"], "--yes")
        log = self.root.parent / "up.log"
        with (
            log.open("w") as output,
            subprocess.Popen(argv, cwd=self.root, env=self.environment, stderr=output) as up,
        ):
            while not condition():
                assert up.poll() is None, log.read_text()
                time.sleep(0.2)
            yield up
        self.said = log.read_text()

    def kill_up(self, condition, *arguments):
        """`kill -9` for the command line and the engine. No Ansible may be left."""
        with self.up_until(condition, *arguments) as up:
            ansible = [process for process in family(up) if "ansible-playbook" in command_line(process)]
            engine_of(up).kill()
            up.kill()
        assert ansible
        assert not any(map(is_alive, psutil.wait_procs(ansible, timeout=15)[1]))
        assert "kubestrata unlock lab" in self.up(code=1).stderr
        self.run("unlock")


def kubectl(host, arguments):
    return host.run(f"/usr/local/bin/kubectl --kubeconfig /etc/kubernetes/admin.conf {arguments}")


def ready_nodes(host):
    """The Ready and schedulable nodes, with their versions."""
    return {
        node["metadata"]["name"]: node["status"]["nodeInfo"]["kubeletVersion"]
        for node in json.loads(kubectl(host, "get nodes -o json"))["items"]
        if {"type": "Ready", "status": "True"}.items() <= node["status"]["conditions"][-1].items()
        and not node["spec"].get("unschedulable")
    }


def ready_hello_pods(host):
    return kubectl(host, "-n team-a get deployment hello -o jsonpath={.status.readyReplicas}")
