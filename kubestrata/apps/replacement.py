"""Replacements that the provider cannot preview.

It dry-runs the new object under the old one's name, and tolerates a refusal only if it says "field is immutable".
"""

from kubestrata.base.data import Object
from kubestrata.kube.fields import compare

UNTRIED = "kubestrata-replacing"
"""An annotation set only in previews. Its value is unknown, which makes the provider skip the dry run."""

_FIELDS = {
    "RoleBinding": ("roleRef.",),
    "ClusterRoleBinding": ("roleRef.",),
    "StorageClass": ("parameters", "provisioner"),
    "Service": ("spec.clusterIP",),
    "StatefulSet": ("spec.podManagementPolicy", "spec.selector", "spec.serviceName", "spec.volumeClaimTemplates"),
}


def cannot_be_tried(body: Object, live: Object | None) -> bool:
    if live is None or not (fields := _FIELDS.get(body["kind"])):
        return False
    changed = (each for each in compare(body, live) if each.change != "added" or each.path[0] == "parameters")
    return any(each.field.startswith(fields) and each.declared != "" for each in changed)
