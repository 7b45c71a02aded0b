"""What the plan shows of kubespray's variables and of the nodes."""

from kubestrata.lifecycle.state import ClusterState, Member
from kubestrata.updates.values import command_change


def test_old_and_new_values_are_shown_and_secrets_are_not():
    a, b = (Member(name=name, roles=("worker",)) for name in "ab")
    variables = {"mtu": 1500, "token": "x-${secret.key}", "same": 1}
    before = ClusterState(version="1.33.4", members=(a, b), extra_vars=variables, secrets={"key": "0a"})
    edited = b.but(labels={"tier": "web"}, host_vars={"motd": "hello"})
    after = before.but(
        version="1.34.3", members=(a, edited), extra_vars=variables | {"mtu": 9000}, secrets={"key": "0b"}
    )
    (change,) = command_change("lab-cluster", before, after)
    assert {each.field: (each.old, each.new) for each in change.diff} == {
        "kubernetes_version": ("1.33.4", "1.34.3"),
        "nodes.b.labels": (None, {"tier": "web"}),
        "vars.mtu": (1500, 9000),
        "vars.token": ("x-[secret]", "x-[secret]"),
        "vars.motd on b": (None, "hello"),
    }
    assert list(command_change("lab-cluster", before, before)) == []
