"""Finds Proxmox's address. The state lacks it, but the provider block beside the state or its variables may have it."""

import contextlib
import os
from collections.abc import Iterable
from typing import Any

from pydantic import TypeAdapter, ValidationError

from kubestrata.importing.draft import TofuResource
from kubestrata.importing.providers import blocks_of
from kubestrata.spec.vms.keys import UNKNOWN_ENDPOINT, Endpoint

_VARIABLES = ("PROXMOX_VE_ENDPOINT", "PM_API_URL")


def find_endpoint(vms: Iterable[TofuResource]) -> dict[str, Any]:
    """Returns the keys `endpoint` and `insecure`. An ambiguous address is not used, since the token is sent to it."""
    found = {
        (url, "true" in (block.get("insecure"), block.get("pm_tls_insecure")))
        for _, blocks in blocks_of(vms)
        for block in blocks
        if (url := block.get("endpoint", block.get("pm_api_url", ""))) != ""
    }
    if not any(url for url, _ in found):
        found = {(os.environ[name], False) for name in _VARIABLES if os.environ.get(name)}
    with contextlib.suppress(ValueError, ValidationError):
        ((url, insecure),) = found
        return {"endpoint": TypeAdapter(Endpoint).validate_python(url)} | ({"insecure": True} if insecure else {})
    return {"endpoint": UNKNOWN_ENDPOINT}
