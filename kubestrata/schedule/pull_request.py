"""A pull request's one comment, and the saved plans that it shows."""

import hashlib
import io
import re
import zipfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from urllib.parse import quote

from kubestrata.base.console import say
from kubestrata.base.data import Object
from kubestrata.base.errors import KubestrataError
from kubestrata.engine.plans.file import SavedPlan
from kubestrata.engine.plans.review import Review, save_plan
from kubestrata.engine.session import Session
from kubestrata.schedule.actions import require_shared_state
from kubestrata.schedule.forges import ARTIFACT, Forge
from kubestrata.schedule.results import Results
from kubestrata.schedule.summary import COMMENT_LIMIT, as_list, as_markdown, shortened
from kubestrata.spec.project import Project

_PLAN = "\n\n<!-- the plan -->\n\n"
_AGAIN = "Open another pull request, which may be empty, and review its plan; or run `kubestrata up`."


@dataclass
class Comment:
    """Its first line says which commit was planned, by which run, and has a digest of the saved plans."""

    forge: Forge
    number: str
    subject: str
    """The project, since a repository may have several."""

    @property
    def _mark(self) -> str:
        return f"<!-- kubestrata plan {quote(self.subject)} "

    @cached_property
    def _found(self) -> Object | None:
        return next(
            (each for each in self.forge.own_comments(self.number) if each["body"].startswith(self._mark)), None
        )

    @property
    def facts(self) -> list[str]:
        found = self._found and re.match(r"(\w+) (\d+) (\w+) -->", self._found["body"].removeprefix(self._mark))
        return list(found.groups()) if found else ["", "", ""]

    def write(self, facts: list[str], status: str, plan: str) -> None:
        body = f"{self._mark}{' '.join(facts)} -->\n{shortened(status, 3000)}{_PLAN}{plan}"
        self.forge.comment(self.number, body, self._found)

    def say(self, status: str) -> None:
        if self._found:
            self.write(self.facts, status, self._found["body"].partition(_PLAN)[2])


def _digest(files: Mapping[str, bytes]) -> str:
    return hashlib.sha256(repr(sorted(files.items())).encode()).hexdigest()


def publish(project: Project, forge: Forge, subject: str, folder: Path) -> Results:
    """Saves every cluster's plan in the folder, for the job's artifact, and shows them in the comment."""
    (number, head, run), results, files = forge.under_review(), Results(), {}
    try:
        require_shared_state(project)
        names = project.cluster_names or [project.choose(None)]
    except KubestrataError as error:
        names, results = [], Results(failures=[(subject, str(error))])
    folder.mkdir(exist_ok=True)
    for name in names:
        try:
            results.plans[name], saved = save_plan(Session.open(project, name), None)
        except KubestrataError as error:
            results.failures.append((name, str(error)))
            continue
        saved.write(file := folder / f"{name}.plan")
        files[file.name] = file.read_bytes()
    fate = (
        "It has errors, and will not be applied" if results.errors else "After the merge and an approval, it is applied"
    )
    status = f"This is the plan of {head[:10]}. {fate if results.exit_code else 'There is nothing to apply'}."
    facts = [head, run, "failed" if results.errors else _digest(files) if results.exit_code else "empty"]
    Comment(forge, number, subject).write(facts, status, shortened(as_markdown(results), COMMENT_LIMIT))
    return results


def apply_merged(project: Project, forge: Forge, subject: str, apply: Callable[[Review], str]) -> str:
    """Applies what the comment of the merged pull request shows, and says there how that went."""
    require_shared_state(project)
    if not (merged := forge.merged()):
        return "This commit came from no pull request, so there is no reviewed plan to apply."
    comment, done = Comment(forge, merged.number, subject), list[str]()
    head, run, digest = comment.facts
    if (head, digest) == (merged.head, "empty"):
        return "The reviewed plan has no change."
    try:
        if head != merged.head or digest == "failed":
            raise KubestrataError(f"the last commit of the pull request has no plan without errors. {_AGAIN}")
        if not forge.is_approved():
            comment.say(waiting := f"This plan waits for an approval. {forge.HOW_TO_APPROVE}")
            return waiting
        reviews = [
            Review.open(plan, project, None, None) for plan in _plans(forge, run, digest) if plan.approval.changes
        ]
        for review in reviews[1:]:  # so that no cluster is changed while another's plan has gone stale
            review.before_any_update()
        for review in reviews:
            done.append(apply(review))
            say(done[-1])
    except KubestrataError as error:
        comment.say(f"**Applying this plan has failed.**\n\n{as_list([*done, *str(error).splitlines()])}")
        raise
    comment.say(f"**This plan is applied.**\n\n{as_list(done)}")
    return "The reviewed plan is applied."


def _plans(forge: Forge, run: str, digest: str) -> list[SavedPlan]:
    if not (archive := forge.artifact(run)):
        raise KubestrataError(f"the artifact {ARTIFACT} with the saved plans has expired. {_AGAIN}")
    try:
        with zipfile.ZipFile(io.BytesIO(archive)) as opened:
            files = {Path(name).name: opened.read(name) for name in opened.namelist() if name.endswith(".plan")}
    except zipfile.BadZipFile:
        files = {}
    if _digest(files) != digest:
        raise KubestrataError(f"the artifact {ARTIFACT} does not hold the plans that the comment shows. {_AGAIN}")
    return [SavedPlan.parse(name, content) for name, content in sorted(files.items())]
