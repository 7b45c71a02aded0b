"""How Proxmox is reached: its address, whom to trust, and the token."""

import os
import re
import ssl
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from kubestrata.base.errors import KubestrataError
from kubestrata.base.secrets import PROXMOX_TOKEN, Secrets
from kubestrata.spec.load import Spec
from kubestrata.spec.project import Project
from kubestrata.spec.text import utf8_copy
from kubestrata.spec.vms.keys import Proxmox

TOKEN_VARIABLE = "PROXMOX_VE_API_TOKEN"


@dataclass(frozen=True)
class ProxmoxConnection:
    endpoint: str
    ca_file: str | None = None
    """The path of the CA certificate, relative to the project's root."""
    insecure: bool = False

    @classmethod
    def of(cls, proxmox: Proxmox) -> Self:
        return cls(proxmox.endpoint, proxmox.ca_file, proxmox.insecure)

    def tls(self, root: Path) -> ssl.SSLContext:
        context = ssl.create_default_context(cafile=_authority(root, self.ca_file) if self.ca_file else None)
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT  # Proxmox's own CA has no key usage extension
        if self.insecure:
            context.check_hostname = False
            context.verify_mode = ssl.CERT_NONE
        return context


def _authority(root: Path, file: str) -> Path:
    return utf8_copy(root / file, Project(root).make_private(".authorities"))


def exported_token(secrets: Secrets) -> str | None:
    """It outranks a project's stored one, but not a component's own: a program may have several Proxmoxes."""
    return os.environ.get(TOKEN_VARIABLE) if secrets.has_cli or PROXMOX_TOKEN not in secrets.stored else None


def token(secrets: Secrets) -> str:
    value = exported_token(secrets) or secrets.get(PROXMOX_TOKEN)
    if not value:
        raise KubestrataError(
            f"there is no Proxmox API token. Export {TOKEN_VARIABLE}, or run `{secrets.how_to_set(PROXMOX_TOKEN)}`."
        )
    if not re.fullmatch(r"[!-~]+@[-\w.]+![-\w.]+=[-\w]+", value, re.ASCII):
        raise KubestrataError("the Proxmox API token is malformed. Give it as USER@REALM!NAME=SECRET.")
    return value


def ca_variable(cluster: str) -> str:
    return f"KUBESTRATA_PROXMOX_CA_{cluster.upper().replace('-', '_')}"


def trust_variables(spec: Spec) -> dict[str, str]:
    """Returns the variable with the CA's path. The provider has no CA argument, and gets this as SSL_CERT_FILE."""
    file = spec.cluster.proxmox.ca_file if spec.cluster.proxmox else None
    return {ca_variable(spec.original_name): str(_authority(spec.root, file))} if file else {}
