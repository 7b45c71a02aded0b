from kubestrata.helm.edits import edited
from kubestrata.helm.manifests import objects_in

WORKLOAD = "---\napiVersion: apps/v1\nkind: Deployment\nmetadata: {{name: {}}}\nspec:\n  replicas: {} # é\n  x: 0123\n"


def test_an_edit_changes_only_its_field():
    manifest, fields = (
        WORKLOAD.format("a", 1) + WORKLOAD.format("b", 1),
        {"deployment/n/b": [(["spec", "replicas"], 12)]},
    )
    assert edited(manifest, "n", fields) == WORKLOAD.format("a", 1) + WORKLOAD.format("b", 12)


def test_an_object_is_taken_out_of_a_manifest_and_of_a_list():
    items = ", ".join(f"{{apiVersion: v1, kind: Secret, metadata: {{name: {name}}}}}" for name in "ab")
    manifest = (
        WORKLOAD.format("a", 1) + WORKLOAD.format("b", 1) + f"---\n{{apiVersion: v1, kind: List, items: [{items}]}}"
    )
    left = objects_in(edited(manifest, "n", {}, {"deployment/n/a", "secret/n/b"}), "n", None)
    assert [each["metadata"]["name"] for each in left] == ["b", "a", "let-go-by-kubestrata"]
