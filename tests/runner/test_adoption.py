"""Adoption under the real engine, over real SSH, of a cluster that is set up here by hand. Tested in order."""

import copy

import pytest
import yaml

from kubestrata.base.errors import KubestrataError, Refused
from kubestrata.base.secrets import Secrets
from kubestrata.lifecycle import adoption
from kubestrata.lifecycle.declared import declared_options, declared_state
from kubestrata.lifecycle.planner import plan
from kubestrata.lifecycle.record import ClusterRecord, settle
from kubestrata.lifecycle.state import ClusterState, Member
from kubestrata.runner.adoption import rehearse
from kubestrata.spec.load import load
from kubestrata.spec.project import Project
from tests.runner.foreign import foreign_cluster
from tests.runner.recorder import NODES

KEY = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5 other"


@pytest.fixture(scope="module")
def rec(tmp_path_factory):
    with foreign_cluster(tmp_path_factory.mktemp("rec")) as cluster:
        yield cluster


def record_of(desired, current=None, **fields):
    current = current or ClusterState()
    update = adoption.adoption(current, desired)
    return ClusterRecord(
        cluster="rec",
        generation=1,
        fingerprint="",
        baseline=current,
        target=update.target,
        steps=update.steps,
        **fields,
    )


def compare(rec, *settings):
    rec.save()
    spec = load(project := Project(rec.site.root), "rec", [f"cluster.{setting}" for setting in settings])
    desired = declared_state(spec.cluster, spec.nodes, release="2.31.0", playbooks={}, secrets={}, local_machine=None)
    record = record_of(desired, options=declared_options(spec.cluster))
    rehearse(project, record, Secrets("rec", {"ssh_key": str(rec.hosts.private_key)}), retry=False)


@pytest.mark.engine
@pytest.mark.parametrize(
    "differences",
    [
        {
            "kubernetes_version=1.34.3": "m1 runs kubelet v1.33.4, not v1.34.3",
            "network.plugin=flannel": "the network plugin is calico, and the file makes it flannel",
            "network.pods=10.240.0.0/16": "the pod range is 10.233.64.0/18, and the file makes it 10.240.0.0/16",
            "network.services=10.241.0.0/16": "the service range is 10.233.0.0/18",
            "api={address: 127.0.0.10, provider: external}": "and the file makes it 127.0.0.10:6443",
            "kubespray.extra_vars.dns_domain=a.example": "the DNS domain is cluster.local",
            "kubespray.extra_vars.kube_proxy_mode=nftables": "kube-proxy's mode is ipvs",
            "kubespray.extra_vars.containerd_archive_checksums={amd64: {2.2.1: a}}": "containerd on m1 is 2.1.4",
            "kubespray.group_vars.all.auto_renew_certificates=true": "m1 has no renewal timer",
            "nodes.m1.host_vars.etcd_member_name=first": "the etcd member on m1 is etcd1, and the file makes it first",
            "nodes.m1.roles=[control-plane, etcd]": "m1 is a worker",
            "nodes.w1.labels.tier=new": "the label tier of w1 is old",
            "nodes.w1.taints=[gpu=a:NoSchedule]": "w1 lacks the taint gpu=a:NoSchedule",
            "nodes.w1.host_vars.container_manager=crio": "the runtime of w1 is containerd",
            f"ssh.public_keys=[{KEY}]": "ops on w1 lacks the key",
        },
        {"nodes.w1=null": "w1 is a node of the cluster, and not of the file"},
        {
            "nodes.m1.roles=[control-plane, worker]": "etcd has the member etcd1 at 127.0.0.1, and the file has not",
            "nodes.w1.roles=[control-plane, etcd]": "w1 is not a control-plane node",
            "nodes.w1.ip=127.0.0.22": "the address of w1 is 127.0.0.21",
            "nodes.w1.ssh_address=127.0.0.21": "etcd has no member at the address of w1",
        },
        {"nodes.w1.host_vars.kube_config_dir=/nowhere": "w1 has no kubelet.conf"},
        {"nodes.m1.host_vars.kube_config_dir=/nowhere": "To install a new cluster on these machines, remove adopted"},
    ],
)
def test_every_difference_is_named_at_once(rec, differences):
    with pytest.raises(Refused) as refusal:
        compare(rec, *differences)
    assert [words for words in differences.values() if words not in str(refusal.value)] == [], refusal.value


@pytest.mark.engine
@pytest.mark.parametrize(
    ("file", "text", "message"),
    [
        ("claim", "theirs w1 1", "another kubestrata state has w1"),
        ("kubernetes/kubelet.conf", "certificate-authority-data: b3RoZXI=", "w1 belongs to another cluster"),
        (".ssh/authorized_keys", "", "no command runs as root on w1"),
    ],
)
def test_a_machine_that_is_not_the_node_is_not_marked(rec, file, text, message):
    path = rec.hosts.by_name["w1"].home / file
    before = path.read_text() if path.exists() else ""
    path.write_text(text)
    with pytest.raises(KubestrataError, match=message):
        compare(rec)
    path.write_text(before)


@pytest.mark.engine
def test_the_nodes_and_the_api_are_reached_through_the_bastion(rec):
    jump = rec.hosts.add("jump", "127.0.0.30")
    compare(rec, f"ssh.bastion={{host: 127.0.0.30, port: {jump.port}}}")
    assert {("127.0.0.21", rec.file["nodes"]["w1"]["port"]), ("127.0.0.1", rec.plane.port("api"))} < jump.forwarded


@pytest.mark.engine
def test_sudo_gets_its_password_on_standard_input(rec, monkeypatch):
    usual = (rec.hosts.folder / "bin/sudo").read_text()
    rec.hosts.install("sudo", usual.replace("while", 'read -r word; [ "$1 $word" = "-S a b" ] || exit 1\nwhile', 1))
    monkeypatch.setenv("KUBESTRATA_SECRET_SUDO", "a b")
    with pytest.raises(KubestrataError, match="no command runs as root on m1"):
        compare(rec)
    compare(rec, "kubespray.extra_vars.ansible_become_password=${secret.sudo}")
    rec.hosts.install("sudo", usual)


@pytest.mark.engine
def test_a_difference_stops_up_and_records_nothing(rec):
    good = copy.deepcopy(rec.file)
    rec.file["nodes"]["w1"]["labels"] = {"tier": "new"}
    assert rec.up(code=1) == []
    assert "the label tier of w1 is old" in rec.said
    rec.file = good
    rec.save()
    planned = rec.site.plan("--only", "cluster")
    assert ({change["action"] for change in planned["changes"]}, planned["steps"]) == ({"adopt"}, [])
    assert {"command/kubespray", "host-key/m1", "file/inventory.ini"} < {each["address"] for each in planned["changes"]}


@pytest.mark.engine
def test_up_adopts_without_a_playbook_also_after_a_failure(rec):
    before = rec.kube.items(NODES)
    variables = rec.file["nodes"]["w1"]["host_vars"]
    claim, variables["kubestrata_claim_file"] = variables["kubestrata_claim_file"], str(rec.folder / "no/claim")
    rec.up(code=1)
    assert "cannot be written on w1" in rec.said
    variables["kubestrata_claim_file"] = claim
    assert rec.up() == []
    assert rec.kube.items(NODES) == before
    assert list(rec.site.root.glob(".kubestrata/rec/logs/*")) == []
    marks = [(host.home / "claim").read_text().split() for host in map(rec.hosts.by_name.get, ("m1", "w1"))]
    assert marks == [[marks[0][0], "m1", "1"], [marks[0][0], "w1", "1"]]
    assert rec.site.changes("--only", "cluster") == {}
    assert yaml.safe_load(rec.site.run("kubeconfig").stdout)["clusters"][0]["cluster"]["server"] == rec.kube.server


def three(**changes):
    members = [
        Member(name=f"m{n}", roles=("control-plane", "etcd"), ip=f"192.0.2.{n}", vm_id=100 + n) for n in (1, 2, 3)
    ]
    members = [each.but(host_vars={"etcd_member_name": f"etcd{n}"}) for n, each in enumerate(members, 1)]
    return ClusterState(version="1.33.4", members=tuple(each.but(**changes.get(each.name, {})) for each in members))


def test_adopted_never_leads_to_a_first_install():
    desired, only_vms = three(), ClusterState(members=tuple(each.but(roles=()) for each in three().members))
    begun = record_of(desired)
    halfway = settle(begun, None, ["m1", "m2", "m3"])
    install = begun.but(steps=plan(ClusterState(), desired)[0].steps)
    assert adoption.adopts(None, ClusterState(), desired, adopted=True, finished=False)
    assert adoption.adopts(begun, halfway, desired, adopted=True, finished=False)
    assert adoption.adopts(install, settle(install, None), desired, adopted=True, finished=False)
    assert adoption.adopts(record_of(only_vms), only_vms, desired, adopted=True, finished=True)
    assert not adoption.adopts(begun, begun.target, desired, adopted=True, finished=True)
    assert plan(begun.target, desired)[0].steps == ()
    with pytest.raises(Refused, match="kubespray would install over it"):
        adoption.adopts(begun, halfway, desired, adopted=False, finished=False)
    with pytest.raises(Refused, match=r"an adoption deletes no VM. Keep m3"):
        adoption.adoption(halfway, desired.but(members=desired.members[:2]))


def test_a_replaced_etcd_member_gives_up_a_name_that_kubespray_counts_with():
    current = record_of(three()).target
    with pytest.raises(Refused, match="m2 would join etcd as etcd2"):
        plan(current, three(m2={"generation": 2}))
    assert len(plan(current, three(m2={"generation": 2, "host_vars": {}}))) == 2
    assert len(plan(current, three(m3={"generation": 2}))) == 2
