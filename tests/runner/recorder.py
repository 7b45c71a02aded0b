"""What the recording playbooks run in kubespray's place: it notes the call, and does to the API what kubespray would.

The folder holds `calls`, `members` (etcd's) and `kubeconfig`. A file there names a playbook, which then
does what the file is called: `fail`, `hang`, `idle`, `stop-in-kubeadm`, `stop-after-kubeadm` or `leave-no-network`.
"""

import json
import sys
import time
from pathlib import Path

from kubestrata.base.startup import be_quick

NODES = "/api/v1/nodes"
NO_NETWORK = "container runtime network not ready: NetworkReady=false reason:NetworkPluginNotReady"
ORDERS = ("fail", "hang", "idle", "stop-in-kubeadm", "stop-after-kubeadm", "leave-no-network")


def set_node(kube, name, version, ready="True", message=""):
    if not kube.get(f"{NODES}/{name}"):
        kube.request("POST", NODES, {"metadata": {"name": name}})
    status = {
        "conditions": [{"type": "Ready", "status": ready, "message": message}],
        "nodeInfo": {"kubeletVersion": f"v{version}"},
    }
    kube.patch(f"{NODES}/{name}/status", {"status": status})


def main(folder, call):
    be_quick()
    from kubestrata.kube.client import Kube

    with (folder / "calls").open("a") as calls:
        calls.write(json.dumps(call) + "\n")
    playbook, kubeconfig = call["playbook"], (folder / "kubeconfig").read_text()
    told = {name for name in ORDERS if (folder / name).exists() and (folder / name).read_text() == playbook}
    members = set(json.loads((folder / "members").read_text()))
    with Kube(kubeconfig) as kube:
        if playbook == "upgrade-cluster.yml" and told:
            kube.patch(f"{NODES}/{next(iter(call['hosts']))}", {"spec": {"unschedulable": True}})
        time.sleep(600 if "hang" in told else 0)
        if "fail" in told:
            sys.exit(f"told to fail, knowing {call['token']}")
        for name, host in {} if "idle" in told or "facts" in playbook else call["hosts"].items():
            config = Path(host["kube_config_dir"], "admin.conf")
            node = host.get("node") or name
            if playbook in ("remove-node.yml", "reset.yml"):
                if kube.get(f"{NODES}/{node}"):
                    kube.request("DELETE", f"{NODES}/{node}")
                members.discard(host["ip"])
                if call["wipe"]:
                    config.unlink(missing_ok=True)
            else:
                set_node(kube, node, call["version"], *["False", NO_NETWORK] * ("leave-no-network" in told))
                members |= {host["ip"]} if name in call["groups"]["etcd"] else set()
                config.parent.mkdir(exist_ok=True)
                config.write_text(kubeconfig)
    (folder / "members").write_text(json.dumps(sorted(members)))
    after_kubeadm = Path(call["bin_dir"], "k8s-certs-renew.sh")
    if playbook == "reset.yml":
        after_kubeadm.unlink(missing_ok=True)
    elif playbook == "cluster.yml" and "stop-in-kubeadm" not in told:
        after_kubeadm.touch()
    if told & {"stop-in-kubeadm", "stop-after-kubeadm"}:
        sys.exit("told to stop")


if __name__ == "__main__":
    main(Path(sys.argv[1]), json.load(sys.stdin))
