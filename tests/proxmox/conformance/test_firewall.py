"""A VM's firewall rules."""

from tests.proxmox.conformance.client import denied, refused


def test_a_new_rule_goes_first_and_is_off_unless_enabled(scratch, root):
    rules = f"{scratch.vm()}/firewall/rules"
    root.post(rules, type="in", action="DROP")
    root.post(rules, type="in", action="ACCEPT", enable=1, proto="tcp", dport="22", comment="SSH")
    shown = ("pos", "action", "enable", "dport", "comment")
    assert [[rule.get(key) for key in shown] for rule in root.get(rules)] == [
        [0, "ACCEPT", 1, "22", "SSH"],
        [1, "DROP", 0, None, None],
    ]


def test_the_rules_close_up_after_a_removal(scratch, root):
    rules = f"{scratch.vm()}/firewall/rules"
    for action in ("DROP", "ACCEPT"):
        root.post(rules, type="in", action=action)
    root.delete(f"{rules}/0")
    rule = root.get(f"{rules}/0")
    assert (rule["action"], rule["pos"]) == ("DROP", "0")
    with refused(500, "no rule at position 1"):
        root.get(f"{rules}/1")


def test_a_rule_needs_a_direction_and_the_right_to_configure_the_network(scratch, root):
    vm = scratch.vm()
    with refused(400, "type: value 'up' does not have a value in the enumeration"):
        root.post(f"{vm}/firewall/rules", type="up", action="DROP")
    with denied(vm.acl, "VM.Config.Network"):
        scratch.token({vm.acl: "VM.Audit"}).post(f"{vm}/firewall/rules", type="in", action="DROP")
