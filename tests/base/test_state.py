import json

from kubestrata.base.state import SECRET_MARK, Snapshot
from tests.support.state import resource


def test_a_secret_is_in_the_clear_or_none():
    sealed = {SECRET_MARK: "1b47061264138c4ac30d75fd1eb44270"}
    outputs = {"a": [sealed | {"plaintext": json.dumps({"b": 1})}], "c": sealed | {"ciphertext": "v1:abc"}}
    assert resource("x", outputs).outputs == {"a": [{"b": 1}], "c": None}


def test_resources_that_share_a_name_are_all_kept():
    kinds = ("kubernetes:apps/v1:Deployment", "kubernetes:core/v1:Service")
    saved = Snapshot([*(resource("web", {"kind": kind}, kind) for kind in kinds), resource("vm/a", {"vmId": 1})])
    assert [each.type for each in saved.in_kubernetes] == list(kinds)
    assert (saved["web"].type, saved.of_kind("vm"), saved.outputs("gone")) == (kinds[0], {"a": {"vmId": 1}}, {})
