from tests.testhosts.fixture import testbed  # noqa: F401
