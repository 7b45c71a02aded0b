"""Runs every check for one cluster."""

from collections.abc import Iterator
from typing import Any

from kubestrata.doctor.finding import Finding
from kubestrata.doctor.proxmox import check_proxmox
from kubestrata.doctor.ssh import check_ssh
from kubestrata.doctor.tools import check_tools
from kubestrata.engine.session import Session
from kubestrata.errors import KubestrataError, ToolError
from kubestrata.proxmox.memory import outputs_by_name, recall
from kubestrata.runner.job import host_key_address
from kubestrata.secrets import Secrets
from kubestrata.spec.load import LAYERS
from kubestrata.ssh import BASTION


def examine(session: Session) -> Iterator[Finding]:
    spec = session.spec
    yield from check_tools(spec)
    saved: dict[str, dict[str, Any]] = {}
    secrets = Secrets(spec.name)
    try:
        stack = session.stack("cluster")
        saved = outputs_by_name(stack.resources())
        secrets = stack.secrets()
        yield from _check_secrets(session)
    except ToolError:
        yield Finding("warn", "state", "cannot be read without the tools, so the checks below take every VM for new.")
    except KubestrataError as error:
        yield Finding("FAIL", "state", str(error))
    memory = recall(saved)
    yield from check_proxmox(spec, secrets, memory)
    names = (BASTION, *(node.name for node in spec.nodes))
    host_keys = {name: key for name in names if (key := saved.get(host_key_address(name), {}).get("key"))}
    yield from check_ssh(spec, secrets, host_keys, memory.tracked)


def _check_secrets(session: Session) -> Iterator[Finding]:
    for layer in LAYERS:
        keys = session.spec.secret_keys(layer)
        secrets = session.stack(layer).secrets() if keys else Secrets(session.spec.name)
        for key in sorted(keys):
            try:
                secrets.require(key)
            except KubestrataError as error:
                yield Finding("FAIL", "secrets", str(error))
