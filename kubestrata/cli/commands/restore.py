import textwrap

import click

from kubestrata.backups.archive import Backup
from kubestrata.backups.rehearsal import rehearse
from kubestrata.base.console import say, status
from kubestrata.base.data import listed
from kubestrata.base.errors import KubestrataError
from kubestrata.cli.options import confirm_by_name, result, with_project, yes_option
from kubestrata.engine import backups
from kubestrata.engine.restore.account import VOLUMES, account, described
from kubestrata.engine.restore.case import examine
from kubestrata.engine.restore.work import Work
from kubestrata.engine.session import Session
from kubestrata.runner import job
from kubestrata.spec.project import Project


@click.command("restore")
@click.argument("words", nargs=-1, required=True, metavar="[NAME] FILE")
@click.option("--rehearse", "is_rehearsal", is_flag=True, help="Only start the backup here, and say what it holds.")
@yes_option
@with_project
def command(project: Project, words: tuple[str, ...], is_rehearsal: bool, yes: bool) -> None:
    """Find out what is lost, and bring the cluster back from a backup.

    If nothing is lost, every object is rolled back to the backup.
    """
    if len(words) > 2:
        raise click.UsageError("give a cluster's name and one file.")
    session = Session.open(project, words[0] if len(words) == 2 else None)
    name = session.spec.name
    with backups.opened(session, words[-1]) as backup:
        if is_rehearsal:
            return _rehearse(session, backup)
        status("looking at the machines")
        case = examine(session, backup)
        if yes:
            say("\n".join(account(case)))
        else:
            confirm_by_name(name, "\n".join(account(case)))
        Work(case, case.due).run()
    saved = session.stack("cluster").snapshot()
    is_settled = job.is_finished(saved) and not job.applied_state(project, saved).unfinished
    then = (
        "`kubestrata plan {}` shows"
        if is_settled
        else "Run `kubestrata up {}`, which finishes its settings and applies"
    )
    result(f"{name} is restored. {then.format(name)} what the file has that the cluster lacks.")
    if case.due.source != "backup":
        result("To roll its objects back to the backup as well, run the same command again.")
    return None


def _rehearse(session: Session, backup: Backup) -> None:
    version = backup.about.state.version if backup.about else session.spec.cluster.kubernetes_version
    if not version:
        raise KubestrataError(f"a bare snapshot names no version, and {session.spec.name} has no kubernetes_version.")
    status(f"starting the backup on Kubernetes {version}")
    found = rehearse(backup, version)
    counts = ", ".join(f"{count}\N{NO-BREAK SPACE}{name}" for name, count in found.objects.most_common())
    facts = {
        "Cluster": found.identity,
        "Nodes": listed(found.nodes, 20),
        "Namespaces": listed(found.namespaces, 20),
        "Releases": listed(found.releases, 20),
        "Secrets": f"{found.secrets}, all readable",
        "Objects": f"{found.objects.total()}: {counts}",
        "Keys": ", ".join(backup.under("keys")),
        "State": ", ".join(name.removesuffix(".json") for name in backup.under("state")),
    }
    result(described(backup))
    for title, text in facts.items():
        lines = textwrap.fill(
            text or "none", 110, initial_indent=f"{title:12}", subsequent_indent=" " * 12, break_on_hyphens=False
        )
        result(lines.replace("\N{NO-BREAK SPACE}", " "))
    result(f"It starts and can be read. Nothing else was touched. {VOLUMES}")
