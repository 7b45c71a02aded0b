"""The seed that Proxmox makes for cloud-init, and when a guest becomes a new instance."""

import hashlib
from urllib.parse import quote

import pytest
import yaml

from tests.proxmox.conformance.client import denied, refused
from tests.proxmox.lab import KEY, OTHER_KEY

NETWORK = {"ipconfig0": "ip=192.0.2.11/24,gw=192.0.2.1", "nameserver": "192.0.2.53", "searchdomain": "example.net"}
MAC = "BC:24:11:00:00:01"


def keys(*lines):
    return quote("\n".join(lines), safe="")


def dump(vm, kind):
    return vm.root.get(f"{vm}/cloudinit/dump", type=kind)


def instance(vm):
    return yaml.safe_load(dump(vm, "meta"))["instance-id"]


def stale(vm):
    """The keys in which the seed on the drive is behind the configuration."""
    return {row["key"] for row in vm.root.get(f"{vm}/cloudinit") if "pending" in row or "delete" in row}


@pytest.fixture
def vm(scratch, place):
    devices = {"ide2": f"{place.local_storage}:cloudinit", "net0": f"virtio={MAC},bridge={place.bridge},link_down=1"}
    return scratch.vm(ostype="l26", ciuser="ops", sshkeys=keys(KEY), **devices, **NETWORK)


def test_the_user_data(vm):
    name = vm.config["name"]
    vm.set(sshkeys=keys(KEY, OTHER_KEY))
    assert dump(vm, "user").splitlines() == [
        "#cloud-config",
        f"hostname: {name}",
        "manage_etc_hosts: true",
        f"fqdn: {name}.example.net",
        "user: ops",
        "ssh_authorized_keys:",
        f"  - {KEY}",
        f"  - {OTHER_KEY}",
        "chpasswd:",
        "  expire: False",
        "users:",
        "  - default",
        "package_upgrade: true",
    ]


def test_root_is_let_in_and_gets_no_default_user(vm):
    vm.set(ciuser="root")
    user = yaml.safe_load(dump(vm, "user"))
    assert (user["user"], user["disable_root"], "users" in user) == ("root", False, False)


def test_the_network_data(vm, place):
    vm.set(
        net1=f"virtio=BC:24:11:00:00:02,bridge={place.bridge}", ipconfig1="ip=dhcp,ip6=2001:db8::5/64,gw6=2001:db8::1"
    )
    vm.set(net2=f"virtio,bridge={place.bridge}")
    static = {"type": "static", "address": "192.0.2.11", "netmask": "255.255.255.0", "gateway": "192.0.2.1"}
    both = [{"type": "dhcp4"}, {"type": "static6", "address": "2001:db8::5/64", "gateway": "2001:db8::1"}]
    assert yaml.safe_load(dump(vm, "network")) == {
        "version": 1,
        "config": [
            {"type": "physical", "name": "eth0", "mac_address": MAC.lower(), "subnets": [static]},
            {"type": "physical", "name": "eth1", "mac_address": "bc:24:11:00:00:02", "subnets": both},
            {"type": "nameserver", "address": ["192.0.2.53"], "search": ["example.net"]},
        ],
    }


def test_the_instance_id_is_a_digest_of_the_user_and_network_data(vm):
    assert instance(vm) == hashlib.sha1((dump(vm, "user") + dump(vm, "network")).encode()).hexdigest()


def test_what_makes_a_new_instance(vm, scratch, place):
    def renews(key, value):
        before = instance(vm)
        vm.set(**{key: value})
        return instance(vm) != before

    new = {"name": scratch.name(), "sshkeys": keys(OTHER_KEY), "ciuser": "admin", "ciupgrade": 0}
    new |= {"cipassword": "secret"}
    new |= {"nameserver": "192.0.2.54", "searchdomain": "example.org", "ipconfig0": "ip=192.0.2.12/24"}
    new |= {"net0": f"virtio=BC:24:11:00:00:02,bridge={place.bridge}"}
    same = {"cores": 2, "tags": "a", "description": "text", "net1": f"virtio,bridge={place.bridge}"}
    same |= {"cicustom": f"vendor={place.snippet}"}
    assert [key for key, value in (new | same).items() if renews(key, value)] == list(new)
    assert not renews("net0", f"{new['net0']},mtu=1400,tag=30")


def test_packages_are_upgraded_unless_that_is_switched_off(vm):
    unset = instance(vm)
    vm.set(ciupgrade=1)
    assert instance(vm) == unset
    vm.set(ciupgrade=0)
    assert "package_upgrade" not in dump(vm, "user")


def test_the_hosts_dns_settings_stand_in_for_missing_ones(vm, root):
    host = root.get(f"/nodes/{vm.host}/dns")
    vm.set(delete="nameserver,searchdomain")
    servers = [host[key] for key in ("dns1", "dns2", "dns3") if key in host]
    last = yaml.safe_load(dump(vm, "network"))["config"][-1]
    assert last == {"type": "nameserver", "address": servers, "search": host["search"].split()}


def test_keys_must_be_keys_and_be_encoded_twice(vm):
    with refused(400, "sshkeys: invalid format - invalid urlencoded string"):
        vm.set(sshkeys=KEY)
    with refused(500, "SSH public key validation error"):
        vm.set(sshkeys=keys("not a key"))
    assert vm.config["sshkeys"] == keys(KEY)


def test_a_running_vms_drive_is_rewritten_on_request_and_at_a_start(vm, scratch, root):
    vm.start().set(sshkeys=keys(OTHER_KEY))
    assert stale(vm) == {"sshkeys"}
    token = scratch.token({vm.acl: "VM.Config.Network"})
    with denied(vm.acl, "VM.Config.Cloudinit"):
        token.put(f"{vm}/cloudinit")
    scratch.grant(token, vm.acl, "VM.Config.Cloudinit")
    token.put(f"{vm}/cloudinit")
    assert stale(vm) == set()
    vm.set(ciuser="admin")
    assert stale(vm) == {"ciuser"}
    root.post(f"{vm}/status/stop")
    assert stale(vm.start()) == set()


def test_a_vm_has_one_cloud_init_drive_and_a_removed_one_is_gone(vm, place):
    with refused(500, "ide0 - cloud-init drive is already attached at 'ide2'"):
        vm.set(ide0=f"{place.local_storage}:cloudinit")
    vm.set(delete="ide2")
    assert vm.config.keys() & {"ide2", "unused0"} == set()


def test_the_drive_takes_two_privileges_and_no_right_on_its_storage(scratch, place):
    vm, drive = scratch.vm(), f"{place.local_storage}:cloudinit"
    for held, lacking in (("Cloudinit", "CDROM"), ("CDROM", "Cloudinit")):
        token = scratch.token({vm.acl: f"VM.Config.{held}"})
        with denied(vm.acl, f"VM.Config.{lacking}"):
            token.put(f"{vm}/config", ide2=drive)
    scratch.grant(token, vm.acl, "VM.Config.Cloudinit")
    token.put(f"{vm}/config", ide2=drive)
