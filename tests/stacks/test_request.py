"""A stack's configuration asks for a VM."""

import shutil

import pytest
import yaml

from kubestrata.base.errors import KubestrataError
from kubestrata.base.layout import EXAMPLES
from kubestrata.base.secrets import in_namespace
from kubestrata.spec.project import Project
from kubestrata.spec.requests import load_request
from kubestrata.toolchain import makers_plugin
from tests.proxmox.simulator import Simulator, serve
from tests.schedule.workspace import Workspace
from tests.support.sshd import Hosts

OPERATOR = EXAMPLES / "operator"
REQUEST = yaml.safe_load((OPERATOR / "request.yaml").read_text())["spec"]


@pytest.fixture
def profile(site):
    site.copy_examples("keys")
    shutil.copytree(OPERATOR / "requests", site.root / "requests")
    return yaml.safe_load((site.root / "requests/default.yaml").read_text())


def load(site, **values):
    return load_request(Project(site.root), REQUEST["stack"], in_namespace(REQUEST["config"], "request") | values)


def test_the_example_takes_its_place_and_the_rest_from_the_profile(site, profile):
    (node,) = load(site).nodes
    assert (node.name, str(node.ip), node.vm.id, node.vm.host) == ("build-7", "192.0.2.107", 1107, "pve2")
    assert (node.vm.cores, node.vm.memory, node.vm.disk, node.vm.tags) == (4, 8192, 60, ("requested",))
    (node,) = load_request(Project(site.root), "null-vm", {"address": "192.0.2.100"}).nodes
    assert (node.name, node.vm.id, node.vm.cores, node.vm.memory) == ("null", 1100, 2, 2048)


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("name", "a\n    roles: [control-plane]", "is not a name"),
        ("name", "${secret.ssh_key}", "is not a name"),
        ("name", "{{ lookup('env', 'HOME') }}", "is not a name"),
        ("cores", "2, extra: {}", "must be a whole number"),
        ("cores", "0", "greater than or equal to 1"),
        ("memory", "8", "did you mean 8Gi"),
        ("disk", '{"a": 1}', "is not a whole number of GiB"),
        ("address", "192.0.2.1", "from 192.0.2.100 to 192.0.2.149"),
        ("address", "", "IPv4"),
        ("profile", "../clusters/prod", "is not a name"),
        ("profile", "defualt", "Did you mean default?"),
        ("memroy", "8Gi", "Did you mean memory?"),
    ],
)
def test_a_value_is_only_ever_that_value(site, profile, key, value, message):
    with pytest.raises(KubestrataError) as caught:
        load(site, **{key: value})
    assert str(caught.value).startswith(f"the stack's configuration: request:{key}: ")
    assert message in str(caught.value)


def test_a_request_needs_an_address_and_a_profile_of_bare_vms(site, profile):
    with pytest.raises(KubestrataError, match="request:address: is required"):
        load_request(Project(site.root), "web-vm", {})
    site.copy_examples("clusters/sandbox.yaml", "charts")
    site.write("requests/cluster.yaml", {"extends": "clusters/sandbox.yaml"})
    with pytest.raises(KubestrataError, match="must offer VMs without roles"):
        load(site, profile="cluster")
    assert Project(site.root).cluster_names == ["sandbox"]


@pytest.mark.engine
def test_the_operators_calls_make_a_vm_and_delete_only_their_own(site, profile, tmp_path):
    if not makers_plugin("proxmoxve"):
        pytest.skip("the maker's proxmoxve plugin is not installed; `pulumi plugin install` gets it (docs/proxmox.md)")
    pve = Simulator()
    pve.add_template(9000, "ubuntu-2404")
    with serve(pve, tmp_path), Hosts(tmp_path / "hosts") as hosts:
        host, cluster = hosts.add("build-7", "127.0.1.107"), profile["cluster"]
        cluster["ssh"] |= {"port": host.port, "public_keys": [hosts.public_key]}
        cluster["proxmox"] |= {"endpoint": pve.endpoint, "hosts": ["pve1"], "network": {"cidr": "127.0.1.0/24"}}
        del cluster["proxmox"]["pool"]
        variables = host.node()["host_vars"] | {"kubestrata_cloud_dir": str(host.home)}
        cluster["node_pools"]["places"] |= {"first_ip": "127.0.1.100", "host_vars": variables}
        site.write("requests/default.yaml", profile)
        site.copy_examples("clusters/sandbox.yaml", "charts")
        secrets = {
            "PROXMOX_VE_API_TOKEN": pve.access.token,
            "KUBESTRATA_SSH_KEY": hosts.private_key.read_text(),
            "SSL_CERT_FILE": str(site.write("pve.crt", pve.ca)),
        }
        workspace = Workspace.prepare(site, tmp_path, secrets)
        mine = REQUEST | {"config": REQUEST["config"] | {"request:address": "127.0.1.107"}}
        workspace.up(mine)
        config = pve.guests[1107].config
        assert (config["name"], config["cores"], config["memory"]) == ("build-7", 4, "8192")
        assert ("size=60G" in config["scsi0"], "ip=127.0.1.107/24" in config["ipconfig0"]) == (True, True)

        rival = mine | {"stack": "rival-vm", "config": {"request:address": "127.0.1.107", "request:cores": 2}}
        assert "the id 1107 of rival is taken by build-7" in workspace.up(rival, code=1)
        workspace.destroy(rival)
        assert "only its file describes a cluster" in workspace.up(mine | {"stack": "sandbox-cluster"}, code=1)

        own = pve.guests[1107]
        pve.add_guest(1107, "pve1", {"name": "payroll"})
        assert "VM 1107 is now payroll" in workspace.destroy(mine, code=1)
        pve.guests[1107] = own
        invalid = mine | {"config": mine["config"] | {"request:disk": "an edit that never applied"}}
        targeted = workspace.run(invalid, 1, "up", "--target", "**::vm/build-7", "--target-dependents")
        assert ("is not a whole number of GiB" in targeted, 1107 in pve.guests) == (True, True)
        workspace.run(invalid, 0, "-C", ".", "down", "--run-program")
        assert sorted(pve.guests) == [9000]
    assert pve.unmodelled == []
