"""Where `${secret.KEY}` comes from: the stack's configuration, the environment, or the file's `secrets:`."""

import hashlib
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from kubestrata.base.errors import KubestrataError

CONFIG_NAMESPACE = "secret"
SSH_KEY = "ssh_key"
PROXMOX_TOKEN = "proxmox_api_token"
# The cluster stack asks for these by itself; no file has to mention them.
IMPLICIT = (SSH_KEY, PROXMOX_TOKEN)


def in_namespace(config: Mapping[str, Any], namespace: str = CONFIG_NAMESPACE) -> dict[str, str]:
    """The values of a stack's configuration keys `namespace:NAME`, by NAME."""
    return {key.partition(":")[2]: str(value) for key, value in config.items() if key.startswith(f"{namespace}:")}


def variable(key: str) -> str:
    return f"KUBESTRATA_SECRET_{key.upper().replace('-', '_')}"


@dataclass(frozen=True)
class Secrets:
    cluster: str
    stored: Mapping[str, str] = field(default_factory=dict, repr=False)
    """The stack's own secrets, and then those that the file says where to get."""
    has_cli: bool = True
    """False for a component in someone's own program."""
    original_name: str = ""
    """If the cluster was renamed, its digests go by this."""

    def how_to_set(self, key: str) -> str:
        if self.has_cli:
            return f"kubestrata secret set {self.cluster} {key}"
        return f"pulumi config set --secret {CONFIG_NAMESPACE}:{key}"

    def get(self, key: str) -> str | None:
        return self.stored.get(key) or os.environ.get(variable(key)) or None

    def require(self, key: str) -> str:
        value = self.get(key)
        if value is None:
            raise KubestrataError(
                f"the secret {key} has no value. Run `{self.how_to_set(key)}`, or export {variable(key)}."
            )
        return value

    def digest(self, key: str) -> str:
        """Changes with the value, and is too slow to compute for guessing the value from plain state."""
        salt = f"{self.original_name or self.cluster}/{key}".encode()
        return hashlib.scrypt(self.require(key).encode(), salt=salt, n=2**14, r=8, p=1, dklen=8).hex()
