import click

from kubestrata.backend import locks
from kubestrata.base.console import say
from kubestrata.base.errors import KubestrataError, Refused
from kubestrata.cli import completion
from kubestrata.cli.options import name_argument, result, with_project
from kubestrata.engine.machines import live_cluster, machine_named
from kubestrata.engine.session import Session
from kubestrata.lifecycle.restoration import require_no_restore
from kubestrata.runner import job, reboot
from kubestrata.spec.project import Project


@click.command("reboot")
@name_argument
@click.argument("nodes", nargs=-1, metavar="[NODE]...", shell_complete=completion.nodes)
@click.option("--patch", is_flag=True, help="Upgrade each system's packages before its restart.")
@with_project
def command(project: Project, name: str | None, nodes: tuple[str, ...], patch: bool) -> None:
    """Drain and restart the nodes, or the named ones, one at a time. A round that stopped is carried on."""
    session = Session.open(project, name)
    stack, name = session.stack("cluster"), session.spec.name
    locks.require_free(stack.saved)
    require_no_restore(name, saved := stack.snapshot())
    with live_cluster(session, saved, "reboot") as live:
        if not job.is_finished(saved):
            raise Refused(f"the last `up` of {stack.name} has not finished. Run it again first.")
        chosen = {(each := machine_named(live, node)).name: each for node in nodes or live.record.target.by_name}
        for member in [member for member in chosen.values() if member.local]:
            way = f"{member.name} is the machine that runs this. Drain and restart it yourself."
            if nodes or len(chosen) == 1:
                raise KubestrataError(way)
            say(f"warning: {way}")
            del chosen[member.name]
        for member in reboot.in_turn(live, list(chosen.values()), patch=patch):
            result(f"{member.name} is back.")
