"""A project's own Python, which only the engine can run."""

from dataclasses import replace

from kubestrata.backend.environment import project_settings
from kubestrata.base.changes import Change
from kubestrata.base.channel import Orders
from kubestrata.base.state import SavedResource, Snapshot
from kubestrata.engine.events import Outcome
from kubestrata.engine.session import Session
from kubestrata.engine.stack import Stack
from kubestrata.spec import misplaced
from kubestrata.spec.load import Layer
from kubestrata.spec.scaffold import has_own_program

_OUR_STASHES = ("record", "repair", "drift", "originals", "kubeconfig", "owner")


def takes_the_engine(session: Session, layer: Layer, saved: Snapshot) -> bool:
    """Whether the stack has, or had, more than the cluster file says. If not, its configuration is checked here."""
    spec, settings = session.spec, project_settings(session.project)
    if getattr(spec, layer).python or "main" in settings or has_own_program(spec.root):
        return True
    keys = session.stack(layer).saved.configured if saved else ()
    if keys is None or any(map(_is_the_users, saved.resources)):
        return True
    misplaced.require_none(spec, str(settings["name"]), keys)
    return False


def _is_the_users(resource: SavedResource) -> bool:
    is_ours = resource.type.startswith(("pulumi:pulumi:", "pulumi:providers:", "kubestrata:")) or "/" in resource.name
    return not is_ours and not (resource.type == "pulumi:index:Stash" and resource.name in _OUR_STASHES)


def preview(stack: Stack, orders: Orders, *flags: str) -> Outcome:
    """Previews with the engine, and takes out those changes of the user's Python that are not selected."""
    outcome, selection = stack.preview(orders, *flags), orders.selection
    edited = outcome.from_python
    if selection.keep_drift and edited:  # without a refresh, the engine sees only the edits
        edited = stack.preview(orders, *flags, refresh=False).from_python
    spared = {
        urn: each
        for urn, each in outcome.from_python.items()
        if urn not in edited or not selection.aims_at(each.address)
    }
    left_out = [*outcome.report.left_out, *(Change(stack.name, each.address, each.action) for each in spared.values())]
    changes = [each for each in outcome.changes if each not in spared.values()]
    return replace(outcome, changes=changes, spared=list(spared), report=replace(outcome.report, left_out=left_out))


def excluding(*urns: str) -> list[str]:
    return [f"--exclude={urn}" for urn in urns]
