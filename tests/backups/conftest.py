import pytest

from tests.support.s3 import serve_s3


@pytest.fixture(scope="session")
def s3(tmp_path_factory):
    with serve_s3(tmp_path_factory.mktemp("s3")) as server:
        yield server
