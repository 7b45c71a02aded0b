"""The variables under which `pulumi` finds a project's tools, state and passphrase."""

import json
import os
import secrets
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import SplitResult, urlsplit

from kubestrata import toolchain
from kubestrata.backend import copies, runtime
from kubestrata.base.console import say
from kubestrata.base.errors import KubestrataError
from kubestrata.spec import reader
from kubestrata.spec.project import Project
from kubestrata.spec.text import read_text

if TYPE_CHECKING:
    from kubestrata.spec.load import Spec

BACKEND = "PULUMI_BACKEND_URL"
PASSPHRASE = "PULUMI_CONFIG_PASSPHRASE"
PASSPHRASE_FILE = "PULUMI_CONFIG_PASSPHRASE_FILE"
# Holds the variables that `kubestrata env` chose, which must not follow the shell to another project.
_EXPORTED = "KUBESTRATA_EXPORTED"


def project_settings(project: Project) -> dict[str, Any]:
    for file in ("Pulumi.yaml", "__main__.py"):
        if not (project.root / file).is_file():
            raise KubestrataError(f"{project.root} has no {file}. `kubestrata init {project.root}` adds what it lacks.")
    settings = reader.read(project.root, "Pulumi.yaml").plain()
    if not isinstance(settings, dict) or "name" not in settings:
        raise KubestrataError("Pulumi.yaml has no name. Restore the file from version control.")
    if not isinstance(settings.get("backend") or {}, dict):
        raise KubestrataError("Pulumi.yaml: backend must be a mapping, such as {url: s3://bucket}.")
    return settings


def backend_url(project: Project, variables: Mapping[str, str]) -> SplitResult:
    written = (project_settings(project).get("backend") or {}).get("url")
    return urlsplit(variables.get(BACKEND) or os.environ.get(BACKEND) or str(written or ""))


def backend_folder(project: Project, variables: Mapping[str, str]) -> Path | None:
    """Where Pulumi keeps its files, if the backend is a folder."""
    url = backend_url(project, variables)
    return project.root / Path(url.netloc + url.path).expanduser() / ".pulumi" if url.scheme == "file" else None


def owner(project: Project, spec: "Spec") -> str:
    """Returns the `project/cluster` value that marks the objects of a cluster's apps stack."""
    return f"{project_settings(project)['name']}/{spec.original_name}"


def passphrase_file(project: Project) -> Path:
    return project.private / "passphrase.txt"


def ensure_passphrase(project: Project, variables: Mapping[str, str]) -> None:
    """Generates a passphrase file, unless the user has their own or a stack was already made with another."""
    file = passphrase_file(project)
    in_use = any("encryptionsalt" in read_text(project.root, each.name) for each in project.root.glob("Pulumi.*.yaml"))
    if variables.get(PASSPHRASE_FILE) == str(file) and not (file.exists() or in_use or copies.for_project(project)):
        generate_passphrase(project, file)
        say(f"Keep a copy of {file} on another machine: without it, neither the state nor a backup can be read.")


def generate_passphrase(project: Project, file: Path) -> None:
    project.make_private()
    with os.fdopen(os.open(file, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w", encoding="utf-8") as stream:
        stream.write(secrets.token_urlsafe(32))


def environment(project: Project, plugins: Iterable[str]) -> dict[str, str]:
    """Returns Pulumi's variables. The user's backend and passphrase win, then Pulumi.yaml, then `.kubestrata/`."""
    settings = project_settings(project)
    runtime.prepare(project.root, settings)
    backend = (settings.get("backend") or {}).get("url")
    for name, value in json.loads(os.environ.pop(_EXPORTED, "{}")).items():
        if os.environ.get(name) == value:
            del os.environ[name]
    chosen = {}
    if not backend and not os.environ.get(BACKEND):
        chosen[BACKEND] = f"file://{project.make_private()}"
    if PASSPHRASE not in os.environ and PASSPHRASE_FILE not in os.environ:
        chosen[PASSPHRASE_FILE] = str(passphrase_file(project))
    return {
        **toolchain.engine_environment(plugins),
        **chosen,
        _EXPORTED: json.dumps(chosen),
        # A refresh then uses the program's credentials, not those in state, which may have expired.
        "PULUMI_RUN_PROGRAM": "true",
    }
