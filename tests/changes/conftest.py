import shutil

import pytest

from tests.apps.bench import Bench


@pytest.fixture(scope="module")
def published(tmp_path_factory, control_plane):
    bench = Bench.create(tmp_path_factory.mktemp("published"), control_plane)
    bench.declare({})
    bench.site.up("--only", "cluster")
    return bench.site.root


@pytest.fixture
def bench(bench, published):
    """These tests are about the apps, so each starts from a copy of a project whose cluster stack is up."""
    shutil.copytree(published, bench.site.root, dirs_exist_ok=True)
    return bench
