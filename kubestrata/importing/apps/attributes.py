"""Rebuilds an object from the attributes of a resource of Tofu's kubernetes provider.

That provider spells the API's fields in snake case, names lists in the singular, wraps every block in a list, and
stores a zero for whatever is not set. The types of Pulumi's SDK tell what the API has in each place.
"""

import re
import zlib
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any, get_args, get_origin

from kubestrata.base.data import Object
from kubestrata.importing.draft import NotTaken
from kubestrata.importing.texts import Sensitive
from kubestrata.spec.declare.model import RBAC

_VERSIONS = {
    "v1": "Namespace ServiceAccount Secret ConfigMap Service ResourceQuota LimitRange PersistentVolumeClaim",
    "apps/v1": "Deployment StatefulSet DaemonSet",
    "batch/v1": "CronJob",
    "networking.k8s.io/v1": "Ingress IngressClass NetworkPolicy",
    "policy/v1": "PodDisruptionBudget",
    f"{RBAC}/v1": "Role RoleBinding ClusterRole ClusterRoleBinding",
    "scheduling.k8s.io/v1": "PriorityClass",
    "storage.k8s.io/v1": "StorageClass",
}
_KINDS = {kind.lower(): (version, kind) for version, kinds in _VERSIONS.items() for kind in kinds.split()}
# Without _v1, these are for beta APIs that no supported cluster serves.
_BETA = ("kubernetes_ingress", "kubernetes_cron_job", "kubernetes_pod_disruption_budget")

_RENAMED = {
    "ceph_monitors": "monitors",
    "data_disk_uri": "diskURI",
    "endpoints_name": "endpoints",
    "rados_user": "user",
    "rbd_image": "image",
    "rbd_pool": "pool",
    "storage_provisioner": "provisioner",
    "strategy": "updateStrategy",
}
_TOFUS_OWN = re.compile(r"id|timeouts|status|default_secret_name|wait_\w+")
_METADATA = ("name", "namespace", "labels", "annotations")
# The API server's defaults, keyed by `field` or `Type.field`. Any other value of these fields is kept, even a zero.
_DEFAULTS: dict[str, Any] = {
    "allocateLoadBalancerNodePorts": True,
    "allowPrivilegeEscalation": True,
    "backoffLimit": 6,
    "concurrencyPolicy": "Allow",
    "ContainerPort.protocol": "TCP",
    "dnsPolicy": "ClusterFirst",
    "enableServiceLinks": True,
    "failedJobsHistoryLimit": 1,
    "failureThreshold": 3,
    "internalTrafficPolicy": "Cluster",
    "ipFamilyPolicy": "SingleStack",
    "mountPropagation": "None",
    "periodSeconds": 10,
    "PodSpec.restartPolicy": "Always",
    "preemptionPolicy": "PreemptLowerPriority",
    "progressDeadlineSeconds": 600,
    "revisionHistoryLimit": 10,
    "schedulerName": "default-scheduler",
    "scheme": "HTTP",
    "Secret.type": "Opaque",
    "ServiceAccount.automountServiceAccountToken": True,
    "ServicePort.protocol": "TCP",
    "sessionAffinity": "None",
    "strategy": {"type": "RollingUpdate", "rollingUpdate": {"maxSurge": "25%", "maxUnavailable": "25%"}},
    "successfulJobsHistoryLimit": 3,
    "successThreshold": 1,
    "terminationGracePeriodSeconds": 30,
    "terminationMessagePath": "/dev/termination-log",
    "terminationMessagePolicy": "File",
    "timeoutSeconds": 1,
}
# Fields whose zero is kept: it has a meaning, or it is in a value applied as a whole, so dropping it restarts the pods.
_ZERO_COUNTS = (
    "PodSpec.automountServiceAccountToken",
    "PriorityClass.value",
    "ConfigMapKeySelector.optional",
    "SecretKeySelector.optional",
    "ConfigMapEnvSource.optional",
    "SecretEnvSource.optional",
    "ConfigMapProjection.optional",
    "SecretProjection.optional",
)
# The cluster assigns these fields itself, so they are not imported.
_ASSIGNED = ("ServiceSpec.clusterIPs", "ServiceSpec.ipFamilies", "ServiceSpec.healthCheckNodePort")
# Fields that the provider treats as sets: the state holds them sorted, but it sends them in the order of their hashes.
# Each field maps to the format of the text that is hashed for an item.
_SETS = dict.fromkeys(
    (
        "CephFSVolumeSource.monitors", "FCVolumeSource.targetWWNs", "LabelSelectorRequirement.values",
        "NodeSelectorRequirement.values", "PersistentVolumeClaimSpec.accessModes", "PodAffinityTerm.namespaces",
        "RBDVolumeSource.monitors", "ResourceQuotaSpec.scopes", "Role.apiGroups", "Role.resourceNames",
        "Role.resources", "Role.verbs", "StorageClass.mountOptions",
    ),
    "{}",
) | dict.fromkeys(
    (
        "PodSecurityContext.supplementalGroups", "ScopedResourceSelectorRequirement.values", "ServiceSpec.externalIPs",
        "ServiceSpec.loadBalancerSourceRanges", "TopologySelectorLabelRequirement.values",
        "TopologySpreadConstraint.matchLabelKeys",
    ),
    "{};",
) | {"ServiceAccount.imagePullSecrets": "name:{[name]};"}  # fmt: skip


def kind_of(resource_type: str) -> tuple[str, str] | None:
    """Returns the apiVersion and kind for a Tofu resource type, or None if the type is not supported."""
    name = resource_type.removeprefix("kubernetes_").removeprefix("default_").removesuffix("_v1").replace("_", "")
    return _KINDS.get(name) if resource_type.startswith("kubernetes_") and resource_type not in _BETA else None


def as_object(api_version: str, kind: str, values: Object) -> Object:
    own = {name: value for name, value in values.items() if not _TOFUS_OWN.fullmatch(name)}
    body = _block(own, _type_of(api_version, kind))
    if kind == "Role":  # a Role's rules hold sets, while a ClusterRole's hold lists
        body["rules"] = [{key: _as_sent(f"Role.{key}", each) for key, each in rule.items()} for rule in body["rules"]]
    return {"apiVersion": api_version, "kind": kind, "metadata": body.pop("metadata")} | body


def _as_sent(place: str, value: Any) -> Any:
    """Orders a set as the provider sent it, because reordering a list in a pod template would restart the pods."""
    if text := _SETS.get(place):
        return sorted(value, key=lambda item: str(zlib.crc32(text.format(item).encode())))
    return value


def _type_of(api_version: str, kind: str) -> type:
    import pulumi_kubernetes

    group = api_version.rpartition("/")[0].partition(".")[0] or "core"
    module = getattr(pulumi_kubernetes, group).v1
    found: type = getattr(module, f"{kind}Args", None) or getattr(module, f"{kind}InitArgs")
    return found


@cache
def _fields(holder: type) -> dict[str, tuple[str, Any]]:
    """Returns the name and type hint of each field of an SDK type, keyed by the name in lower case."""
    from kubestrata.base.sdk import input_type_types

    return {name.lower(): (name, hint) for name, hint in input_type_types(holder).items()}


def field_of(holder: type, attribute: str) -> tuple[str, Any] | None:
    plain, fields = attribute.replace("_", ""), _fields(holder)
    names = (plain, f"{plain}s", _RENAMED.get(attribute, "").lower())
    return next((fields[name] for name in names if name in fields), None)


def block_type(hint: Any) -> type | None:
    if isinstance(hint, type) and hint.__name__.endswith("Args"):
        return hint
    return next(filter(None, map(block_type, get_args(hint))), None)


def _block(values: Object, holder: type) -> Object:
    title = holder.__name__.removesuffix("Args").removesuffix("Init")
    body = {}
    for attribute in _METADATA if title == "ObjectMeta" else sorted(values, key=_turn):
        value = values.get(attribute)
        if value in (None, [], {}) or (value == "" and (title, attribute) != ("PodDNSConfigOption", "value")):
            continue
        if not (found := field_of(holder, attribute)):
            if value:
                raise NotTaken(f"sets {attribute}, which cannot be translated. Declare it under manifests by hand.")
            continue
        name, hint = found
        place, converted = f"{title}.{name}", _value(value, hint, name)
        default = _DEFAULTS.get(place, _DEFAULTS.get(name))
        is_unset = value == 0 and default is None and place not in _ZERO_COUNTS
        is_assigned = place in _ASSIGNED or (name == "volumeName" and value.startswith("pvc-"))
        is_bare = converted == {} and name in ("metadata", "resources")
        if not (is_unset or is_assigned or is_bare or converted == default):
            body[name] = _as_sent(place, converted)
    return body


def _turn(attribute: str) -> tuple[bool, bool, str]:
    """Returns a sort key that puts attributes in the order in which people usually write them."""
    return attribute not in ("name", "metadata"), attribute not in ("image", "type", "key"), attribute


def _value(value: Any, hint: Any, name: str) -> Any:
    if get_origin(hint) is Mapping:
        return {key: "" if item is None else item for key, item in value.items()}
    is_list = get_origin(hint) is Sequence
    if holder := block_type(hint):
        blocks = [_block(item or {}, holder) for item in value]
        # The provider may take several blocks for one API field, as for a projected volume. It joins their lists.
        return blocks if is_list else _joined(blocks)
    if is_list:
        return [_scalar("" if item is None else item, get_args(hint)[0], name) for item in value]
    return _scalar(value, hint, name)


def _joined(blocks: list[Object]) -> Object:
    first, *others = blocks
    return {
        key: value + [item for other in others for item in other.get(key, ())] if isinstance(value, list) else value
        for key, value in first.items()
    }


def _scalar(value: Any, hint: Any, name: str) -> Any:
    """Converts text to an int where the API takes one. Tofu stores optional numbers as text, file modes in octal."""
    is_number = int in (hint, *get_args(hint)) and isinstance(value, str) and re.fullmatch(r"-?\d+", value)
    if is_number and isinstance(value, Sensitive):
        raise NotTaken(f"its {name} is a sensitive number, and a secret holds only text. Declare it by hand.")
    return int(value, 8 if name in ("mode", "defaultMode") else 10) if is_number else value
