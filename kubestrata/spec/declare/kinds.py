"""What is known of Kubernetes' own kinds without asking a cluster."""

from kubestrata.base.data import Object
from kubestrata.spec.declare.model import CRD, group_of

_GROUPS = frozenset(
    {"", "apps", "autoscaling", "batch", "policy"}
    | {
        f"{name}.k8s.io"
        for name in (
            "admissionregistration", "apiextensions", "apiregistration", "certificates", "coordination", "discovery",
            "events", "flowcontrol.apiserver", "networking", "node", "rbac.authorization", "resource", "scheduling",
            "storage",
        )
    }
)  # fmt: skip
CLUSTER_SCOPED = frozenset({
    "APIService", "CSIDriver", "CSINode", "CertificateSigningRequest", "ClusterRole", "ClusterRoleBinding",
    "ClusterTrustBundle", CRD, "DeviceClass", "FlowSchema", "IPAddress", "IngressClass", "MutatingAdmissionPolicy",
    "MutatingAdmissionPolicyBinding", "MutatingWebhookConfiguration", "Namespace", "Node", "PersistentVolume",
    "PriorityClass", "PriorityLevelConfiguration", "ResourceSlice", "RuntimeClass", "ServiceCIDR", "StorageClass",
    "ValidatingAdmissionPolicy", "ValidatingAdmissionPolicyBinding", "ValidatingWebhookConfiguration",
    "VolumeAttachment", "VolumeAttributesClass",
})  # fmt: skip
# These never become ready without a kubelet.
NEED_PODS = frozenset({
    "DaemonSet", "Deployment", "Ingress", "Job", "PersistentVolume", "PersistentVolumeClaim", "Pod", "ReplicaSet",
    "ReplicationController", "Service", "StatefulSet",
})  # fmt: skip
# A namespace's pods may rely on objects of these kinds, so they are applied before the namespace's releases.
GROUNDWORK = frozenset({
    "ConfigMap", "LimitRange", "NetworkPolicy", "ResourceQuota", "Role", "RoleBinding", "Secret", "ServiceAccount",
})  # fmt: skip
_STORAGE = frozenset({
    ("", "PersistentVolume"), ("", "PersistentVolumeClaim"),
    ("snapshot.storage.k8s.io", "VolumeSnapshot"), ("snapshot.storage.k8s.io", "VolumeSnapshotContent"),
})  # fmt: skip


def is_built_in(body: Object) -> bool:
    return group_of(body) in _GROUPS


def holds_data(body: Object) -> bool:
    return (group_of(body), body["kind"]) in _STORAGE
