"""Reading Tofu's state."""

import contextlib
import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kubestrata.base.errors import KubestrataError
from kubestrata.importing import state as reading
from kubestrata.importing.state import parse_state
from tests.importing.states import block, damaged, state

FILE = Path("terraform.tfstate")
RAW = state(
    block("a_b.plain", [("list", 0)], name="é"),
    block("a_b.each", instance={"index_key": 'x"${y}'}) | {"module": 'module.m["k"].module.n[0]'},
    block("a_b.counted", instance={"index_key": 0}),
    block("a_b.half", instance={"status": "tainted"}),
    block("a_b.old", instance={"deposed": "00000001"}),
    block("a_b.read") | {"mode": "data"},
)
ADDRESSES = ["a_b.plain", 'module.m["k"].module.n[0].a_b.each["x\\"$${y}"]', "a_b.counted[0]"]


def shown(address, **more):
    return {"address": address, "mode": "managed", "type": "a_b", "values": {}} | more


PLAIN = shown("a_b.plain", values={"name": "é"}, sensitive_values={"list": [True, False], "other": {}})
OTHERS = [shown("a_b.half", tainted=True), shown("a_b.old", deposed_key="00000001"), shown("data.a_b.x", mode="data")]
MODULES = [{"child_modules": [{"resources": [shown(ADDRESSES[1])]}]}, {"resources": [shown(ADDRESSES[2])]}]
SHOWN = {"format_version": "1.0", "values": {"root_module": {"resources": [PLAIN, *OTHERS], "child_modules": MODULES}}}


@pytest.mark.parametrize("document", [RAW, SHOWN], ids=["tfstate", "show"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le"])
def test_each_form_gives_the_same_instances(document, encoding):
    found = parse_state(json.dumps(document, indent=2, ensure_ascii=False).replace("\n", "\r\n").encode(encoding), FILE)
    assert [each.address for each in found.resources] == ADDRESSES
    assert (found.resources[0].values, found.resources[0].sensitive) == ({"name": "é"}, {("list", 0)})
    assert [what for what, _ in found.left] == ["a_b.half", "a_b.old (deposed)"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"serial": 1, "meta": {}, "encrypted_data": "AA==", "encryption_version": "v0"}', "is encrypted"),
        ('{"format_version": "1.2", "planned_values": {}}', "is a plan"),
        ('{"version": 3, "backend": {"type": "s3"}}', "only names the backend"),
        ('{"version": 3, "modules": []}', "is state of version 3"),
        ("", "is empty"),
        ("[]", "is not Tofu's state"),
        ('{"version": 4,\n"resources": [', "is not JSON.*line 2"),
        ('{"version": 4, "resources": [1]}', "is not laid out"),
        ('{"version": 4, "x": "\\ud800"}', "never writes"),
        ("[" * 300 + "]" * 300, "nested deeper than 200"),
        ("[" * 100_000, "nested deeper than 200"),
    ],
    ids=lambda value: value[:20],
)
def test_what_is_no_state_is_refused_by_name(text, message):
    with pytest.raises(KubestrataError, match=f"terraform.tfstate .*{message}"):
        parse_state(text.encode(), FILE)


def test_the_size_has_a_limit(monkeypatch):
    monkeypatch.setattr(reading, "MAX_BYTES", 2**20)
    with pytest.raises(KubestrataError, match="larger than 1 MiB"):
        parse_state(b" " * (2**20 + 1), FILE)


@settings(max_examples=100)
@given(st.binary(max_size=20) | (damaged(RAW) | damaged(SHOWN)).map(lambda each: json.dumps(each).encode()))
def test_any_input_gives_instances_or_our_error(data):
    with contextlib.suppress(KubestrataError):
        assert all(isinstance(each.values, dict) for each in parse_state(data, FILE).resources)
