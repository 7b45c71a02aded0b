"""Templates come out as Ansible has them, or not at all."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from kubestrata.base.errors import Refused
from kubestrata.lifecycle.planner import plan
from kubestrata.spec.kubespray.templates import Unresolved, VariableScope
from tests.lifecycle.states import applied, member, state, steps

GIVEN = {"a": "192.0.2", "port": 6443, "on": "yes", "list": [[1, 2], 3], "map": {"x": "{{ a }}.10"}, "v": "1.9.2"}
TEMPLATES = [
    "{{ map.x }}",
    "{{ map['x'] }}:{{ port + 1 }}",
    "{{ port }}",
    "{{ map | combine({'y': port}) }}",
    "{{ map | dict2items }}",
    "{{ list | flatten }}",
    "{{ on | bool | ternary('a', 'b') }}",
    "{{ v is version('1.10', '<') }}",
    "{{ a | split('.') | first }}",
    "{{ a | regex_replace('[.]2$', '.3') }}",
    "{% if port > 1 %}{{ a }}{% endif %}.1",
    "{{ unset | default(port) }}",
    "{{ unset.deep is defined }}",
]


def test_ansible_gives_the_same_values(tmp_path):
    task = {"copy": {"dest": str(tmp_path / "out"), "content": "{{ templates | to_json }}"}}
    play = {"hosts": "localhost", "gather_facts": False, "vars": GIVEN | {"templates": TEMPLATES}, "tasks": [task]}
    (tmp_path / "play.yml").write_text(json.dumps([play]))
    argv = [Path(sys.executable).with_name("ansible-playbook"), tmp_path / "play.yml"]
    subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True, check=True)
    assert VariableScope(GIVEN, lambda _: True).render(TEMPLATES) == json.loads((tmp_path / "out").read_text())


@pytest.mark.parametrize(
    "template",
    [
        "{{ fact | default(1) }}",
        "{{ fact is defined }}",
        "x{{ [fact] }}",
        "{{ lookup('pipe', 'true') }}",
        "{{ a | ansible.utils.ipaddr }}",
        "{{ a.__class__.__mro__ }}",
        "{{ loop }}",
        r"{{ a | regex_replace('(.)$', '\1') }}",
        "{{ 9 ** 999999999 }}",
        "{{ secret[:4] }}",
        "{{ a * 999999999 }}",
        "{{ b39 }}",
        "{{ unclosed",
    ],
)
def test_what_only_a_run_can_tell_is_not_guessed(template):
    doubling = {f"b{n}": [f"{{{{ b{n - 1} }}}}"] * 2 for n in range(1, 40)}
    with pytest.raises(Unresolved):
        VariableScope(GIVEN | {"loop": "{{ loop }}", "b0": "x", "secret": "${secret.a}"} | doubling).render(template)


@pytest.mark.parametrize(
    ("condition", "truth"),
    [("fact and port < 1", False), ("fact or port", True), ("not fact", None), ("port and fact", None)],
)
def test_a_condition_is_decided_by_the_parts_that_are_known(condition, truth):
    assert VariableScope(GIVEN).holds(condition) is truth


def recipe(address="{{ kube_vip_address }}", vip="192.0.2.10"):
    balancer = {"address": address, "port": "{{ kube_apiserver_port }}"}
    return state("c1", group_vars={"all": {"kube_vip_address": vip, "loadbalancer_apiserver": balancer}})


def test_the_kube_vip_recipe_gives_its_address():
    assert recipe().stable_address == ("192.0.2.10", 6443)
    assert member("c1", ip="192.0.2.1", host_vars={"access_ip": "{{ ip }}"}).peer_address == "192.0.2.1"


def test_a_variable_changes_with_its_value_and_not_with_its_spelling():
    assert steps(applied(recipe()), recipe("192.0.2.10")) == []
    with pytest.raises(Refused, match="loadbalancer_apiserver is fixed"):
        plan(applied(recipe()), recipe(vip="192.0.2.11"))
    before, after = (state("c1", extra_vars={"kube_pods_subnet": "{{ n | ipsubnet(18, 1) }}", "n": n}) for n in "ab")
    with pytest.raises(Refused, match="kube_pods_subnet is fixed"):
        plan(applied(before), after)


def test_endpoints_that_were_saved_unresolved_start_no_run():
    desired = state("c1", edit={"c1": {"host_vars": {"access_ip": "{{ ip }}"}}})
    assert steps(applied(desired).but(etcd_endpoints=("{{ ip }}",)), desired) == []
