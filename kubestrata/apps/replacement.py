"""The edits for which the provider deletes an object and makes it again, whatever the API server would allow."""

from collections.abc import Iterator

from kubestrata.base.data import Object
from kubestrata.kube.fields import FieldDifference, compare
from kubestrata.kube.writers import OBJECTS
from kubestrata.spec.declare.kinds import is_built_in

UNTRIED = "kubestrata-replacing"
"""An annotation set only in previews. Its value is unknown, which makes the provider skip its dry run.

It would try the new object under the old one's name, and tolerates a refusal only if that says "field is immutable".
"""

# For each kind, the fields that force a replacement. A leading `!` marks the exceptions.
_FORCING = {
    "ClusterRoleBinding": "roleRef",
    "DaemonSet": "spec.selector",
    "Deployment": "spec.selector",
    "Job": "spec.completions spec.parallelism spec.selector spec.template",
    "PersistentVolume": "spec !spec.accessModes !spec.capacity !spec.claimRef !spec.mountOptions !spec.nodeAffinity "
    "!spec.persistentVolumeReclaimPolicy !spec.storageClassName !spec.volumeAttributesClassName !spec.volumeMode",
    "PersistentVolumeClaim": "spec.accessModes spec.selector spec.storageClassName spec.volumeName",
    "Pod": "spec !spec.activeDeadlineSeconds !spec.schedulingGates !spec.tolerations !spec.topologySpreadConstraints",
    "ResourceQuota": "spec.scopes",
    "RoleBinding": "roleRef",
    "Secret": "type",
    "Service": "spec.clusterIP",
    "StatefulSet": "spec.podManagementPolicy spec.revisionHistoryLimit spec.selector spec.serviceName "
    "spec.volumeClaimTemplates",
    "StorageClass": "parameters provisioner",
}


def is_replaced(body: Object, live: Object) -> bool:
    kind, is_frozen = body["kind"], body.get("immutable") and body["kind"] in ("ConfigMap", "Secret")
    rules = (_FORCING.get(kind, "").split() + ["data", "binaryData"] * bool(is_frozen)) if is_built_in(body) else []

    def is_forcing(each: FieldDifference) -> bool:
        places = {".".join(map(str, each.path[:depth])) for depth in (1, 2)}
        return not places.isdisjoint(rules) and places.isdisjoint(rule[1:] for rule in rules if rule[0] == "!")

    return bool(rules) and any(map(is_forcing, edited(body, live)))


def edited(body: Object, live: Object) -> Iterator[FieldDifference]:
    """The fields that the file changes, and those that it no longer declares."""
    for each in compare(body, live):
        if each.change != "added":
            yield from [each] if each.declared != "" else ()
        # Whoever wrote an atomic list owns the server's defaults in it too.
        elif "volumeClaimTemplates" not in each.path and any(by.manager.startswith(OBJECTS) for by in each.writers):
            yield each
