import os
from pathlib import Path

import pytest

from tests.kubespray.checkouts import root, small  # noqa: F401
from tests.kubespray.lab import Lab
from tests.testhosts.bed import Testbed
from tests.testhosts.fixture import require_kubespray, testbed  # noqa: F401


@pytest.fixture(scope="module")
def bed(tmp_path_factory):
    """One folder keeps one module's hosts."""
    require_kubespray()
    if kept := os.environ.get("KUBESPRAY_BED"):
        yield Testbed.attach(Path(kept)) if Path(kept, "bed.json").exists() else Testbed(Path(kept)).start()
    else:
        with Testbed(tmp_path_factory.mktemp("bed")) as fresh:
            yield fresh


@pytest.fixture
def lab(bed):
    return Lab.on(bed, bed.workdir / "site")
