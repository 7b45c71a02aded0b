"""Runs every check for one cluster."""

import shutil
from collections.abc import Iterator

from kubestrata import toolchain
from kubestrata.base.errors import KubestrataError, ToolError
from kubestrata.base.state import Snapshot
from kubestrata.doctor.diagnosis import Diagnosis
from kubestrata.doctor.proxmox import check_proxmox
from kubestrata.doctor.ssh import check_ssh
from kubestrata.engine.session import Session, plugins
from kubestrata.kubespray import review
from kubestrata.runner.job import pinned_host_keys
from kubestrata.spec.load import LAYERS, Spec
from kubestrata.updates.machines import saved_vms


def examine(session: Session) -> Iterator[Diagnosis]:
    spec = session.spec
    yield from check_tools(spec)
    saved, secrets = Snapshot(), spec.secrets()
    try:
        stack = session.stack("cluster")
        saved = stack.snapshot()
        secrets = stack.secrets()
        yield from _check_secrets(session)
    except ToolError:
        yield Diagnosis("warn", "state", "cannot be read without the tools, so the checks below take every VM for new.")
    except KubestrataError as error:
        yield Diagnosis("FAIL", "state", str(error))
    memory = saved_vms(saved)
    yield from check_proxmox(spec, secrets, memory)
    yield from check_ssh(spec, secrets, pinned_host_keys(saved), memory.tracked)


def _check_secrets(session: Session) -> Iterator[Diagnosis]:
    for layer in LAYERS:
        keys = session.spec.secret_keys(layer)
        secrets = session.stack(layer).secrets() if keys else session.spec.secrets()
        for key in sorted(keys):
            try:
                secrets.require(key)
            except KubestrataError as error:
                yield Diagnosis("FAIL", "secrets", str(error))


def check_tools(spec: Spec) -> Iterator[Diagnosis]:
    """Fetches the programs that a run needs now, and not halfway through it."""
    try:
        toolchain.engine_environment(plugins(spec))
        yield Diagnosis("ok", "tools", f"pulumi, with the plugins {', '.join(plugins(spec))}")
    except KubestrataError as error:
        yield Diagnosis("FAIL", "tools", str(error))
    if any(node.connection == "ssh" for node in spec.nodes) and not shutil.which("ssh"):
        yield Diagnosis("FAIL", "tools", "ssh is not on PATH. Install the OpenSSH client.")
    try:
        if checkout := review.checkout_of(spec):
            review.check_versions(spec, checkout)
            yield Diagnosis("ok", "kubespray", f"{checkout.release} has Kubernetes {spec.cluster.kubernetes_version}")
    except KubestrataError as error:
        yield Diagnosis("FAIL", "kubespray", str(error))
