"""The programs that a run needs. Those that can be had are fetched now, and not halfway through it."""

import shutil
from collections.abc import Iterator

from kubestrata import toolchain
from kubestrata.base.errors import KubestrataError
from kubestrata.doctor.diagnosis import Diagnosis
from kubestrata.engine.session import plugins
from kubestrata.kubespray import review
from kubestrata.spec.load import Spec


def check_tools(spec: Spec) -> Iterator[Diagnosis]:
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
