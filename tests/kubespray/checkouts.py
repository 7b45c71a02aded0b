"""Checkouts whose roles are only read: a small one of our own, and the real one in KUBESPRAY_DIR."""

import os
from pathlib import Path

import pytest
import yaml


def write_small_checkout(folder):
    for name, content in yaml.safe_load(Path(__file__).with_name("small_checkout.yml").read_text()).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(content if isinstance(content, str) else yaml.safe_dump(content, sort_keys=False))
    return folder


@pytest.fixture(scope="session")
def small(tmp_path_factory):
    return write_small_checkout(tmp_path_factory.mktemp("checkout"))


@pytest.fixture(params=["small", "real"])
def root(request, small):
    if request.param == "real" and not os.environ.get("KUBESPRAY_DIR"):
        pytest.skip("needs a checkout of kubespray in KUBESPRAY_DIR")
    return small if request.param == "small" else Path(os.environ["KUBESPRAY_DIR"])
