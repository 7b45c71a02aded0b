import contextlib
import itertools
import os
import ssl
from pathlib import Path

import httpx
import pytest
import yaml

from tests.proxmox.conformance.client import Client
from tests.proxmox.conformance.scratch import Place, Scratch
from tests.proxmox.simulator import Simulator, serve

SETTINGS = os.environ.get("KUBESTRATA_TEST_CONFORMANCE")
PASSWORD = "KUBESTRATA_TEST_ROOT_PASSWORD"


@contextlib.contextmanager
def _simulated(version, folder):
    pve = Simulator(version=version)
    with serve(pve, folder):
        place = Place(
            endpoint=pve.endpoint,
            hosts=["pve1", "pve2"],
            first_id=7000,
            bridge="vmbr0",
            local_storage="local-lvm",
            shared_storage="nas",
            file_storage="local",
            snippet="local:snippets/empty.sh",
            image_url="https://images.example.net/cloud.qcow2",
            image_sha256="ab" * 32,
        )
        pve.urls[place.image_url] = place.image_sha256, 2**26
        pve.add_snippet(place.snippet)
        pve.reports_due = itertools.cycle([True, False, False])
        pve.listener = lambda event, guest: setattr(guest, "has_agent", False)  # the suite's disks are empty
        yield place, pve.ca, pve.access.root_password


@contextlib.contextmanager
def _real(file):
    settings = yaml.safe_load(file.read_text())
    ca = (file.parent / settings.pop("ca_file")).read_text() if "ca_file" in settings else None
    yield Place(**settings), ca, os.environ.get(PASSWORD) or pytest.fail(f"export {PASSWORD}, that of root@pam")


@pytest.fixture(scope="session", params=["real"] if SETTINGS else ["8.4.21", "9.2.11"])
def _proxmox(request, tmp_path_factory):
    target = _real(Path(SETTINGS)) if SETTINGS else _simulated(request.param, tmp_path_factory.mktemp("simulator"))
    with target as (place, ca, password):
        tls, limits = ssl.create_default_context(cadata=ca), httpx.Limits(keepalive_expiry=2)
        tls.verify_flags &= ~ssl.VERIFY_X509_STRICT  # Proxmox's own CA names no key usage
        with httpx.Client(base_url=f"{place.endpoint}/api2/json", verify=tls, limits=limits, timeout=60) as http:
            yield Client(http).logged_in("root@pam", password), place


@pytest.fixture(scope="session")
def root(_proxmox):
    return _proxmox[0]


@pytest.fixture(scope="session")
def place(_proxmox):
    return _proxmox[1]


@pytest.fixture(scope="session")
def release(root):
    """Such as (9, 2)."""
    return tuple(map(int, root.get("/version")["release"].split(".")))


@pytest.fixture
def scratch(root, place):
    with Scratch(root, place) as made:
        yield made
