"""A recorded cluster that is already running, as plain kubespray would have left it."""

import contextlib
import json

import yaml

from tests.runner.recorder import NODES, set_node
from tests.runner.recording import recorded_cluster


@contextlib.contextmanager
def foreign_cluster(folder, worker="127.0.0.21", domain=""):
    """`domain` follows each machine's name in that of its Node."""
    with recorded_cluster(folder) as rec:
        rec.add("w1", worker, "worker", labels={"tier": "old"}, taints=["gpu:NoSchedule"])
        rec.add("m1", "127.0.0.1", "control-plane", "etcd", "worker")
        rec.file["adopted"] = True
        rec.file["kubespray"]["group_vars"] = {"all": {"auto_renew_certificates": False}}
        rec.file["nodes"]["m1"]["host_vars"]["etcd_member_name"] = "etcd1"
        for name, host in rec.hosts.by_name.items():
            for file in ("kubelet.conf", "admin.conf"):
                (host.home / "kubernetes" / file).write_text(rec.plane.kubeconfig)
            set_node(rec.kube, name + domain, "1.33.4")
            status = {
                "addresses": [{"type": "InternalIP", "address": host.address}],
                "nodeInfo": {"containerRuntimeVersion": "containerd://2.1.4"},
            }
            rec.kube.patch(f"{NODES}/{name}{domain}/status", {"status": status})
        rec.kube.patch(f"{NODES}/m1{domain}", {"metadata": {"labels": {"node-role.kubernetes.io/control-plane": ""}}})
        taints = [{"key": "gpu", "effect": "NoSchedule"}]
        rec.kube.patch(f"{NODES}/w1{domain}", {"metadata": {"labels": {"tier": "old"}}, "spec": {"taints": taints}})
        members = json.dumps({"members": [{"name": "etcd1", "peerURLs": ["https://127.0.0.1:2380"]}]})
        rec.hosts.install("etcdctl.sh", f"#!/bin/sh\necho '{members}'\n")
        kubeadm = {
            "clusterName": "cluster.local",
            "controlPlaneEndpoint": f"127.0.0.1:{rec.plane.port('api')}",
            "networking": {
                "dnsDomain": "cluster.local",
                "podSubnet": "10.233.64.0/18",
                "serviceSubnet": "10.233.0.0/18",
            },
        }
        for name, data in (
            ("kubeadm-config", {"ClusterConfiguration": yaml.safe_dump(kubeadm)}),
            ("kube-proxy", {"config.conf": "mode: ipvs"}),
        ):
            rec.kube.request(
                "POST", "/api/v1/namespaces/kube-system/configmaps", {"metadata": {"name": name}, "data": data}
            )
        pod = {"metadata": {"labels": {"a": "b"}}, "spec": {"containers": [{"name": "a", "image": "a"}]}}
        daemon = {
            "metadata": {"name": "calico-node"},
            "spec": {"selector": {"matchLabels": {"a": "b"}}, "template": pod},
        }
        rec.kube.request("POST", "/apis/apps/v1/namespaces/kube-system/daemonsets", daemon)
        yield rec
