"""Handles what is different when kubestrata runs in a job of GitHub Actions or GitLab."""

import os

from kubestrata.backend.environment import BACKEND, PASSPHRASE, PASSPHRASE_FILE, project_settings
from kubestrata.base.errors import KubestrataError
from kubestrata.spec.project import Project


def require_shared_state(project: Project) -> None:
    """In such a job, raises unless the project has a shared backend and a way to decrypt its state."""
    # Without them a fresh clone would plan a first install, or make a stack under a passphrase that nobody keeps.
    if "true" not in (os.environ.get("GITHUB_ACTIONS"), os.environ.get("GITLAB_CI")):
        return
    for name, value in list(os.environ.items()):
        if not value and name.startswith(("PULUMI_", "AWS_", "PROXMOX_", "KUBESTRATA_", "SOPS_")):
            del os.environ[name]  # a secret that the repository lacks arrives empty
    backend = os.environ.get(BACKEND) or (project_settings(project).get("backend") or {}).get("url")
    if not backend:
        raise KubestrataError(
            "this project has no shared backend: its state is in .kubestrata/ on the machine that ran `up`, where "
            "this job cannot see it. Move the state to a backend such as s3://bucket, and name that as backend.url "
            f"in Pulumi.yaml or in the repository's variable {BACKEND}."
        )
    stacks = project.root.glob("Pulumi.*.yaml")
    other_provider = str(backend).startswith("http") or any(
        "secretsprovider" in each.read_text(encoding="utf-8") for each in stacks
    )
    if not other_provider and not {PASSPHRASE, PASSPHRASE_FILE} & os.environ.keys():
        raise KubestrataError(f"this job has no passphrase for the state. Add the repository's secret {PASSPHRASE}.")
