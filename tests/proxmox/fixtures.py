import os
from pathlib import Path

import pytest
import yaml

from kubestrata.toolchain import makers_plugin
from tests.proxmox import program, schema
from tests.proxmox.lab import IMAGE, NEWER_IMAGE, Lab
from tests.proxmox.simulator import Simulator, serve

REAL_HOST = "KUBESTRATA_TEST_PROXMOX"
# Read before the fixture below hides it from the tests.
REAL_TOKEN = os.environ.get("PROXMOX_VE_API_TOKEN")


@pytest.fixture(autouse=True)
def _no_token_of_the_user(monkeypatch):
    for name in ("PROXMOX_VE_API_TOKEN", "KUBESTRATA_SECRET_PROXMOX_API_TOKEN"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def pve(tmp_path):
    """Three hosts, with a template on the first one's local storage."""
    simulator = Simulator()
    simulator.add_template(9000, "ubuntu")
    simulator.urls = {image["url"]: (image["sha256"], 3584 * 2**20) for image in (IMAGE, NEWER_IMAGE)}
    with serve(simulator, tmp_path):
        yield simulator
    assert simulator.unmodelled == []
    assert {fault for one in simulator.exchanges for fault in schema.faults(schema.RELEASES[0], one)} == set()


@pytest.fixture
def lab(site, pve):
    site.write("pve-ca.pem", pve.ca)
    network = {"cidr": "127.0.1.0/24", "gateway": "127.0.1.1"}
    proxmox = {"endpoint": pve.endpoint, "ca_file": "pve-ca.pem", "hosts": list(pve.hosts), "template": "ubuntu"}
    return Lab(site, proxmox | {"network": network}, pve.access.token)


@pytest.fixture
def plugin():
    if not makers_plugin("proxmoxve"):
        pytest.skip("the maker's proxmoxve plugin is not installed; `pulumi plugin install` gets it (docs/proxmox.md)")


@pytest.fixture
def engine_lab(plugin, lab):
    """Under the real engine and the maker's plugin."""
    lab.site.write("__main__.py", program.MAIN)
    return lab


@pytest.fixture(params=["simulator", "real"])
def any_lab(request, plugin, site):
    """The simulator, and the user's own Proxmox if they name one."""
    if request.param == "simulator":
        yield request.getfixturevalue("engine_lab")
        return
    if not os.environ.get(REAL_HOST):
        pytest.skip(f"on a real Proxmox: {REAL_HOST} names no file of settings (docs/proxmox.md)")
    file = Path(os.environ[REAL_HOST])
    settings = yaml.safe_load(file.read_text())
    if ca_file := settings["proxmox"].get("ca_file"):
        site.write(ca_file, (file.parent / ca_file).read_text())
    site.write("__main__.py", program.MAIN)
    yield (lab := Lab(site, token=REAL_TOKEN or pytest.fail("export PROXMOX_VE_API_TOKEN"), **settings))
    lab.edit({"allow_delete": [f"vm/{name}" for name in lab.vms()]})
    site.run("destroy", "--yes")
