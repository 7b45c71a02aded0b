import pytest

from tests.apps.bench import Bench


@pytest.fixture
def bench(tmp_path, control_plane):
    """Tests of one module share the API server, so each uses names of its own."""
    return Bench.create(tmp_path, control_plane)
