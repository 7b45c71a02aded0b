"""Stands in for a Helm release during the one update that adopts it.

The kubernetes provider can import a release only by upgrading it, with its values in plain state meanwhile. So this
saves the outputs that the provider would have saved, and the next update puts the real resource in its place through
an alias. The provider then finds nothing to do.
"""

import json
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from pulumi import dynamic


class AdoptedReleaseProvider(dynamic.ResourceProvider):
    serialize_as_secret_always = False

    def create(self, props: dict[str, Any]) -> dynamic.CreateResult:
        outputs = _outputs(props)
        return dynamic.CreateResult(f"{outputs['namespace']}/{outputs['name']}", outputs)

    def read(self, id_: str, props: dict[str, Any]) -> dynamic.ReadResult:
        return dynamic.ReadResult(id_, _outputs(props))

    def diff(self, _id: str, _olds: dict[str, Any], _news: dict[str, Any]) -> dynamic.DiffResult:
        return dynamic.DiffResult(changes=False)

    def delete(self, id_: str, props: dict[str, Any]) -> None:
        """Uninstalls a release that was removed from the file before the real resource replaced this stand-in."""
        from kubestrata import toolchain
        from kubestrata.base.errors import KubestrataError

        namespace, name = id_.split("/")
        with tempfile.TemporaryDirectory() as folder:
            (kubeconfig := Path(folder, "kubeconfig")).write_text(props["kubeconfig"])
            flags = [f"--kubeconfig={kubeconfig}", f"--namespace={namespace}", "--ignore-not-found"]
            argv = [str(toolchain.ensure("helm")), "uninstall", name, *flags]
            done = subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True, text=True)
        if done.returncode:
            raise KubestrataError(f"release/{id_} cannot be uninstalled: {done.stderr.strip()}")


def _outputs(props: dict[str, Any]) -> dict[str, Any]:
    """Returns the release's outputs. They are passed as JSON text, since a dynamic provider is given no nulls."""
    return dict(json.loads(props["release"])) | {name: props[name] for name in ("release", "kubeconfig")}
