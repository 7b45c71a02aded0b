"""The plan of an adopted cluster's changed variables, under the real engine and over real SSH."""

import pytest

from tests.kubespray.checkouts import write_small_checkout
from tests.runner.foreign import foreign_cluster


@pytest.mark.engine
def test_the_plan_shows_what_else_changes_and_refuses_what_would_not(tmp_path):
    with foreign_cluster(tmp_path) as rec:
        variables = rec.file["kubespray"]["extra_vars"]
        variables["metallb_enabled"] = True
        assert rec.up() == []
        write_small_checkout(tmp_path / "kubespray")
        for name, more in (("m1", ""), ("w1", "cpuManagerPolicy: static\n")):
            text = f"maxPods: 110\naddress: 192.0.2.1\nkubeReserved:\n  memory: 256Mi\n{more}"
            (rec.hosts.by_name[name].home / "kubernetes/kubelet-config.yaml").write_text(text)
        variables |= {"kubelet_max_pods": 50, "metallb_enabled": False}
        assert rec.up(code=1) == []
        assert "kubespray would not apply the change of metallb_enabled" in rec.said
        rec.file["kubespray"]["applied_by_hand"] = ["metallb_enabled"]
        rec.save()
        notes = rec.site.plan("--only", "cluster")["notes"]
    file = rec.hosts.by_name["w1"].home / "kubernetes/kubelet-config.yaml"
    unread = f"  on w1: {file.with_name('node.yml')} is written anew, and could not be read now"
    assert unread in notes
    changed = [note for note in notes if note.startswith("  ") and not note.endswith("could not be read now")]
    assert changed == [f"  on w1: {file} loses `cpuManagerPolicy: static`"]
    assert any(note.startswith("metallb_enabled is left to you") for note in notes)
