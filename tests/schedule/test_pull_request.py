"""`pr plan` and `pr apply` with made-up plans, against stand-ins for GitHub and GitLab."""

import os
from types import SimpleNamespace

import pytest
from click.testing import CliRunner

from kubestrata import __version__
from kubestrata.base.changes import Change
from kubestrata.base.errors import KubestrataError, Refused
from kubestrata.base.selection import EVERYTHING
from kubestrata.cli import cli
from kubestrata.cli.commands import pr
from kubestrata.engine.planning import Plan
from kubestrata.engine.plans.file import SavedPlan
from kubestrata.schedule import pull_request
from tests.schedule.receivers import serve_receivers


@pytest.fixture(params=["github", "gitlab"])
def ci(request, site, monkeypatch):
    def save(session, only):
        if isinstance(ci.wanted, Exception):
            raise ci.wanted
        plan = Plan([Change("lab-apps", f"namespace/{name}", "create") for name in ci.wanted])
        empty = {"charts": [], "steps": [], "notes": [], "sources": {}, "states": {}, "python": {}}
        about = {"version": __version__, "cluster": "lab", "only": None, "selection": EVERYTHING, "what_if": False}
        return plan, SavedPlan(**about, **empty, approval=plan.approval)

    def apply(review):
        if ci.refusal:
            raise Refused(ci.refusal)
        ci.applied += review.saved.approval.changes
        return "lab is up."

    def run(step, **variables):
        env = receivers.job(request.param, ci.runs, "b" * 40 if step == "apply" else None) | variables
        return CliRunner().invoke(cli, ["pr", step], env=env, standalone_mode=False, catch_exceptions=False)

    def plan(*wanted):
        ci.wanted, ci.runs = wanted[0] if wanted and isinstance(wanted[0], Exception) else wanted, ci.runs + 1
        code = run("plan").return_value
        ci.pull.upload(ci.runs, site.root / "kubestrata-plans")
        return code

    def merge(approved=True):
        ci.pull.merged_as, ci.pull.approvals = "b" * 40, ["approved" if approved else "rejected"]
        return run("apply", CI_JOB_MANUAL="true" if approved else None).stdout

    for name in [name for name in os.environ if name.startswith(("GITHUB_", "GITLAB_", "CI_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("PULUMI_BACKEND_URL", "s3://bucket")
    monkeypatch.setenv("PULUMI_CONFIG_PASSPHRASE", "x")
    monkeypatch.chdir(site.root)
    monkeypatch.setattr(pull_request, "save_plan", save)
    monkeypatch.setattr(pr, "apply_saved", apply)
    site.write("clusters/lab.yaml", {"cluster": {"kubeconfig": "${secret.k}"}})
    with serve_receivers() as receivers:
        ci = SimpleNamespace(pull=receivers.pull, runs=0, applied=[], refusal="", plan=plan, merge=merge, run=run)
        yield ci


def test_one_comment_follows_the_branch_and_its_plan_is_applied_only_after_an_approval(ci):
    theirs = {"id": 0, "user": {"login": "someone"}, "author": {"id": 1}}
    ci.pull.comments += [theirs | {"body": f"<!-- kubestrata plan site {'a' * 40} 1 empty -->"}] * 150
    assert [ci.plan("first"), ci.plan("second")] == [0, 0]
    (ours,) = ci.pull.comments[150:]
    assert ("namespace/second" in ours["body"], "namespace/first" in ours["body"]) == (True, False)
    assert "from no pull request" in ci.run("apply").stdout
    assert ("waits for an approval" in ci.merge(approved=False), ci.applied) == (True, [])
    assert "waits for an approval" in ours["body"]
    ci.merge()
    assert (ci.applied, len(ci.pull.comments)) == (["lab-apps create namespace/second"], 151)
    assert ("This plan is applied." in ours["body"], "namespace/second" in ours["body"]) == (True, True)


def test_a_plan_without_changes_needs_no_approval(ci):
    ci.plan()
    assert "no change" in ci.merge(approved=False)


@pytest.mark.parametrize(
    ("mishap", "message"),
    [
        (lambda ci: setattr(ci.pull, "head", "c" * 40), "has no plan without errors"),
        (lambda ci: ci.plan(KubestrataError("no route")), "has no plan without errors"),
        (lambda ci: ci.pull.artifacts.clear(), "has expired"),
        (lambda ci: ci.pull.artifacts.update({"2": ci.pull.artifacts["1"]}), "does not hold the plans"),
        (lambda ci: ci.pull.artifacts.update({"2": b"cut"}), "does not hold the plans"),
        (lambda ci: setattr(ci, "refusal", "the saved plan no longer holds"), "no longer holds"),
    ],
)
def test_any_other_plan_than_the_one_shown_is_not_applied_and_the_comment_says_why(ci, mishap, message):
    ci.plan("first")
    ci.plan("second")
    mishap(ci)
    with pytest.raises(KubestrataError, match=message):
        ci.merge()
    assert (ci.applied, message in ci.pull.comments[0]["body"]) == ([], True)
