"""For any run of edits and failures, the planner refuses or every intermediate state is safe.

`World` follows the steps by kubespray's own rules, and knows nothing of the planner's bookkeeping.
"""

from collections import Counter

from hypothesis import given, settings
from hypothesis import strategies as st

from kubestrata.base.errors import Refused
from kubestrata.lifecycle.planner import plan
from kubestrata.lifecycle.record import Progress
from kubestrata.lifecycle.state import names
from kubestrata.spec.kubespray.releases import minor, numbers
from tests.lifecycle.states import ROLES, STABLE, applied, interrupted, state

VERSIONS = ["1.33.4", "1.33.7", "1.34.3", "1.35.4"]


def has(role, hosts):
    return [name for name in hosts if role in ROLES[name[0]]]


class World:
    def __init__(self, first):
        self.version = first.version
        self.nodes = dict.fromkeys(names(first.members), first.version)
        self.stable = bool(first.stable_address)
        self.first = has("control-plane", self.nodes)[0]

    def run(self, step, version):
        if step.source == "kubespray":
            for role in ("control-plane", "etcd"):
                assert has(role, step.hosts)[0] in self.nodes, "a newcomer in first place starts a second cluster"
        if step.playbook in ("cluster.yml", "scale.yml"):
            assert version == self.version, "a join at a version that the cluster does not run"
            assert step.playbook == "cluster.yml" or has("worker", step.touched) == list(step.touched)
            self.nodes |= dict.fromkeys(step.touched, version)
        elif step.playbook == "upgrade-cluster.yml":
            assert numbers(version) >= numbers(self.version)
            assert minor(version) - minor(self.version) <= 1
            assert set(step.touched) <= self.nodes.keys(), "upgrade-cluster.yml needs existing members"
            self.nodes |= dict.fromkeys(step.touched, version)
            self.version = version
        elif step.playbook == "remove-node.yml":
            (name,) = step.limit
            members = len(has("etcd", self.nodes))
            assert name != self.first or self.stable, "the other nodes know the API by this node's address"
            self.nodes.pop(name, None)
            assert len(has("etcd", self.nodes)) > members // 2, "quorum, even if that member was dead"
        elif step.playbook == "api-address.yml":
            self.stable = True
        assert has("control-plane", self.nodes)
        assert all(0 <= minor(self.version) - minor(kubelet) <= 2 for kubelet in self.nodes.values())


@st.composite
def files(draw, like=None):
    """A valid cluster file: often a small edit of another, as real ones are."""
    old = like.by_name if like else {}

    def some(letter, counts):
        pool = [f"{letter}{n}" for n in range(6)]
        kept = [name for name in old if name[0] == letter]
        if like and draw(st.booleans()):
            return kept
        count = draw(st.sampled_from(counts))
        return list(
            dict.fromkeys([*draw(st.permutations(kept))[draw(st.integers(0, 1)) :], *draw(st.permutations(pool))])
        )[:count]

    chosen = draw(st.permutations([*some("c", [1, 3, 3, 5]), *some("p", [0, 0, 1]), *some("w", [0, 1, 3])]))
    rarely = st.sampled_from([0, 0, 0, 0, 0, 1])
    edit = {name: {"generation": (old[name].generation if name in old else 1) + draw(rarely)} for name in chosen}
    version = draw(st.sampled_from(VERSIONS)) if not like or draw(rarely) else like.version
    own = STABLE if (like and like.own_vars) or (draw(rarely) if like else draw(st.booleans())) else {}
    extra = {"kubelet_max_pods": draw(st.integers(1, 2))} if not like or draw(rarely) else like.extra_vars
    return state(" ".join(chosen), version, edit=edit, own_vars=own, extra_vars=extra)


def test_any_edit_is_refused_or_safe_and_ends_as_declared():
    seen = Counter()

    @settings(max_examples=400)
    @given(st.data())
    def check(data):
        desired = data.draw(files())
        current, world = applied(desired), World(desired)
        for _ in range(3):
            desired = data.draw(st.one_of(files(desired), files(current), st.just(desired)))
            try:
                updates = plan(current, desired)
            except Refused:
                seen["refused"] += 1
                continue
            for update in updates:
                count = len(update.steps)
                failing = data.draw(st.none() | st.integers(1, count)) if count else None
                for step in update.steps[: (failing or count + 1) - 1]:
                    world.run(step, update.target.version)
                    seen[step.playbook] += 1
                if failing:
                    current = interrupted(current, update, Progress(started=failing, done=failing - 1))
                    plan(current, desired)  # the same file can always be carried on with
                    seen["failed"] += 1
                    break
                current = update.target
            else:
                assert world.nodes == dict.fromkeys(names(desired.members), desired.version)
                assert [update.steps for update in plan(current, desired)] == [()]

    check()
    kinds = ("refused", "failed", "cluster.yml", "scale.yml", "upgrade-cluster.yml", "remove-node.yml")
    assert min(seen[kind] for kind in kinds) > 10, seen


@settings(max_examples=200)
@given(st.data())
def test_a_runner_that_knows_nothing_of_the_progress_can_carry_on(data):
    first = data.draw(files())
    current, desired = applied(first), data.draw(files(first))
    try:
        update = plan(current, desired)[0]
    except Refused:
        return
    final = plan(interrupted(current, update, None), desired)[-1].target
    assert (set(names(final.members)), final.version, final.unfinished) == (desired.by_name.keys(), desired.version, ())
