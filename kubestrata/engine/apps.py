"""Plans, applies and destroys the apps stack, which has no meaning without its cluster."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from kubestrata.apps.identity import has_moved
from kubestrata.apps.patches import ORIGINALS
from kubestrata.apps.permissions import broken_promises
from kubestrata.apps.record import AppsRecord
from kubestrata.apps.saved import FORGOTTEN, INTERRUPTED, saved_addresses
from kubestrata.backend import locks
from kubestrata.backend.environment import owner
from kubestrata.base.changes import Change
from kubestrata.base.channel import Orders, ProgramReport
from kubestrata.base.console import say
from kubestrata.base.data import listed
from kubestrata.base.errors import KubestrataError, NoConsent, Refused, Unreachable
from kubestrata.base.masking import Masker
from kubestrata.base.state import Snapshot, drop_resources, name_of
from kubestrata.changes import unborn
from kubestrata.drift.applied import Applied
from kubestrata.engine import own_python
from kubestrata.engine.events import Outcome
from kubestrata.engine.session import Session
from kubestrata.engine.stack import Stack
from kubestrata.hosts.tunnel import usable_kubeconfig
from kubestrata.kube.client import Kube
from kubestrata.kube.kubeconfig import existing_kubeconfig
from kubestrata.kube.live import LiveObjects
from kubestrata.lifecycle.restoration import require_no_restore
from kubestrata.spec.load import Spec
from kubestrata.updates.apps import AppsUpdate, work_out
from kubestrata.updates.due import Due
from kubestrata.updates.network import PodNetwork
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


def plan_apps(session: Session, orders: Orders, *, thorough: bool = True) -> Outcome:
    """Works the change set out as the program does. The engine is needed only for the user's own Python."""
    spec, cluster = session.spec, session.stack("cluster")
    saved, below = _states(session)
    published = usable_kubeconfig(spec, cluster.secrets(), below.stack_outputs)
    # The published kubeconfig may have expired.
    if not (kubeconfig := existing_kubeconfig(spec, cluster.secrets()) if spec.cluster.kubeconfig else published):
        if orders.selection.targets:
            raise KubestrataError(f"{spec.name} is not up yet. Run `kubestrata up {spec.name} --only cluster` first.")
        return _without_a_cluster(session) if thorough else Outcome()
    with Kube(kubeconfig, directory=spec.root) as kube:
        live, orders = LiveObjects(kube), replace(orders, kubeconfig=kubeconfig)
        is_afresh = has_moved(spec, AppsRecord.read(saved).cluster, live)
        with_engine = published and not is_afresh and thorough and own_python.takes_the_engine(session, "apps", saved)
        if with_engine and not orders.selection:
            return own_python.preview(_masked(session), orders)
        update = _work_out(session, live, Snapshot() if is_afresh else saved, orders, thorough and not with_engine)
    known = {*update.survey.declared.needs, *saved, *(each.expected.address for each in update.changes.seen.verdicts)}
    if with_engine:
        orders, flags = _skipping(Due(update), orders)
        return replace(own_python.preview(_masked(session), orders, *flags), known=known)
    warnings = update.changes.warnings
    if saved.is_busy:
        warnings.append(f"an interrupted run left operations pending. `kubestrata unlock {spec.name}` clears them.")
    notes = [*[_MOVED] * is_afresh, *update.survey.notes, *_unknown_python(session)]
    report = ProgramReport(notes=notes, left_out=update.changes.passed_by)
    outcome = Outcome(update.changes.shown, report, warnings, is_open=bool(spec.apps.python), known=known)
    return outcome.with_warnings_said() if thorough else outcome


def _states(session: Session) -> tuple[Snapshot, Snapshot]:
    """The apps' and the cluster's. Decrypting takes a run of Pulumi, so it is done only if a plan needs the secrets."""

    def of_the_apps(stack: Stack) -> Snapshot:
        saved = stack.snapshot()
        has_secrets = Applied.read(saved, AppsRecord.read(saved).cluster).with_secrets or ORIGINALS in saved
        return stack.snapshot(decrypted=True) if has_secrets else saved

    with ThreadPoolExecutor() as pool:
        reading = pool.submit(of_the_apps, session.stack("apps"))
        require_no_restore(session.spec.name, below := session.stack("cluster").snapshot(decrypted=True))
    return reading.result(), below


def _work_out(session: Session, live: LiveObjects, saved: Snapshot, orders: Orders, thorough: bool) -> AppsUpdate:
    project, spec = session.project, session.spec
    ctx = Situation(project, spec, session.stack("apps").secrets(), saved, Unheard(), is_preview=True)
    sandbox = bool(session.stack("cluster").snapshot().stack_outputs.get("sandbox"))
    return work_out(ctx, live, owner(project, spec), sandbox=sandbox, thorough=thorough, selection=orders.selection)


def _skipping(due: Due, orders: Orders) -> tuple[Orders, list[str]]:
    """The orders and the flags by which the program and the engine leave the same resources alone."""
    saved = due.update.ctx.saved
    for share in (due.share(), due.share(sparingly=True)):
        urns = (saved[each].urn if each in saved else f"urn:**::{each}" for each in share.skipped)
        if sum(map(len, flags := own_python.excluding(*urns))) < os.sysconf("SC_ARG_MAX") // 2:
            break
    return replace(orders, share=share), flags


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
        changes = unborn.from_the_file(spec, session.stack("apps").secrets(), owner(session.project, spec))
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


def up_apps(session: Session, orders: Orders, spared: Sequence[str] = ()) -> Outcome:
    """`spared` are the URNs that the plan left out."""
    stack = _masked(session)
    if (
        not stack.snapshot()
        and not orders.selection
        and "kubeconfig" in session.stack("cluster").snapshot().stack_outputs
    ):
        return _update(session, orders, Snapshot(), [])
    saved, kubeconfig = _states(session)[0], session.kubeconfig()
    with Kube(kubeconfig, directory=session.project.root) as kube:
        live, flags = LiveObjects(kube), own_python.excluding(*spared)
        if has_moved(session.spec, AppsRecord.read(saved).cluster, live):
            say(_MOVED)
            forget_cluster(stack)
            saved = stack.snapshot()
        is_whole = not saved or locks.holder(stack.saved) or own_python.takes_the_engine(session, "apps", saved)
        if orders.selection or not is_whole:
            due = Due(_work_out(session, live, saved, orders, thorough=False))
            if not is_whole and not due.needs_the_engine:
                return _with_nothing_to_write(due.update)
            orders, skipping = _skipping(due, orders)
            flags += skipping
    return _update(session, orders, saved, flags)


def _update(session: Session, orders: Orders, saved: Snapshot, flags: list[str]) -> Outcome:
    # The engine rewrites the whole state after each step, which a large stack skips. Our objects carry our mark, so
    # they are found again after a killed run. Objects from the user's Python may carry no mark, and what a patch
    # overwrote is known to the state alone.
    objects, stack = session.spec.declared.objects.values(), session.stack("apps")
    is_large = len(objects) > _CHECKPOINTED and not session.spec.apps.python
    if is_large and all(item.address in saved for item in objects if item.patch):
        outcome = stack.up(orders, {"PULUMI_SKIP_CHECKPOINTS": "true"}, *flags, f"--parallel={_AT_ONCE}")
    else:
        outcome = stack.up(orders, {}, *flags)
    if outcome.report.passed_over:
        raise KubestrataError(
            f"the engine saw nothing to do for {listed(outcome.report.passed_over)}. See `kubestrata plan`."
        )
    if outcome.report.verify_access:
        with Kube(session.kubeconfig(), directory=session.project.root) as kube:
            _require_promises(session.spec, LiveObjects(kube))
    return outcome


def _with_nothing_to_write(update: AppsUpdate) -> Outcome:
    """Makes the checks with which any update ends."""
    outcome = Outcome(warnings=update.changes.warnings)
    PodNetwork(replace(update, ctx=replace(update.ctx, log=outcome))).require_ready(())
    outcome.with_warnings_said()
    if not update.changes.left_out:
        _require_promises(update.ctx.spec, update.survey.live)
    return outcome


def _require_promises(spec: Spec, live: LiveObjects) -> None:
    if broken := broken_promises(live, spec.apps.access):
        raise KubestrataError("\n".join(broken))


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
