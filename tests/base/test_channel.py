"""Orders reach the program, its report reaches the CLI, and neither outlives the run."""

import shutil
from dataclasses import replace

import pytest

from kubestrata.base.changes import Approval, Change, FieldChange
from kubestrata.base.channel import Channel, Orders, PlannedStep, ProgramReport, cli_orders, tell_cli, to_cli

CHANGES = [Change("lab-apps", f"namespace/team-{n}", "update", diff=(FieldChange("a", 1, None),)) for n in range(5000)]
ORDERS = Orders(["a=1"], "marker-kubeconfig", True, True, Approval.of(CHANGES, [], []))


@pytest.fixture
def channel(tmp_path, monkeypatch):
    channel = Channel(tmp_path, 42, ORDERS)
    for name, value in channel.variables().items():
        assert len(value) < 128 * 1024, "Linux starts no program with a longer variable"
        monkeypatch.setenv(name, value)
    return channel


def test_a_preview_gets_every_order_and_an_update_only_its_own(channel):
    assert cli_orders(is_preview=True) == replace(ORDERS, approval=None)
    assert cli_orders(is_preview=False) == Orders(empty_apps=True, approval=ORDERS.approval)
    assert to_cli().cli_pid == 42
    assert [file for file in channel.folder.iterdir() if "marker" in file.read_text()] == []


def test_a_variable_that_is_left_in_a_shell_orders_nothing(channel):
    shutil.rmtree(channel.folder)
    assert (cli_orders(is_preview=True), cli_orders(is_preview=False)) == (Orders(), Orders())
    tell_cli(ProgramReport(again=True))
    assert not channel.folder.exists()


def test_what_is_told_in_parts_is_read_as_one_report(channel):
    steps = [PlannedStep("scale.yml", ("w1",), "it joins", "scale.yml on w1", update=2)]
    assert channel.report() == ProgramReport()
    tell_cli(ProgramReport(steps, changes=CHANGES[:1], again=True, python_values={"a": "1"}))
    tell_cli(ProgramReport(changes=CHANGES[1:2], python_values={"b": "2"}))
    assert channel.report() == ProgramReport(steps, changes=CHANGES[:2], again=True, python_values={"a": "1", "b": "2"})
    assert channel.report().steps[0].update == 2
