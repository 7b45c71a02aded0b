"""Finds the Kubernetes object that a Tofu resource describes."""

from dataclasses import dataclass
from typing import Any

from kubestrata.base.data import Object, leaves, without_nulls
from kubestrata.base.errors import SpecError
from kubestrata.importing.apps.attributes import as_object, kind_of
from kubestrata.importing.draft import NotTaken, TofuResource
from kubestrata.importing.texts import marked, needs_a_secret
from kubestrata.spec import reader
from kubestrata.spec.apps import read_object
from kubestrata.spec.declare.kinds import NEED_PODS
from kubestrata.spec.declare.manifests import object_problem
from kubestrata.spec.declare.model import SYSTEM_NAMESPACES, address_of, make, present
from kubestrata.spec.declare.namespaces import TOKEN_TYPE

_PATCHES = ("kubernetes_annotations", "kubernetes_labels", "kubernetes_config_map_v1_data", "kubernetes_secret_v1_data")
_MANIFESTS = ("kubernetes_manifest", "kubectl_manifest")


@dataclass
class Found:
    resource: TofuResource
    body: Object
    patch: bool
    wait: bool
    """False if Tofu did not wait for the object, in which case it may never have been ready."""

    @property
    def address(self) -> str:
        return "patch/" * self.patch + address_of(self.body)


def is_object(resource: TofuResource) -> bool:
    return resource.type in (*_PATCHES, *_MANIFESTS) or kind_of(resource.type) is not None


def find_object(resource: TofuResource) -> Found:
    values = marked(resource.values, resource.sensitive)
    if resource.type in _PATCHES:
        body = _patch(resource.type, values)
    elif resource.type == "kubernetes_manifest":
        if not values.get("manifest"):
            raise NotTaken("has no manifest in the state yet. Run `tofu apply`, and import again.")
        body = without_nulls(values["manifest"])
    elif resource.type == "kubectl_manifest":
        body = _kubectl(resource.values)
    else:
        body = _typed(resource.type, values)
    if problem := object_problem(body, patch=resource.type in _PATCHES):
        raise NotTaken(f"its object {problem}" if problem.startswith("is ") else problem)
    if (body["apiVersion"], body["kind"]) == ("v1", "Secret"):
        body = marked(body, {("data",), ("stringData",)})
    body = {key: body[key] for key in ("apiVersion", "kind", "metadata")} | body
    if any(needs_a_secret(value) for _, value in leaves([body["apiVersion"], body["kind"], body["metadata"]])):
        raise NotTaken("has a sensitive value in its metadata, where no secret can go. Declare it by hand.")
    kind, name = body["kind"], body["metadata"]["name"]
    is_kubernetes_own = name in {"Namespace": SYSTEM_NAMESPACES, "ServiceAccount": ("default",)}.get(kind, ())
    patch = resource.type in _PATCHES or (is_kubernetes_own and body["apiVersion"] == "v1")
    waited = values.get("wait_for_rollout") and kind in ("Deployment", "StatefulSet", "DaemonSet")
    return Found(resource, body, patch, wait=bool(waited) or kind not in NEED_PODS)


def _typed(resource_type: str, values: Object) -> Object:
    api_version, kind = kind_of(resource_type) or ("", "")
    if kind != "Secret":
        body = as_object(api_version, kind, values)
        if "aggregationRule" in body:
            body.pop("rules", None)  # a controller fills in the rules of an aggregated role
        for subject in body.get("subjects", ()):
            if subject["kind"] != "ServiceAccount":
                subject.pop("namespace", None)  # the provider's default, which means nothing for a user or group
        return body
    if values.get("data_wo_revision") or values.get("binary_data_wo_revision"):
        raise NotTaken("has write-only data, which the state does not hold. Declare it under secrets by hand.")
    body = as_object(
        api_version, kind, {name: value for name, value in values.items() if "data" not in name.split("_")}
    )
    if body.get("type") == TOKEN_TYPE:
        return body  # Kubernetes fills in a token's data
    binary = values.get("binary_data") or {}
    texts = {key: text or "" for key, text in (values.get("data") or {}).items() if key not in binary}
    return body | present(data=binary, stringData=texts)


def _patch(resource_type: str, values: Object) -> Object:
    (target,) = values["metadata"]
    name, namespace = target["name"], target.get("namespace")
    if resource_type.endswith("_data"):
        kind, field = ("Secret", "stringData") if "secret" in resource_type else ("ConfigMap", "data")
        return make("v1", kind, name, namespace or "default", **{field: values["data"]})
    marks = {key: values.get(key) for key in ("labels", "annotations")}
    body = make(values["api_version"], values["kind"], name, namespace, **marks)
    if notes := values.get("template_annotations"):
        spec = {"template": {"metadata": {"annotations": notes}}}
        body["spec"] = {"jobTemplate": {"spec": spec}} if values["kind"] == "CronJob" else spec
    return body


def _kubectl(values: Object) -> Any:
    """Parses `yaml_body`. The provider always marks it sensitive but hides just `sensitive_fields`, and so do we."""
    try:
        body = without_nulls(read_object(reader.parse(values["yaml_body"], "yaml_body").plain()))
    except SpecError as error:
        raise NotTaken(f"its yaml_body cannot be read, at line {error.faults[0].line}. Declare it by hand.") from None
    if namespace := values.get("override_namespace") or values.get("namespace"):
        body["metadata"]["namespace"] = namespace
    hidden = values.get("sensitive_fields") or ()
    dotted = {path: ".".join(map(str, path)) + "." for path, _ in leaves(body)}
    return marked(body, {path for path, text in dotted.items() if any(text.startswith(f"{each}.") for each in hidden)})
