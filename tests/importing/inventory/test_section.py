"""Inventories as people keep them. Ansible's own inventory and variable managers say what each one means."""

import json
import os
import tempfile
from pathlib import Path

import pytest
import yaml
from ansible.inventory.manager import InventoryManager
from ansible.parsing.dataloader import DataLoader
from ansible.plugins.loader import init_plugin_loader
from ansible.utils.collection_loader import AnsibleCollectionConfig
from ansible.vars.manager import VariableManager
from hypothesis import given, settings
from hypothesis import strategies as st

from kubestrata.base.errors import KubestrataError, SpecError
from kubestrata.importing.draft import Draft
from kubestrata.importing.inventory.files import read_listing
from kubestrata.importing.inventory.section import import_inventory, take_listing
from kubestrata.importing.report import left_behind
from kubestrata.kubespray import inventory
from kubestrata.lifecycle.declared import declared_state
from kubestrata.spec.load import load_file

HOSTS = """\
# Hosts before any section.
cp-b ansible_host=203.0.113.2 ip=192.0.2.2  # behind NAT
cp-a ansible_host=192.0.2.1 etcd_member_name=first
cp-c ip=192.0.2.3 ansible_user=root ansible_ssh_private_key_file=~/.ssh/other
nas ansible_host=192.0.2.99
bastion ansible_host=jump.example.net ansible_user=jump

[kube-master]
cp-[a:c]

[etcd:children]
kube-master

[gpu]
w2 ansible_host=192.0.2.12 ansible_port=2222 node_labels="{'tier': 'gpu'}" etcd_member_name=""

[kube-node]
w1 ansible_host=192.0.2.11

[kube-node:children]
gpu

[k8s-cluster:children]
kube-master
kube-node

[gpu:vars]
node_taints=["gpu=true:NoSchedule"]
kubelet_max_pods=50

[all:vars]
ansible_user=ubuntu
kube_version=1.33.4
"""
SMALL = "[kube_control_plane]\nn1 ansible_host=192.0.2.1\n[etcd]\nn1\n[all:vars]\nkube_version=1.34.3\n"
VAULT = "$ANSIBLE_VAULT;1.1;AES256\n6162\n"


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())


def imported(folder, files, entry="hosts"):
    write(folder / "old", files)
    draft = Draft("lab", folder / "new")
    take_listing(draft, read_listing(folder / "old" / entry), folder / "old" / entry)
    return draft


def with_variables(folder, text, **files):
    return imported(folder, {"hosts": SMALL, "group_vars/all.yml": text, **files})


def loaded(draft):
    write(draft.root, draft.files | {"clusters/lab.yaml": yaml.safe_dump({"cluster": draft.cluster}, sort_keys=False)})
    return load_file(draft.root, "clusters/lab.yaml")


def left(draft):
    return "\n".join(f"{what}: {why}" for what, why in draft.left)


def test_an_old_ini_inventory_becomes_a_short_file(tmp_path):
    draft = imported(tmp_path, {"hosts": HOSTS, "group_vars/k8s-cluster.yml": "kube_network_plugin: flannel"})
    control = ["control-plane", "etcd"]
    assert draft.cluster == {
        "adopted": True,
        "kubernetes_version": "1.33.4",
        "kubespray": {"version": "2.29.0", "group_vars": {"all": {"auto_renew_certificates": False}}},
        "ssh": {"user": "ubuntu", "bastion": {"host": "jump.example.net", "user": "jump"}},
        "network": {"plugin": "flannel"},
        "nodes": {
            "cp-a": {"roles": control, "ip": "192.0.2.1", "host_vars": {"etcd_member_name": "first"}},
            "cp-b": {
                "roles": control,
                "ip": "192.0.2.2",
                "ssh_address": "203.0.113.2",
                "host_vars": {"etcd_member_name": "etcd2"},
            },
            "cp-c": {
                "roles": control,
                "ip": "192.0.2.3",
                "user": "root",
                "host_vars": {"etcd_member_name": "etcd3", "ansible_ssh_private_key_file": "~/.ssh/other"},
            },
            "w1": {"roles": ["worker"], "ip": "192.0.2.11"},
            "w2": {
                "roles": ["worker"],
                "ip": "192.0.2.12",
                "port": 2222,
                "labels": {"tier": "gpu"},
                "taints": ["gpu=true:NoSchedule"],
                "host_vars": {"kubelet_max_pods": 50},
            },
        },
    }
    assert [node.name for node in loaded(draft).nodes] == ["cp-a", "cp-b", "cp-c", "w1", "w2"]
    assert [what for what, _ in draft.left] == ["host nas", "group gpu", "the kubespray release", "SSH by name to cp-c"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be"])
@pytest.mark.parametrize(
    "hosts", [SMALL, "kube_control_plane: &g {hosts: {n1: {ip: 192.0.2.1}}}\netcd:\n  <<: *g\nkube_node:\n"]
)
def test_a_file_saved_on_windows_reads_the_same(tmp_path, encoding, hosts):
    files = {"hosts.txt": hosts, "host_vars/n1/a.yml": "motd: grüß\nbanner: |\n  a\n  b\n"}
    saved = {name: text.replace("\n", "\r\n").encode(encoding) for name, text in files.items()}
    draft = imported(tmp_path / "a", saved, "hosts.txt")
    assert draft.cluster == imported(tmp_path / "b", files, "hosts.txt").cluster
    assert draft.cluster["nodes"]["n1"]["host_vars"] == {
        "etcd_member_name": "etcd1",
        "motd": "grüß",
        "banner": "a\nb\n",
    }


def test_nothing_in_a_folder_runs(tmp_path, monkeypatch):
    touch = f"open({str(tmp_path / 'ran')!r}, 'w')"
    template = f"{{{{ lookup('pipe', 'touch {tmp_path}/ran') }}}}"
    files = {
        "hosts.yaml": "kube_control_plane: {hosts: {n1: {ip: 192.0.2.1}}}\netcd: {hosts: {e1: {ip: 192.0.2.2}}}",
        "inventory.ini": "[kube_control_plane]\n# node1\n[etcd:children]\nkube_control_plane\n[kube_node]\n",
        "dynamic": f"#!/usr/bin/env python3\n{touch}",
        "vault-pass": "marker",
        "other/hosts": "[kube_node]\ntheirs ip=192.0.2.9",
        "other/group_vars/all.yml": "",
        "built.yml": "plugin: constructed",
        "main.tf": '[kube_node]\nghost\nresource "a" "b" {}',
        "vars_plugins/theirs.py": touch,
        "inventory_plugins/ini.py": touch,
        "ansible.cfg": "[defaults]\nvault_password_file=dynamic\ninventory_plugins=inventory_plugins\nforks=many",
        "group_vars/all.yml": yaml.safe_dump({"motd": template}),
    }
    write(tmp_path, files)
    (tmp_path / "dynamic").chmod(0o755)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("ANSIBLE_CONFIG", str(tmp_path / "ansible.cfg"))
    import_inventory(draft := Draft("lab", tmp_path), Path())
    assert not (tmp_path / "ran").exists()
    assert "marker" not in repr(draft)
    assert {name: node["roles"] for name, node in draft.cluster["nodes"].items()} == {
        "n1": ["control-plane"],
        "e1": ["etcd"],
    }
    assert draft.cluster["kubespray"]["group_vars"]["all"]["motd"] == template
    for words in ("it is a script", "built.yml", "main.tf:3", "inventory.ini: it names no host", "what motd looks up"):
        assert words in left(draft)


def test_secrets_leave_the_variables_and_vaulted_ones_are_named(tmp_path):
    text = f"""
ansible_become_password: 1234marker
containerd_registry_auth: [{{registry: r.example.net, username: me, password: marker-b}}]
http_proxy: http://me:marker-c@proxy.example.net:3128
vsphere_password: "{{{{ ours }}}}"
ours: marker-d
hashed_password: "{{{{ 'marker-e' | password_hash }}}}"
argocd_admin_password: "{{{{ vault_argocd }}}}"
sealed: !vault |\n  {VAULT.replace(chr(10), chr(10) + "  ")}
kube_encrypt_secret_data: true
kube_vip_bgp_peerpass: marker-g
kube_apiserver_client_key: "{{{{ kube_cert_dir }}}}/client.key"
registry_tls_secret: registry
kube_token_dir: /etc/tokens
shell: ${{var.x}} ${{secret.y}}
"""
    files = {"host_vars/n1/vault.yml": VAULT, "credentials/kube_encrypt_token.creds": "marker-f\n"}
    draft = with_variables(tmp_path, text, **files)
    assert "marker" not in repr(draft)
    assert draft.secrets == {
        "ansible_become_password": "1234marker",
        "containerd_registry_auth_password": "marker-b",
        "http_proxy": "http://me:marker-c@proxy.example.net:3128",
        "ours": "marker-d",
        "kube_vip_bgp_peerpass": "marker-g",
        "kube_encrypt_token": "marker-f",
        "hashed_password": None,
        "sealed": None,
        "vault_argocd": None,
    }
    assert all(name in left(draft) for name in ("n1/vault.yml", "the value of sealed", "the value of vault_argocd"))
    spec = loaded(draft)
    assert spec.secret_keys("cluster") == draft.secrets.keys()
    assert spec.cluster.kubespray.group_vars["all"]["shell"] == "${var.x} {{ '$' }}{secret.y}"


BALANCER = "loadbalancer_apiserver: {address: 192.0.2.10, port: 6443}\n"
KUBE_VIP = "".join(f"kube_vip_{switch}enabled: true\n" for switch in ("", "arp_", "controlplane_"))
KUBE_VIP += "kube_vip_address: 192.0.2.10\nkube_proxy_strict_arp: true\n"
PROXY_COMMAND = "ansible_ssh_common_args: -o ProxyCommand='ssh -W %h:%p -p 2200 -q me@jump'"


@pytest.mark.parametrize(
    ("text", "key", "expected"),
    [
        (BALANCER, "api", {"address": "192.0.2.10", "provider": "external"}),
        (BALANCER + KUBE_VIP, "api", {"address": "192.0.2.10"}),
        (BALANCER + "apiserver_loadbalancer_domain_name: k8s.example.net", "api", None),
        (BALANCER + "kube_version: 1.32.5", "api", None),
        ("kube_network_plugin: cilium\nkube_owner: root", "network", {"plugin": "cilium"}),
        ("kube_network_plugin: cilium", "network", None),
        ("kube_network_plugin: custom_cni", "network", None),
        (
            "drain_timeout: 600s\nserial: 20%\nreset_confirmation: yes",
            "upgrade",
            {"serial": "20%", "drain_timeout": "600s"},
        ),
        ("ansible_ssh_common_args: -J me@jump:2200", "ssh", {"bastion": {"host": "jump", "user": "me", "port": 2200}}),
        (PROXY_COMMAND.replace("me@", "-l me "), "ssh", {"bastion": {"host": "jump", "user": "me", "port": 2200}}),
        (PROXY_COMMAND, "ssh", {"bastion": {"host": "jump", "user": "me", "port": 2200}}),
        ("login: me\nansible_ssh_common_args: -J {{ login }}@jump", "ssh", {"bastion": {"host": "jump", "user": "me"}}),
        ("login: ops\nansible_ssh_user: '{{ login }}'", "ssh", {"user": "ops"}),
    ],
)
def test_a_variable_becomes_a_key_only_where_that_means_the_same(tmp_path, text, key, expected):
    draft = with_variables(tmp_path, text)
    assert draft.cluster.get(key) == expected
    kept = loaded(draft).cluster.kubespray.group_vars["all"]
    assert (next(iter(yaml.safe_load(text))) in kept) == (expected is None or "login" in text)


def test_what_yaml_changed_is_kept_as_the_cluster_has_it_and_named(tmp_path):
    draft = with_variables(
        tmp_path, "a: 1\nnode_labels: {fast: yes, v: 1.30}\na: 2\nb: !unsafe '{{ 1 }}'\nnode_taints: x"
    )
    assert draft.cluster["nodes"]["n1"]["labels"] == {"fast": "True", "v": "1.3"}
    assert draft.cluster["kubespray"]["group_vars"]["all"].items() >= {"a": 2, "b": "{{ '{' }}{ 1 }}"}.items()
    assert all(words in left(draft) for words in ("label fast", "label v", "line 3 of", "node_taints of n1"))


def test_an_unpinned_version_is_that_of_the_checkout_around_the_inventory(tmp_path):
    table = "kubelet_checksums: {amd64: {1.33.7: a, 1.33.6: b}}"
    checkout = {"cluster.yml": "", "upgrade-cluster.yml": "", "galaxy.yml": "version: 2.29.1"}
    checkout["roles/kubespray_defaults/vars/main/checksums.yml"] = table
    many = yaml.safe_dump({f"v{n}": n for n in range(20)})
    files = {"inventory/a/hosts": SMALL.replace("kube_version", "x"), "inventory/a/group_vars/etcd.yml": many}
    draft = imported(tmp_path, checkout | files, "inventory/a")
    assert draft.cluster["kubernetes_version"] == "1.33.7"
    assert draft.cluster["kubespray"] == {"version": "2.29.1", "group_vars": "group_vars/lab"}
    assert "kube_version: the inventory does not set it" in left(draft)
    assert loaded(draft).cluster.kubespray.group_vars["etcd"]["v19"] == 19


def test_nodes_known_only_by_name_are_asked_for_their_addresses_and_nothing_else(tmp_path):
    hosts = SMALL.replace("192.0.2.1", "n1.example.net") + "[kube_node]\nworker-node[1:2]\n"
    with pytest.raises(SpecError) as raised:
        loaded(imported(tmp_path, {"hosts": hosts}))
    assert [(fault.key[-1], fault.message) for fault in raised.value.faults] == [
        (name, "has no ip. Add its address.") for name in ("n1", "worker-node1", "worker-node2")
    ]


def test_templates_that_the_inventory_decides_are_filled_in(tmp_path):
    text = """
net: {prefix: 192.0.2}
ip: "{{ net.prefix }}.{{ inventory_hostname[1:] | int + 20 }}"
shared: {zone: "{{ inventory_hostname | upper }}"}
node_labels: "{{ shared }}"
"""
    node = with_variables(tmp_path, text).cluster["nodes"]["n1"]
    assert (node["ip"], node["labels"]) == ("192.0.2.21", {"zone": "N1"})


def test_a_template_keeps_the_value_of_a_variable_that_goes(tmp_path):
    draft = with_variables(tmp_path, "ansible_password: marker\nansible_become_pass: '{{ ansible_password }}'")
    assert loaded(draft).cluster.kubespray.group_vars["all"] == {
        "ansible_become_pass": "{{ imported_ansible_password }}",
        "imported_ansible_password": "${secret.imported_ansible_password}",
        "auto_renew_certificates": False,
    }
    assert draft.secrets == {"imported_ansible_password": "marker"}


def test_a_host_that_is_only_in_k8s_cluster_is_a_worker(tmp_path):
    hosts = "[kube_control_plane]\nm ip=192.0.2.1\n[etcd]\ne ip=192.0.2.2\n[k8s_cluster]\nw ip=192.0.2.3\n"
    draft = imported(tmp_path, {"hosts": f"{hosts}[k8s_cluster:children]\netcd\n"})
    roles = {name: node["roles"] for name, node in draft.cluster["nodes"].items()}
    assert roles == {"m": ["control-plane"], "e": ["etcd", "worker"], "w": ["worker"]}
    assert "The role worker goes to w, e" in draft.notes[0]


def test_a_group_that_holds_every_node_also_serves_those_added_later(tmp_path):
    hosts = SMALL + "[kube_node]\nn2 ip=192.0.2.2\n[site]\nn1\nn2 a=2\n[site:vars]\na=1\ncontainer_manager=crio\n"
    cluster = imported(tmp_path, {"hosts": hosts}).cluster
    assert cluster["kubespray"]["group_vars"]["all"].items() >= {"a": 1, "container_manager": "crio"}.items()
    assert [node["host_vars"] for node in cluster["nodes"].values()] == [{"etcd_member_name": "etcd1"}, {"a": 2}]


def test_an_ini_file_beside_another_inventory_is_not_merged_into_it(tmp_path):
    hosts = "kube_control_plane: &g {hosts: {m: {ip: 192.0.2.9}}}\netcd: *g"
    draft = imported(tmp_path / "a", {"hosts.yaml": hosts, "inventory.ini": SMALL}, "")
    assert (list(draft.cluster["nodes"]), "inventory.ini: kubespray reads no .ini" in left(draft)) == (["m"], True)
    alone = imported(tmp_path / "b", {"more.yaml": "all: {vars: {a: 1}}", "inventory.ini": SMALL}, "")
    assert list(alone.cluster["nodes"]) == ["n1"]
    with pytest.raises(KubestrataError, match=r"is empty.*such as hosts\.yaml beside it"):
        imported(tmp_path / "c", {"hosts.yaml": hosts, "inventory.ini": "[kube_control_plane]"}, "inventory.ini")


@pytest.mark.parametrize(
    ("files", "words"),
    [
        ({"site.yml": "", "group_vars/all.yml": "a: 1"}, "old/group_vars: it is not beside the inventory"),
        ({"ansible.cfg": "[defaults]\nhash_behaviour = merge"}, "hash_behaviour in"),
        ({"a/group_vars/all.yml": "calico_version: v3.28.1"}, "the v of calico_version"),
        ({"a/group_vars/all.yml": "kube_override_hostname: '{{ ansible_fqdn }}'"}, "what Kubernetes calls n1"),
        ({"a/group_vars/all.yml": "ansible_connection: local"}, "kubestrata has to run on that machine"),
        ({}, "The ip of n1 is its SSH address"),
    ],
)
def test_what_the_files_leave_open_is_said(tmp_path, files, words):
    draft = imported(tmp_path, {"a/hosts": SMALL} | files, "a/hosts")
    assert words in "\n".join(left_behind(draft))


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))


@pytest.mark.parametrize(
    ("hosts", "variables", "message"),
    [
        ("", "", "the group kube_control_plane is empty"),
        (SMALL.replace("[etcd]", "[ectd]"), "", "the group etcd is empty.*misspelt as ectd"),
        (SMALL + "[kube_node]\nw[1:99999999]", "", "hosts:8: cannot be read: it has more than 20,000 hosts"),
        (SMALL + "[kube_node]\nw ansible_password='marker", "", "hosts:8: cannot be read: No closing quotation.$"),
        (SMALL + "[kube_node]\nNode_2 ip=192.0.2.2", "", "nodes.Node_2: 'Node_2' is not a name"),
        (SMALL + "[calico_rr]\nrr", "", "no role for the calico_rr hosts rr"),
        ("kube_control_plane: {host: {n1: }}", "", r"is empty(?s:.*)unexpected key \(host\)"),
        ("#!/bin/sh\n", "", "it is a script"),
        (VAULT, "", "it is encrypted"),
        (SMALL, "a:\n\tb: 1", "all.yml:2: invalid YAML.*not tabs"),
        (SMALL, "- a", "must be a mapping"),
        (SMALL, BOMB, "Use fewer aliases"),
        (SMALL, "kube_version: 1.30", "reads kube_version as 1.3. Give it in full"),
        (SMALL, "kube_version: 1.28.6", "Kubernetes 1.28.6 is not supported"),
        (SMALL, "kube_version: v1.31.4", "only kubespray 2.27 and older take.*Upgrade the cluster with kubespray"),
        (SMALL.replace("[etcd]", "[kube_node]"), "etcd_deployment_type: kubeadm", "manages only host"),
        (SMALL, "etcd_deployment_type: kubeadm", "manages only host.*--kubeconfig"),
        (
            SMALL,
            f"ansible_user: '{{{{ a | upper }}}}'\na: !vault {json.dumps(VAULT)}",
            "ansible_user of n1 is a template",
        ),
        (SMALL, "ip: '{{ ansible_default_ipv4.address }}'", "ip of n1 is a template"),
    ],
)
def test_what_cannot_be_taken_over_is_named(tmp_path, hosts, variables, message):
    with pytest.raises(KubestrataError, match=message):
        imported(tmp_path, {"hosts": hosts, "group_vars/all.yml": variables})


SCALARS = st.sampled_from(["", "no", "1.30", "0123", "2024-01-01", "a: b", "${x}", "ü", 0, 1, True, 2.5, None])
VALUES = st.recursive(
    SCALARS, lambda v: st.lists(v, max_size=2) | st.dictionaries(st.sampled_from("zy"), v), max_leaves=3
)
VARIABLES = st.dictionaries(st.sampled_from("abc"), VALUES, max_size=2)
KUBESPRAYS = ("kube_control_plane", "etcd", "kube_node")


@st.composite
def inventories(draw):
    """The groups agree on one order, which is not the order in which the hosts first appear."""
    names = draw(st.permutations([f"n{n}" for n in range(1, 6)]))
    picked = {
        "kube_control_plane": draw(st.sets(st.sampled_from(names), min_size=1)),
        "etcd": draw(st.permutations(names))[: draw(st.sampled_from([1, 3]))],
        "kube_node": draw(st.sets(st.sampled_from(names))),
        "zone": draw(st.sets(st.sampled_from(names))),
    }
    groups = {group: {"hosts": dict.fromkeys(n for n in names if n in hosts)} for group, hosts in picked.items()}
    groups["k8s_cluster"] = {"children": {"kube_control_plane": None, "kube_node": None}}
    groups["site"] = {"children": dict.fromkeys(draw(st.sets(st.sampled_from(["etcd", "k8s_cluster", "zone"]))))}
    hosts = {f"n{n}": {"ansible_host": f"192.0.2.{n}", "ip": f"192.0.2.{n}"} | draw(VARIABLES) for n in range(1, 6)}
    document = {"all": {"hosts": hosts}} | groups
    files = {f"group_vars/{group}.yml": draw(VARIABLES) for group in document}
    files["host_vars/n1.yml"] = draw(VARIABLES)
    files["hosts.yml"] = {group: entry | {"vars": draw(VARIABLES)} for group, entry in document.items()}
    return {name: yaml.safe_dump(content, sort_keys=False) for name, content in files.items()}


def as_ansible_sees(file):
    if not AnsibleCollectionConfig.collection_finder:
        init_plugin_loader()
    manager = InventoryManager(loader := DataLoader(), [os.fspath(file)])
    groups = {group: manager.get_groups_dict()[group] for group in KUBESPRAYS}
    seen = {}
    for name in sorted({name for hosts in groups.values() for name in hosts}):
        values = VariableManager(loader, manager).get_vars(host=manager.get_host(name))
        seen[name] = {key: values[key] for key in ("a", "b", "c", "ip", "ansible_host") if key in values}
        if name in groups["etcd"]:
            seen[name]["member"] = values.get("etcd_member_name", f"etcd{groups['etcd'].index(name) + 1}")
    return json.dumps([groups, seen], indent=1)


@settings(max_examples=30, derandomize=True, deadline=None, database=None)
@given(inventories())
def test_import_and_rendering_give_the_inventory_that_ansible_saw(files):
    with tempfile.TemporaryDirectory() as name:
        spec = loaded(imported(folder := Path(name), files, "hosts.yml"))
        state = declared_state(spec.cluster, spec.nodes, release=None, playbooks={}, secrets={}, local_machine=None)
        inventory.write(folder / "rendered", inventory.render(state, state.members))
        assert as_ansible_sees(folder / "rendered" / inventory.HOSTS) == as_ansible_sees(folder / "old/hosts.yml")


def test_orders_that_contradict_each_other_are_named_and_etcd_keeps_its_names(tmp_path):
    hosts = "a ip=192.0.2.1\nb ip=192.0.2.2\nc ip=192.0.2.3\n[kube_control_plane]\nb\na\n[etcd]\na\nb\nc\n"
    draft = imported(tmp_path, {"hosts": hosts})
    members = [(name, node["host_vars"]["etcd_member_name"]) for name, node in draft.cluster["nodes"].items()]
    assert members == [("b", "etcd2"), ("a", "etcd1"), ("c", "etcd3")]
    assert "the order of etcd" in left(draft)


NAMES = """ip ansible_host ansible_port ansible_user ansible_connection ansible_ssh_common_args node_labels node_taints
kube_version loadbalancer_apiserver kube_network_plugin kube_pods_subnet etcd_member_name serial password
ansible_ssh_private_key_file kube_encrypt_secret_data ansible_group_priority""".split()  # noqa: SIM905
ODD = st.sampled_from(["{{ ip }}", "-J", "'", "²", "\0vaulted", {"address": [], "port": {}}, {1: {2: 3}}]) | VALUES
PIECES = st.sampled_from(
    [*"[]:=#'\n {}\t-&*!", "[etcd:children]\n", "etcd", "all", "[a:vars]\n", "\n[bastion]\nbastion "]
)


@settings(max_examples=200, derandomize=True, deadline=None, database=None)
@given(
    st.sampled_from([SMALL, "", "all:\n  "]),
    st.lists(PIECES, max_size=6).map(lambda pieces: "".join(pieces).encode()) | st.binary(max_size=8) | st.just(b""),
    st.dictionaries(st.sampled_from(NAMES), ODD, max_size=2).map(yaml.safe_dump) | st.binary(max_size=8),
)
def test_any_input_gives_a_cluster_or_our_own_error(start, rest, variables):
    with tempfile.TemporaryDirectory() as name:
        try:
            outcome = loaded(imported(Path(name), {"hosts": start.encode() + rest, "group_vars/all.yml": variables}))
        except KubestrataError as error:
            outcome = error
    assert str(outcome) if isinstance(outcome, KubestrataError) else outcome.cluster.adopted
