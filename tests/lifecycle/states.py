"""Short ways to write the states that the planner takes."""

from kubestrata.lifecycle.planner import plan
from kubestrata.lifecycle.record import ClusterRecord, settle
from kubestrata.lifecycle.sequence import Conditions
from kubestrata.lifecycle.state import ClusterState, Member

ROLES = {"c": ("control-plane", "etcd"), "w": ("worker",), "e": ("etcd",), "p": ("control-plane",), "m": ()}
STABLE = {"loadbalancer_apiserver": {"address": "192.0.2.10", "port": 6443}}


def member(name, **fields):
    """The first letter gives the roles, and the name the address."""
    ip = f"192.0.{list(ROLES).index(name[0])}.{int(name[1:]) + 20}"
    return Member(**{"name": name, "roles": ROLES[name[0]], "ip": ip} | fields)


def state(names, version="1.33.4", release="2.31.0", *, edit=None, **fields):
    members = tuple(member(name, **(edit or {}).get(name, {})) for name in names.split())
    return ClusterState(version=version, release=release, members=members, **fields)


def applied(desired):
    return plan(ClusterState(), desired)[-1].target


def steps(current, desired, conditions=None):
    updates = plan(current, desired, conditions)
    return [" ".join([step.playbook, *step.limit]) for update in updates for step in update.steps]


def interrupted(current, update, progress):
    record = ClusterRecord(
        cluster="x", generation=2, fingerprint="", baseline=current, target=update.target, steps=update.steps
    )
    return settle(ClusterRecord.decode(record.encode()), progress)


RESUMED = Conditions(resumed=True)
