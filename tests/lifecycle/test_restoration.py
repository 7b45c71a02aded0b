"""What a restore does for each loss, and the update that installs lost machines."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kubestrata.base.errors import Refused, Unreachable
from kubestrata.lifecycle.rebuild import loses_its_address, misfits, rebuild, with_settings
from kubestrata.lifecycle.restoration import Restoration, Sight, judge
from tests.lifecycle.states import STABLE, applied, state, steps

SIGHTS = {
    "well": Sight(is_whole=True, has_traces=True, revision=90, in_quorum=True),
    "alone": Sight(is_whole=True, has_traces=True, revision=90),
    "behind": Sight(is_whole=True, has_traces=True, revision=10),
    "stopped": Sight(is_whole=True, has_traces=True),
    "gutted": Sight(has_traces=True, revision=90, in_quorum=True),
    "blank": Sight(),
    "silent": Sight(silence="timed out"),
    "vanished": Sight(silence="timed out", is_vanished=True),
}
THREE = applied(state("c1 c2 c3 w1"))


def judged(seen, cluster=THREE, without=(), **options):
    sights = dict(zip(cluster.by_name, map(SIGHTS.get, seen.split()), strict=True))
    for name in (name for name, member in cluster.by_name.items() if not member.is_etcd):
        sights[name] = sights[name].but(revision=None, in_quorum=False)
    return judge(cluster, sights, cluster.by_name.keys() - set(without), **{"revision": 50} | options)


def told(due):
    return due.model_dump(exclude_defaults=True, exclude={"seen"})


@pytest.mark.parametrize(
    ("seen", "options", "expected"),
    [
        ("well well well well", {}, {"source": "backup"}),
        ("well well well silent", {}, {"source": "backup", "away": ("w1",)}),
        ("well well well well", {"is_state_lost": True}, {}),
        ("well well well well", {"earlier": Restoration()}, {}),
        ("well well well blank", {}, {"lost": ("w1",)}),
        ("vanished well well well", {}, {"lost": ("c1",)}),
        ("well stopped well well", {}, {"rejoining": ("c2",)}),
        ("well well well well", {"earlier": Restoration(lost=("c2",))}, {"lost": ("c2",)}),
        ("alone blank blank well", {}, {"lost": ("c2", "c3"), "source": "survivor"}),
        ("behind blank blank well", {}, {"lost": ("c2", "c3"), "source": "backup"}),
        ("alone stopped stopped well", {}, {"source": "survivor"}),
        ("alone stopped stopped well", {"revision": None}, {"source": "backup"}),
        ("stopped stopped stopped well", {}, {"source": "backup"}),
        ("alone silent silent well", {"without": ["c2", "c3"]}, {"gone": ("c2", "c3"), "source": "survivor"}),
        ("blank blank blank well", {}, {"lost": ("c1", "c2", "c3"), "source": "backup", "is_afresh": True}),
        ("gutted blank blank well", {}, {"lost": ("c1", "c2", "c3"), "source": "survivor", "is_afresh": True}),
    ],
)
def test_the_least_that_mends_it(seen, options, expected):
    assert told(judged(seen, **options)) == expected


def test_a_control_node_that_is_only_silent_is_never_taken_for_lost():
    with pytest.raises(Unreachable, match="c3 may still hold the cluster's data"):
        judged("well well silent well")


@settings(max_examples=300)
@given(st.lists(st.sampled_from(sorted(SIGHTS.keys() - {"silent"})), min_size=5, max_size=5))
def test_no_loss_rolls_back_what_a_member_still_has_and_a_killed_restore_keeps_to_its_course(seen):
    cluster = applied(state("c1 e2 e3 p1 w1"))
    due = judged(" ".join(seen), cluster)
    is_unharmed = seen[:3] == ["well"] * 3 and all(SIGHTS[each].is_whole for each in seen)
    assert due.source != "backup" or is_unharmed or not {"well", "alone", "gutted"} & set(seen[:3])
    assert due.source or any(each == "well" for each in seen[:3])
    # What was installed meanwhile looks healthy, and holds nothing of the cluster's.
    again = judged(" ".join("well" for _ in seen), cluster, earlier=due)
    assert (again.lost, again.source, again.is_afresh) == (due.lost, due.source, due.is_afresh)


def planned(update):
    return [" ".join([step.playbook, *step.touched]) for step in update.steps]


def test_a_rebuild_beside_survivors_keeps_the_order_and_leaves_the_files_edits_to_up():
    edited = state("c1 c2 c3 w1 w2", "1.34.3", edit={"c1": {"keys": ("key",), "before": {"mine.yml": "1"}}})
    update = rebuild(THREE, edited, Restoration(lost=("c1",), away=("w1",)))
    assert planned(update) == ["mine.yml c1", "cluster-keys c1", "cluster.yml c1 c2 c3", "ssh-keys.yml c1"]
    assert (update.target.version, list(update.target.by_name)) == ("1.33.4", ["c1", "c2", "c3", "w1"])
    assert steps(update.target, edited)[:2] == ["snapshot.yml c1", "upgrade-cluster.yml"]


@pytest.mark.parametrize(
    ("due", "expected"),
    [
        (Restoration(lost=("w1",)), ["playbooks/facts.yml c1 c2 c3 w1", "scale.yml w1"]),
        (Restoration(rejoining=("c2",)), ["cluster.yml c1 c2 c3 w1"]),
        (Restoration(lost=("c1", "c2", "c3"), is_afresh=True), ["cluster-keys c1 c2 c3", "cluster.yml c1 c2 c3"]),
        (Restoration(lost=tuple(THREE.by_name), is_afresh=True), ["cluster-keys c1 c2 c3", "cluster.yml c1 c2 c3 w1"]),
    ],
)
def test_after_a_rebuild_nothing_is_left_to_do(due, expected):
    update = rebuild(THREE, state("c1 c2 c3 w1"), due)
    assert (planned(update), steps(update.target, state("c1 c2 c3 w1"))) == (expected, [])


def test_with_no_survivor_the_file_can_go_back_to_the_version_of_the_backup():
    halfway = THREE.but(version="1.34.3", unfinished=("upgrade",))
    target = rebuild(halfway, state("c1 c2 c3 w1"), Restoration(lost=tuple(THREE.by_name), is_afresh=True)).target
    assert (target.version, target.unfinished) == ("1.33.4", ())


def test_a_rebuild_deletes_no_vm_that_runs():
    current = applied(state("c1 w1 w2", edit={"w2": {"vm_id": 102}}))
    with pytest.raises(Refused, match="Keep w2 in the file"):
        rebuild(current, state("c1 w1"), Restoration(lost=("w1",)))


@pytest.mark.parametrize(
    ("new", "reason"),
    [
        (state("c1", "1.34.3"), None),
        (state("c1", "1.32.8"), "which 1.32.8 cannot take over"),
        (state("c1", "1.35.4"), "which 1.35.4 cannot take over"),
        (
            state("c1", extra_vars={"kube_service_addresses": "10.9.0.0/16"}, edit={"c1": {"generation": 2}}),
            "Set it back to 10.233.0.0/18, as the backup has it.",
        ),
    ],
)
def test_the_data_must_fit_the_machines(new, reason):
    assert [reason in each for each in misfits(applied(state("c1")), new)] == [True] * bool(reason)


def test_the_api_keeps_its_address():
    assert "the address of c1" in next(loses_its_address(THREE, state("c2")))
    assert list(loses_its_address(THREE.but(own_vars=STABLE), state("c2", own_vars=STABLE))) == []


def test_settings_that_a_dated_state_lacks_are_rolled_out_afterwards():
    edited = state("c1 c2 c3 w1", extra_vars={"kubelet_max_pods": 50})
    assert with_settings(THREE, state("c1 c2 c3 w1")) == THREE
    assert steps(with_settings(THREE, edited), edited) == ["snapshot.yml c1", "upgrade-cluster.yml"]
