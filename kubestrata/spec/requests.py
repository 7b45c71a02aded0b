"""A VM that a stack's configuration asks for, as a portal does through the Pulumi Kubernetes Operator.

A profile, `requests/<profile>.yaml`, is a cluster file whose nodes are the places on offer. A request takes the place
with its address, and with it that place's VM id: so Proxmox itself keeps two requests from having one address.
"""

import json
from collections.abc import Mapping
from dataclasses import replace
from ipaddress import IPv4Address

from pydantic import Field

from kubestrata.base.errors import Fault, KubestrataError, SpecError
from kubestrata.spec import documents
from kubestrata.spec.base import DnsLabel, Model, nearest
from kubestrata.spec.load import Spec, load_file
from kubestrata.spec.project import Project
from kubestrata.spec.reader import Located
from kubestrata.spec.vms.keys import DiskSize, Memory

NAMESPACE = "request"
SUFFIX = "vm"
_PLACE = "the stack's configuration"
_DEFAULT_PROFILE = "default"


class Request(Model):
    """The keys `request:<name>`. What is left out comes from the profile."""

    address: IPv4Address
    name: DnsLabel | None = None
    cores: int | None = Field(None, ge=1, le=1024)
    memory: Memory | None = None
    disk: DiskSize | None = None
    generation: int = Field(1, ge=1)
    profile: DnsLabel = _DEFAULT_PROFILE
    allow_delete: str = ""
    """`vm/NAME`, as the consent to lose the VM's data disks."""


def load_request(project: Project, stack: str, values: Mapping[str, str]) -> Spec:
    """Loads the requested VM as a `Spec`. The values stay plain text: no YAML is parsed and nothing is substituted."""
    default_name = {"name": stack.removesuffix(f"-{SUFFIX}")}
    tree = Located({key: Located(text, _PLACE, 0) for key, text in (default_name | dict(values)).items()}, _PLACE, 0)
    faults: list[Fault] = []
    request = documents.validate(Request.model_validate, tree, faults)
    if faults or not request:
        raise SpecError(replace(fault, key=(f"{NAMESPACE}:{fault.key[0]}",)) for fault in faults)
    spec = load_profile(project, stack, values)
    place = next((node for node in spec.nodes if node.ip == request.address), None)
    if place is None or place.vm is None:
        offered = sorted(node.ip for node in spec.nodes if node.ip)
        message = f"the profile {request.profile} does not offer {request.address}. "
        message += f"Choose one of its {len(offered)} addresses, from {offered[0]} to {offered[-1]}."
        raise SpecError([Fault((f"{NAMESPACE}:address",), message, _PLACE)])
    size = request.model_dump(include={"cores", "memory", "disk"}, exclude_none=True)
    chosen = {"name": request.name, "generation": request.generation, "vm": place.vm.model_copy(update=size)}
    return replace(spec, nodes=(place.model_copy(update=chosen),))


def load_profile(project: Project, stack: str, values: Mapping[str, str]) -> Spec:
    """Loads the profile as a cluster named after the stack, which keeps each request's files and images apart."""
    name = values.get("profile", _DEFAULT_PROFILE)
    known = [path.stem for path in sorted((project.root / "requests").glob("[!.]*.yaml"))]
    if name not in known:
        hint = nearest(name, known) or f" This project has: {', '.join(known) or 'none; add requests/default.yaml'}."
        raise SpecError([Fault((f"{NAMESPACE}:profile",), f"there is no profile {name!r}.{hint}", _PLACE)])
    file = f"requests/{name}.yaml"
    spec = load_file(project.root, file, [f"name={json.dumps(stack)}"])
    if not spec.nodes or any(node.roles or not node.vm for node in spec.nodes):
        raise KubestrataError(f"{file} must offer VMs without roles, and nothing else. Give it one such node pool.")
    if spec.cluster.proxmox and spec.cluster.proxmox.ca_file:
        # To trust the CA, the provider would need an environment variable named after each stack.
        raise KubestrataError(
            f"{file} cannot use proxmox.ca_file. Remove it, and add that CA to the workspace's image, or name its "
            "file in SSL_CERT_FILE."
        )
    consent = (*spec.cluster.allow_delete, *values.get("allow_delete", "").split())
    return replace(spec, cluster=spec.cluster.model_copy(update={"allow_delete": consent}))
