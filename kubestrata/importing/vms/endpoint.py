"""Finds Proxmox's address. The state lacks it, but the provider block beside the state or its variables may have it."""

import contextlib
import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from kubestrata.base.errors import KubestrataError
from kubestrata.spec.text import read_text
from kubestrata.spec.vms.keys import UNKNOWN_ENDPOINT, Endpoint

_VARIABLES = ("PROXMOX_VE_ENDPOINT", "PM_API_URL")
_PROVIDER = re.compile(r'^provider\s+"proxmox"\s*\{(.*?)^\}', re.MULTILINE | re.DOTALL)


def find_endpoint(folders: Iterable[Path]) -> dict[str, Any]:
    """Returns the keys `endpoint` and `insecure`. An ambiguous address is not used, since the token is sent to it."""
    found = {each for folder in set(folders) for each in _declared(folder)}
    found = found or {(os.environ[name], False) for name in _VARIABLES if os.environ.get(name)}
    with contextlib.suppress(ValueError, ValidationError):
        ((url, insecure),) = found
        return {"endpoint": TypeAdapter(Endpoint).validate_python(url)} | ({"insecure": True} if insecure else {})
    return {"endpoint": UNKNOWN_ENDPOINT}


def _declared(folder: Path) -> Iterable[tuple[str, bool]]:
    values = _read(folder, "terraform.tfvars") + _read(folder, "*.auto.tfvars")
    for block in _PROVIDER.findall(_read(folder, "*.tf")):
        url, insecure = (_argument(block, names) for names in ("endpoint|pm_api_url", "insecure|pm_tls_insecure"))
        if url.startswith("var."):
            url = _argument(values, re.escape(url.removeprefix("var.")))
        if url:
            yield url.strip('"'), insecure == "true"


def _argument(text: str, names: str) -> str:
    """Returns the last value assigned to any of these names, which is the one that Tofu uses, or else ""."""
    return str(["", *re.findall(rf"^[ \t]*(?:{names})[ \t]*=[ \t]*(\S+)", text, re.MULTILINE)][-1])


def _read(folder: Path, pattern: str) -> str:
    texts = []
    for file in sorted(folder.glob(pattern)):
        with contextlib.suppress(KubestrataError, OSError):
            texts.append(f"{read_text(folder, file.name)}\n")
    return "".join(texts)
