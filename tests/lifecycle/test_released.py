"""A record that a release wrote for examples/clusters/prod.yaml still opens, and asks for no step."""

from pathlib import Path

import pytest

from kubestrata.layout import EXAMPLES
from kubestrata.lifecycle.declared import declared_state
from kubestrata.lifecycle.record import Record
from kubestrata.project import Project
from kubestrata.spec.load import load
from tests.lifecycle.states import steps


@pytest.mark.parametrize("number", [1])
def test_upgrading_kubestrata_plans_nothing(number):
    record = Record.decode(Path(__file__).with_name("released").joinpath(f"format-{number}.json").read_text())
    spec = load(Project(EXAMPLES), "prod")
    playbooks = {"playbooks/prepare.yml": "0"}
    desired = declared_state(
        spec.cluster, spec.nodes, release="2.32.0", playbooks=playbooks, secrets={}, local_machine=None
    )
    assert len(record.target.members) == 9
    assert steps(record.target, desired) == []
