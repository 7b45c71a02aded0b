import click

from kubestrata.backend.environment import project_settings
from kubestrata.base.console import say
from kubestrata.base.errors import KubestrataError
from kubestrata.cli.options import FORMATS, name_argument, result, with_project
from kubestrata.schedule import summary
from kubestrata.schedule.actions import require_shared_state
from kubestrata.schedule.alerts import Alerts
from kubestrata.schedule.forges import GitHub
from kubestrata.schedule.issue import Issue
from kubestrata.schedule.results import Results, examine
from kubestrata.schedule.webhook import Webhook
from kubestrata.spec.project import Project


@click.command("check")
@name_argument
@click.option("--format", "form", type=click.Choice(FORMATS), default="text", help="How to print it.")
@click.option("--github", is_flag=True, help="Keep one issue open in GITHUB_REPOSITORY while anything is wrong.")
@click.option("--no-preview", is_flag=True, help="Look for drift only, and not for edits that wait for `up`.")
@with_project
def command(project: Project, name: str | None, form: str, github: bool, no_preview: bool) -> int:
    """Take the backups that are due, check every cluster for drift and pending changes, and alert.

    Exits 0 when all is as declared, 2 when not, and 1 for an error. When the result differs from the last one, it is
    posted to the URL in KUBESTRATA_WEBHOOK_URL.
    """
    title = str(project_settings(project)["name"])
    subject = f"{title}/{name}" if name else title
    issue = Issue(GitHub.from_environment(), subject) if github else None
    alerts = Alerts(project, subject, issue, Webhook.from_environment())
    try:
        require_shared_state(project)
        names = project.cluster_names if name is None and project.cluster_names else [project.choose(name)]
        results = examine(project, names, with_preview=not no_preview)
    except KubestrataError as error:
        results = Results(failures=[(subject, str(error))])
    result(summary.render(results, form))
    problems = alerts.send(results)
    for problem in problems:
        say(f"error: {problem}")
    return 1 if problems else results.exit_code
