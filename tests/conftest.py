import os
from collections import Counter

import pytest
from hypothesis import HealthCheck, settings

from kubestrata.sandbox.plane import ControlPlane
from tests.apps.bench import Bench
from tests.support.project import Site

pytest_plugins = ["tests.proxmox.fixtures"]

os.environ.setdefault("GOGC", "400")  # the tests start thousands of Go programs, and each starts a quarter sooner

settings.register_profile("seeded", derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    """The files that run the engine most go first, so that the workers end together on the quick ones."""
    slow = Counter(item.path for item in items if item.get_closest_marker("engine"))
    items.sort(key=lambda item: -slow[item.path])


@pytest.fixture(autouse=True, scope="session")
def _no_state_in_the_users_home(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
        yield


@pytest.fixture
def site(tmp_path):
    """An empty project."""
    return Site.create(tmp_path / "site")


@pytest.fixture(scope="module")
def control_plane(tmp_path_factory):
    """A real API server on loopback, with etcd and the controller manager."""
    plane = ControlPlane(tmp_path_factory.mktemp("plane"))
    try:
        plane.start_all("1.33.4")
        yield plane
    finally:
        plane.remove()


@pytest.fixture
def bench(tmp_path, control_plane):
    """Tests of one module share the API server, so each uses names of its own."""
    return Bench.create(tmp_path, control_plane)
