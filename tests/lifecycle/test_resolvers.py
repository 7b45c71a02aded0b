"""A new cluster's DNS does not forward to itself, and a cluster that is already there stays as it is."""

import pytest

from kubestrata.lifecycle.planner import plan
from kubestrata.lifecycle.resolvers import loop_warnings, without_loop
from kubestrata.lifecycle.state import ClusterState
from tests.lifecycle.states import applied, interrupted, state, steps


def new(**variables):
    return without_loop(ClusterState(), state("c1 w1", group_vars={"all": variables}), adopted=False)


@pytest.mark.parametrize(
    ("given", "mode", "upstream", "warned"),
    [
        ({}, "none", None, False),
        ({"upstream_dns_servers": []}, "none", [], False),
        ({"upstream_dns_servers": ["192.0.2.53"]}, None, ["192.0.2.53"], False),
        ({"nameservers": ["192.0.2.53"]}, None, ["192.0.2.53"], False),
        ({"searchdomains": ["example.net"]}, None, None, True),
        ({"resolvconf_mode": "host_resolvconf"}, "host_resolvconf", None, True),
    ],
)
def test_the_nodes_keep_their_resolvers_unless_the_file_speaks_of_them(given, mode, upstream, warned):
    desired = new(**given)
    values = desired.variables(desired.members[0])
    assert (values.get("resolvconf_mode"), values.get("upstream_dns_servers")) == (mode, upstream)
    assert bool(list(loop_warnings(desired))) == warned


def test_the_settings_outlast_the_install_even_an_interrupted_one():
    halfway = interrupted(ClusterState(), plan(ClusterState(), new())[0], None)
    for current in (applied(new()), halfway):
        assert without_loop(current, state("c1 w1"), adopted=False).own_vars == new().own_vars


def test_an_older_or_adopted_cluster_gets_none_of_them():
    older = applied(state("c1 w1"))
    assert steps(older, without_loop(older, state("c1 w1"), adopted=False)) == []
    assert without_loop(older, state("c1 w1"), adopted=False).own_vars == {}
    assert without_loop(ClusterState(), state("c1 w1"), adopted=True).own_vars == {}
