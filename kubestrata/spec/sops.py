"""Files that SOPS has encrypted. Their keys are plain, so each value stands as a secret until it is needed."""

import hashlib
import re
import shutil
import subprocess
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

from kubestrata.base.data import dig
from kubestrata.base.errors import KeyPath, KubestrataError, ToolError
from kubestrata.spec import reader
from kubestrata.spec.reader import Located
from kubestrata.spec.text import read_text

CIPHER = "ENC[AES256_GCM,"
KEY = re.compile(r"sops-[0-9a-f]{16}(?:-(int|float|bool))?")
"""The secret that stands for an encrypted value, with its type unless that is text."""
_UNREADABLE, _NO_KEY = 1, 128
"""The exit codes of sops from before it decrypts. With any other, its words could quote a value."""
_TYPE = re.compile(rf"{re.escape(CIPHER)}.*,type:(\w+)\]")


@dataclass(frozen=True)
class Sealed:
    """Where an encrypted value is."""

    file: str
    path: KeyPath
    """It starts with the number of the document."""

    def opened(self, root: Path) -> str:
        value = dig(_decrypted(read_text(root, self.file), root, self.file), *self.path)
        if not isinstance(value, str):
            raise KubestrataError(f"{self.file} has changed while it was being read. Run this again.")
        return str(value)


def is_encrypted(document: Located) -> bool:
    about = document.child("sops")
    return bool(about and about.child("mac"))


def with_references(document: Located, number: int, sealed: dict[str, Sealed], *, typed: bool = True) -> Located:
    """The document without SOPS's notes, and with `${secret.KEY}` for each encrypted value. Adds those to `sealed`."""
    if not is_encrypted(document):
        return document

    def visit(node: Located, path: KeyPath) -> Located:
        if isinstance(node.value, dict):
            own = {key: item for key, item in node.value.items() if (*path, key) != (number, "sops")}
            return node.holding({key: visit(item, (*path, key)) for key, item in own.items()})
        if isinstance(node.value, list):
            items = (item for item in node.value if _type_of(item) != "comment")
            return node.holding([visit(item, (*path, index)) for index, item in enumerate(items)])
        if not (kind := _type_of(node)):
            return node
        key = f"sops-{hashlib.sha256(repr((document.file, path)).encode()).hexdigest()[:16]}"
        key += f"-{kind}" if typed and KEY.fullmatch(f"{key}-{kind}") else ""
        sealed[key] = Sealed(document.file, path)
        return node.holding(f"${{secret.{key}}}")

    return visit(document, (number,))


def _type_of(node: Located) -> str | None:
    found = _TYPE.fullmatch(node.value) if isinstance(node.value, str) else None
    return found[1] if found else None


@lru_cache(maxsize=64)
def _decrypted(text: str, root: Path, file: str) -> list[Any]:
    if not (sops := shutil.which("sops")):
        raise ToolError(f"{file} is encrypted with SOPS, and there is no sops on PATH. Install it.")
    form = "json" if text.lstrip().startswith("{") else "yaml"
    argv = [sops, "--decrypt", f"--input-type={form}", "--output-type=yaml", "/dev/stdin"]
    done = subprocess.run(argv, cwd=root, input=text.encode(), capture_output=True)
    if done.returncode:
        said = " ".join(done.stderr.decode(errors="replace").replace("|", " ").split()).partition(" Recovery failed")[0]
        if done.returncode == _NO_KEY:
            raise KubestrataError(
                f"{file} cannot be decrypted. Give sops its key, such as in SOPS_AGE_KEY_FILE. It says: {said[:600]}"
            )
        if done.returncode == _UNREADABLE:
            raise KubestrataError(f"sops cannot read {file}. Take it from git again. It says: {said[:600]}")
        raise KubestrataError(f"{file} was changed without sops. Take it from git again, and use `sops edit`.")
    try:
        return [each.plain() for each in reader.parse_all(done.stdout, file)]
    except KubestrataError:  # its words could quote a value
        raise KubestrataError(f"what sops makes of {file} cannot be read. Write it without tags and `<<`.") from None
