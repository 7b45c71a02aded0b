"""What `plan` prints. Each function returns the exit code of --detailed-exitcode."""

import json
from pathlib import Path

from kubestrata.base.console import say
from kubestrata.base.errors import KubestrataError
from kubestrata.base.selection import Selection
from kubestrata.cli.options import result, wants_colour
from kubestrata.engine.planning import make_plan
from kubestrata.engine.plans.file import require_room
from kubestrata.engine.plans.review import save_plan
from kubestrata.engine.session import Session
from kubestrata.schedule.actions import require_shared_state
from kubestrata.schedule.results import Results, preview
from kubestrata.schedule.summary import render
from kubestrata.spec.load import Layer
from kubestrata.spec.project import Project


def plan_one(
    session: Session, only: Layer | None, selection: Selection, form: str, out: Path | None, *, full: bool
) -> int:
    if out:
        require_room(out)
    plan, saved = save_plan(session, only, selection) if out else (make_plan(session, only, selection=selection), None)
    if form == "markdown":
        result(render(Results(plans={session.spec.name: plan}), form))
    elif form == "json":
        result(json.dumps(plan.as_json(), indent=2))
    else:
        result(plan.as_text(full=full, colour=wants_colour()))
    if out and saved:
        saved.write(out)
        refused = f"warning: `up` will refuse {out}: --set is for previews."
        say(refused if session.settings else f"Next: kubestrata up --plan {out}")
    return 2 if plan.changes else 0


def plan_all(project: Project, only: Layer | None, form: str, *, full: bool) -> int:
    try:
        require_shared_state(project)
        results = preview(project, project.cluster_names or [project.choose(None)], only)
    except KubestrataError as error:
        results = Results(failures=[(project.root.name, str(error))])
    result(render(results, form, full=full, colour=wants_colour()))
    return results.exit_code
