"""The objects of a kustomize folder, as `kubectl kustomize` builds them."""

import base64
import contextlib
import subprocess
from collections.abc import Iterator
from pathlib import Path

from kubestrata.base.errors import Fault, KeyPath, SpecError
from kubestrata.spec import reader, sops
from kubestrata.spec.documents import is_file
from kubestrata.spec.reader import Located
from kubestrata.spec.strings import Scope
from kubestrata.spec.text import bounded

FILES = ("kustomization.yaml", "kustomization.yml", "Kustomization")
_PATIENCE = 300


def is_one(root: Path, folder: str) -> bool:
    return any(is_file(root / folder / name) for name in FILES)


def built(root: Path, folder: str, key: KeyPath, scope: Scope) -> list[Located]:
    def fault(problem: str) -> SpecError:
        return SpecError([Fault(key, f"{folder} {problem}")])

    if not is_one(root, folder):
        raise fault("has no kustomization.yaml. Paths start at the project's root.")
    if folder not in scope.built:
        from kubestrata import toolchain

        argv = [str(toolchain.ensure("kubectl")), "kustomize", str(root / folder)]
        try:
            done = subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True, timeout=_PATIENCE)
        except subprocess.TimeoutExpired:
            raise fault(f"is not built after {_PATIENCE} s. Check its remote resources.") from None
        if done.returncode:
            said = done.stderr.decode(errors="replace").rpartition("error: ")[2].replace(f"{root}/", "")
            raise fault(f"cannot be built: {' '.join(said.split())}")
        scope.built[folder] = bounded(done.stdout, folder)
    documents = reader.parse_all(scope.built[folder], f"the output of {folder}")
    if not documents:
        raise fault("builds no object. Take it out of the file if its objects should go.")
    if any(sops.is_encrypted(each) or sops.CIPHER.encode() in b"".join(_content(each)) for each in documents):
        raise fault("takes in a file that SOPS has encrypted, which kustomize cannot read. Name that under files.")
    return documents


def _content(document: Located) -> Iterator[bytes]:
    """What a generator may have put into a Secret or a ConfigMap."""
    body = document.plain()
    for text in map(str, (body.get("data") or {}).values() if body.get("kind") in ("Secret", "ConfigMap") else ()):
        with contextlib.suppress(ValueError):
            yield base64.b64decode(text) if body["kind"] == "Secret" else text.encode()
