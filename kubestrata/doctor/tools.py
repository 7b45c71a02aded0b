"""The programs that a run needs. Those that can be had are fetched now, and not halfway through it."""

import shutil
from collections.abc import Iterator

from kubestrata import toolchain
from kubestrata.doctor.finding import Finding
from kubestrata.engine.session import plugins
from kubestrata.errors import KubestrataError
from kubestrata.kubespray import review
from kubestrata.spec.load import Spec


def check_tools(spec: Spec) -> Iterator[Finding]:
    try:
        toolchain.engine_environment(plugins(spec))
        yield Finding("ok", "tools", f"pulumi, with the plugins {', '.join(plugins(spec))}")
    except KubestrataError as error:
        yield Finding("FAIL", "tools", str(error))
    if any(node.connection == "ssh" for node in spec.nodes) and not shutil.which("ssh"):
        yield Finding("FAIL", "tools", "ssh is not on PATH. Install the OpenSSH client.")
    try:
        if checkout := review.checkout_of(spec):
            review.check_versions(spec, checkout)
            yield Finding("ok", "kubespray", f"{checkout.release} has Kubernetes {spec.cluster.kubernetes_version}")
    except KubestrataError as error:
        yield Finding("FAIL", "kubespray", str(error))
