"""Plans, applies and destroys the apps stack, which has no meaning without its cluster."""

import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from kubestrata.apps.identity import has_moved
from kubestrata.apps.patches import ORIGINALS
from kubestrata.apps.permissions import broken_promises
from kubestrata.apps.record import AppsRecord
from kubestrata.apps.saved import FORGOTTEN, INTERRUPTED, saved_addresses
from kubestrata.backend import locks
from kubestrata.backend.environment import owner
from kubestrata.base.changes import Approval, Change
from kubestrata.base.channel import Orders, ProgramReport
from kubestrata.base.console import say
from kubestrata.base.data import listed
from kubestrata.base.errors import KubestrataError, NoConsent, Refused, Unreachable
from kubestrata.base.masking import Masker
from kubestrata.base.state import Snapshot, drop_resources, name_of
from kubestrata.changes import unborn
from kubestrata.drift.applied import HOLDER, Applied
from kubestrata.engine.events import Outcome
from kubestrata.engine.session import Session
from kubestrata.engine.stack import Stack
from kubestrata.hosts.tunnel import usable_kubeconfig
from kubestrata.kube.client import Kube
from kubestrata.kube.kubeconfig import existing_kubeconfig
from kubestrata.kube.live import LiveObjects
from kubestrata.lifecycle.restoration import require_no_restore
from kubestrata.updates.apps import work_out
from kubestrata.updates.situation import Situation, Unheard

_CHECKPOINTED = 50  # with at most this many objects, the state is saved after each step
_AT_ONCE = max(32, 4 * (os.cpu_count() or 1))  # the default of four steps per core leaves a small machine waiting
_MOVED = "This is another cluster than the one that the apps were installed on, so their state is dropped."
_ANCHORS = (
    "::pulumi:providers:kubernetes::cluster",
    "::pulumi:index:Stash::record",
    f"::{ORIGINALS}",
    f"::{INTERRUPTED}",
)
_BOOKKEEPING = ("record", "repair", "drift", "releases", "cluster", HOLDER, ORIGINALS, INTERRUPTED)


def plan_apps(session: Session, orders: Orders, *, thorough: bool = True) -> Outcome:
    """Works the change set out as the program does. The engine is needed only for the user's own Python."""
    spec, cluster, stack = session.spec, session.stack("cluster"), session.stack("apps")
    with ThreadPoolExecutor() as pool:
        reading = pool.submit(_saved, stack)
        require_no_restore(spec.name, below := cluster.snapshot(decrypted=True))
        outputs = below.stack_outputs
    saved, published = reading.result(), usable_kubeconfig(spec, cluster.secrets(), outputs)
    # The published kubeconfig may have expired.
    if not (kubeconfig := existing_kubeconfig(spec, cluster.secrets()) if spec.cluster.kubeconfig else published):
        return _without_a_cluster(session) if thorough else Outcome()
    with Kube(kubeconfig, directory=spec.root) as kube:
        live = LiveObjects(kube)
        is_afresh = has_moved(spec, AppsRecord.read(saved).cluster, live)
        if published and not is_afresh and thorough and (spec.apps.python or _has_python(saved)):
            return _masked(session).preview(replace(orders, kubeconfig=kubeconfig))
        ctx = Situation(
            session.project, spec, stack.secrets(), Snapshot() if is_afresh else saved, Unheard(), is_preview=True
        )
        update = work_out(
            ctx, live, owner(session.project, spec.name), sandbox=bool(outputs.get("sandbox")), thorough=thorough
        )
    warnings = update.changes.warnings
    if saved.is_busy:
        warnings.append(f"an interrupted run left operations pending. `kubestrata unlock {spec.name}` clears them.")
    for warning in warnings if thorough else ():
        say(f"warning: {warning}")
    notes = [*[_MOVED] * is_afresh, *update.survey.notes, *_unknown_python(session)]
    return Outcome(update.changes.shown, ProgramReport(notes=notes), warnings, is_open=bool(spec.apps.python))


def _saved(stack: Stack) -> Snapshot:
    """Decrypting takes a run of Pulumi, so it is done only for a state whose secrets a plan needs."""
    saved = stack.snapshot()
    has_secrets = Applied.read(saved, AppsRecord.read(saved).cluster).with_secrets or ORIGINALS in saved
    return stack.snapshot(decrypted=True) if has_secrets else saved


def _has_python(saved: Snapshot) -> bool:
    others = (each for each in saved.resources if "/" not in each.name and each.name not in _BOOKKEEPING)
    return any(not each.type.startswith(("pulumi:pulumi:", "pulumi:providers:")) for each in others)


def _unknown_python(session: Session) -> list[str]:
    return [f"What {file} adds is known once the cluster is up." for file in session.spec.apps.python]


def _without_a_cluster(session: Session) -> Outcome:
    spec, note = session.spec, unborn.UNTRIED
    if spec.apps.adopted:
        needed = {address for address, item in spec.declared.objects.items() if item.if_missing}
        addresses = (each for each in (*spec.declared.objects, *spec.declared.releases) if each not in needed)
        changes = [Change(spec.stack("apps"), address, "adopt") for address in addresses]
        note = "The apps are compared with the file once the cluster is adopted, before any of them is."
    else:
        changes = unborn.from_the_file(spec, session.stack("apps").secrets(), owner(session.project, spec.name))
    return Outcome(changes, ProgramReport(notes=[*[note] * bool(changes), *_unknown_python(session)]), is_open=True)


def require_passable(session: Session) -> None:
    """Holds the apps against the gate before the cluster stack writes anything, if the cluster can be asked by then."""
    try:
        if not session.spec.cluster.kubeconfig and saved_addresses(session.stack("apps").snapshot()):
            plan_apps(session, Orders(), thorough=False)
    except NoConsent:
        raise
    except KubestrataError:
        return  # this very update may bring the cluster back, or an API that the apps need


def up_apps(session: Session, approval: Approval | None) -> Outcome:
    require_no_restore(session.spec.name, session.stack("cluster").snapshot())
    kubeconfig, stack = session.kubeconfig(), _masked(session)
    if has_left(session, kubeconfig):
        say(_MOVED)
        forget_cluster(stack)
    # The engine rewrites the whole state after each step, which a large stack skips. Our objects carry our mark, so
    # they are found again after a killed run. Objects from the user's Python may carry no mark, and what a patch
    # overwrote is known to the state alone.
    objects = session.spec.declared.objects.values()
    is_large = len(objects) > _CHECKPOINTED and not session.spec.apps.python
    patches = {item.address for item in objects if item.patch}
    if is_large and (not patches or patches <= stack.snapshot().keys()):
        outcome = stack.up(Orders(approval=approval), {"PULUMI_SKIP_CHECKPOINTS": "true"}, parallel=_AT_ONCE)
    else:
        outcome = stack.up(Orders(approval=approval))
    if outcome.report.passed_over:
        raise KubestrataError(
            f"the engine saw nothing to do for {listed(outcome.report.passed_over)}. See `kubestrata plan`."
        )
    if outcome.report.verify_access:
        with Kube(kubeconfig, directory=session.project.root) as kube:
            if broken := broken_promises(LiveObjects(kube), session.spec.apps.access):
                raise KubestrataError("\n".join(broken))
    return outcome


def destroy_apps(session: Session, *, cluster_goes_too: bool) -> Outcome:
    """`cluster_goes_too` is true when the machines, or the sandbox, are about to be deleted or reset."""
    stack = session.stack("apps")
    locks.require_free(stack.saved)  # a killed run may have saved nothing of what it made
    if not (saved := stack.snapshot()):
        return Outcome()
    outcome, record = Outcome(), AppsRecord.read(saved)
    Applied.read(saved, record.cluster)  # refuses a newer format, as reading the record does
    if cluster_goes_too and (rules := session.spec.apps.protect):
        raise Refused(
            f"the cluster would go, and with it {listed(rules)}, which is protected. Empty apps.protect first."
        )
    try:
        is_there = (
            cluster_goes_too or record.cluster or "kubeconfig" in session.stack("cluster").snapshot().stack_outputs
        )
        gone = cluster_goes_too or not is_there or has_left(session, session.kubeconfig())
    except Unreachable as error:
        way_out = f"If it is gone for good, `pulumi stack rm --force {stack.name}` drops the state of its apps."
        raise Unreachable(f"{error}. {way_out}") from None
    if gone:
        # Whatever is in the cluster goes with it, and a finalizer without its controller would only hold that up.
        forget_cluster(stack)
    else:
        # Unlike a destroy, an update to an empty stack can let go of what is not ours.
        outcome = _masked(session).up(Orders(empty_apps=True))
    outcome.changes += stack.destroy().changes
    return outcome


def has_left(session: Session, kubeconfig: str) -> bool:
    """Whether the apps' state describes a cluster that has been left behind. Refuses a move without consent."""
    with Kube(kubeconfig, directory=session.project.root) as kube:
        return has_moved(session.spec, session.described_cluster, LiveObjects(kube))


def _masked(session: Session) -> Stack:
    stack = session.stack("apps")
    stack.masker = Masker(filter(None, map(stack.secrets().get, session.spec.secret_keys("apps"))))
    return stack


def forget_cluster(stack: Stack) -> None:
    """Drops a cluster that is gone from the state. What the user's Python made elsewhere, such as DNS, stays known."""
    with stack.edited_state() as deployment:
        drop_resources(
            deployment, lambda urn: urn.endswith(_ANCHORS) or name_of(urn).startswith(("release/", FORGOTTEN))
        )
