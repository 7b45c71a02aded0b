"""Derives the command resource's inputs from the files. Existing states hold them, so their form must not change."""

import hashlib
import json
import sys
from collections.abc import Mapping
from pathlib import Path

from kubestrata.base.secrets import IMPLICIT
from kubestrata.runner import job
from kubestrata.spec.project import Project
from kubestrata.toolchain import cache
from kubestrata.updates.situation import Situation

_PYTHON = "python-path"
# `exec`, so that a cancel reaches the runner. The text is an input, so it names no path of this machine.
_SCRIPT = f'exec "$(cat .kubestrata/{_PYTHON})" -P -m kubestrata.runner'
_FINGERPRINTED = 'exec "${PULUMI_PYTHON_CMD:-python3}" -P -m kubestrata.runner'


def script(ctx: Situation, *, is_new: bool) -> str:
    """The command does not run in the program's virtual environment, so a file tells it which Python that is.

    Another text would run the last record's steps again, so a saved one stays until there is a new record.
    """
    if not ctx.is_preview:
        cache.write(Project(Path.cwd()).make_private() / _PYTHON, sys.executable)
    return _SCRIPT if is_new else str(ctx.saved.outputs(job.COMMAND).get("create") or _SCRIPT)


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
    return hashlib.sha256(repr((_FINGERPRINTED, hashes(files), digests)).encode()).hexdigest()
