"""The restart that the runner asks for once a node is drained."""

import threading

import pytest

from kubestrata.base.errors import KubestrataError
from kubestrata.lifecycle.declared import declared_options
from kubestrata.proxmox import power


@pytest.fixture
def restart(lab, monkeypatch):
    lab.pool("web", 1)
    monkeypatch.chdir(lab.site.root)
    return lambda: power.restart(declared_options(lab.spec.cluster).proxmox, lab.secrets, 201)


@pytest.mark.parametrize("running", [True, False], ids=["running", "stopped by a killed run"])
def test_the_vm_comes_back_with_its_pending_settings_wherever_it_is(pve, restart, running):
    guest = pve.add_guest(201, "pve3", {"memory": "1024"}, running=running, pending={"memory": "2048"})
    restart()
    assert (guest.running, guest.boots, guest.config) == (True, 1, {"memory": "2048"})


def test_a_vm_that_does_not_start_is_an_error(pve, restart):
    pve.add_guest(201, "pve1", {"memory": "1024"}, running=True)
    pve.fail("task qmstart", "start failed: cannot allocate memory")
    with pytest.raises(KubestrataError, match="cannot allocate memory"):
        restart()


def test_a_vm_that_is_gone_is_an_error(restart):
    with pytest.raises(KubestrataError, match="VM 201 is gone"):
        restart()


def test_a_vm_that_the_token_cannot_see_is_not_called_gone(pve, restart):
    pve.add_guest(201, "pve1", {}, running=True)
    pve.access.entries["/vms/201"] = set()
    with pytest.raises(KubestrataError, match="may not see"):
        restart()


def test_a_backup_is_waited_for(pve, restart):
    guest = pve.add_guest(201, "pve1", {"lock": "backup"}, running=True)
    threading.Timer(0.3, guest.config.pop, ["lock"]).start()
    restart()
    assert guest.boots == 1
