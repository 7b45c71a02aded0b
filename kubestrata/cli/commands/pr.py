from pathlib import Path

import click

from kubestrata.backend.environment import project_settings
from kubestrata.cli.applying import apply_saved
from kubestrata.cli.options import result, with_project
from kubestrata.schedule import pull_request, summary
from kubestrata.schedule.forges import ARTIFACT, Forge
from kubestrata.spec.project import Project


@click.group("pr")
def command() -> None:
    """The steps of a pull request's jobs, on GitHub and GitLab."""


@command.command("plan")
@with_project
def plan(project: Project) -> int:
    """Save every cluster's plan in ./kubestrata-plans, and show it in the pull request's one comment."""
    name = str(project_settings(project)["name"])
    results = pull_request.publish(project, Forge.of_this_job(), name, Path(ARTIFACT))
    result(summary.render(results, "markdown"))
    return int(bool(results.errors))


@command.command("apply")
@with_project
def apply(project: Project) -> None:
    """After the merge and an approval, apply the plans that the comment shows, and nothing else."""
    name = str(project_settings(project)["name"])
    result(pull_request.apply_merged(project, Forge.of_this_job(), name, apply_saved))
