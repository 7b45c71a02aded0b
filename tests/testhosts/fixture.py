"""The `testbed` pytest fixture."""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path

import pytest

from tests.testhosts.bed import Testbed


def require_kubespray() -> None:
    checkout = os.environ.get("KUBESPRAY_DIR", "")
    if not checkout or not Path(checkout, "cluster.yml").is_file():
        pytest.skip("real kubespray on test hosts: KUBESPRAY_DIR does not name a kubespray checkout")
    if os.geteuid() != 0:
        pytest.fail("KUBESPRAY_DIR is set, but the test hosts need root")


@pytest.fixture
def testbed(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Testbed]:
    require_kubespray()
    with Testbed(tmp_path_factory.mktemp("testbed")) as bed:
        yield bed
