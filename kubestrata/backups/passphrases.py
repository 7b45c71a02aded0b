"""The passphrase of a project's backups. It is the state's, and only a project without one gets another."""

import os
from dataclasses import dataclass, field
from pathlib import Path

from kubestrata.backend import copies
from kubestrata.backend.environment import PASSPHRASE, PASSPHRASE_FILE, generate_passphrase, passphrase_file
from kubestrata.base.errors import KubestrataError
from kubestrata.spec.project import Project
from kubestrata.spec.text import read_text


@dataclass(frozen=True)
class Passphrase:
    text: str = field(repr=False)
    generated_in: Path | None = None


def _known(project: Project) -> list[Passphrase]:
    """In Pulumi's order. It also trims what a file holds."""
    found = [Passphrase(os.environ.get(PASSPHRASE, ""))]
    state_file = project.root / (os.environ.get(PASSPHRASE_FILE) or passphrase_file(project))
    for file in (state_file, copies.backup_passphrase_file(project)):
        if file.is_file():
            found.append(
                Passphrase(read_text(file.parent, file.name).strip(), file if file.parent == project.private else None)
            )
    return [each for each in found if each.text]


def for_writing(project: Project, *, may_generate: bool) -> Passphrase:
    """Do not generate one for a backup that leaves this machine: a CI job would take the passphrase with it."""
    if not _known(project):
        if not may_generate:
            raise KubestrataError(f"this project has no passphrase to encrypt a backup with. Set {PASSPHRASE}.")
        generate_passphrase(project, copies.backup_passphrase_file(project))
    return _known(project)[0]


def for_reading(project: Project) -> list[str]:
    if found := _known(project):
        return [each.text for each in found]
    way = f" {copies.WAY_BACK}" if copies.for_project(project) else ""
    raise KubestrataError(
        f"a backup opens only with the project's passphrase. Put it in {PASSPHRASE} or {passphrase_file(project)}.{way}"
    )
