"""Runs every check for one cluster."""

from collections.abc import Iterator
from typing import Any

from kubestrata.base.errors import KubestrataError, ToolError
from kubestrata.base.secrets import Secrets
from kubestrata.doctor.diagnosis import Diagnosis
from kubestrata.doctor.proxmox import check_proxmox
from kubestrata.doctor.ssh import check_ssh
from kubestrata.doctor.tools import check_tools
from kubestrata.engine.session import Session
from kubestrata.hosts.ssh import BASTION
from kubestrata.proxmox.saved import outputs_by_name, recall
from kubestrata.runner.job import host_key_address
from kubestrata.spec.load import LAYERS


def examine(session: Session) -> Iterator[Diagnosis]:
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
        yield Diagnosis("warn", "state", "cannot be read without the tools, so the checks below take every VM for new.")
    except KubestrataError as error:
        yield Diagnosis("FAIL", "state", str(error))
    memory = recall(saved)
    yield from check_proxmox(spec, secrets, memory)
    names = (BASTION, *(node.name for node in spec.nodes))
    host_keys = {name: key for name in names if (key := saved.get(host_key_address(name), {}).get("key"))}
    yield from check_ssh(spec, secrets, host_keys, memory.tracked)


def _check_secrets(session: Session) -> Iterator[Diagnosis]:
    for layer in LAYERS:
        keys = session.spec.secret_keys(layer)
        secrets = session.stack(layer).secrets() if keys else Secrets(session.spec.name)
        for key in sorted(keys):
            try:
                secrets.require(key)
            except KubestrataError as error:
                yield Diagnosis("FAIL", "secrets", str(error))
