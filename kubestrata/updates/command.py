"""Derives the command resource's inputs from the files. Existing states hold them, so their form must not change."""

import hashlib
import json
from collections.abc import Mapping

from kubestrata.base.secrets import IMPLICIT
from kubestrata.updates.situation import Situation

# `exec`, so that a cancel reaches the runner. The text is an input, so it names no path of this machine.
SCRIPT = 'exec "${PULUMI_PYTHON_CMD:-python3}" -P -m kubestrata.runner'


def stored_secrets(ctx: Situation) -> list[str]:
    """Returns the keys of the stored secrets. Those from the environment are no input: the runner inherits them."""
    return sorted((ctx.spec.secret_keys("cluster") | set(IMPLICIT)) & ctx.secrets.stored.keys())


def hashes(files: Mapping[str, str]) -> str:
    """One digest per kind of file, since a variable's size is limited and a cluster's is not."""
    kinds: dict[str, list[tuple[str, str]]] = {}
    for name, text in sorted(files.items()):
        kinds.setdefault("host_vars" if name.startswith("host_vars/") else name, []).append((name, text))
    return json.dumps({kind: hashlib.sha256(repr(texts).encode()).hexdigest()[:16] for kind, texts in kinds.items()})


def fingerprint(ctx: Situation, files: Mapping[str, str]) -> str:
    digests = [(key, ctx.secrets.digest(key)) for key in stored_secrets(ctx)]
    return hashlib.sha256(repr((SCRIPT, hashes(files), digests)).encode()).hexdigest()
