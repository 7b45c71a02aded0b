"""CI's story with state in a real S3 server: the workflow's own commands, saved plans and the lock.

The tests share one cluster and run in order.
"""

import json
import os
import re
import subprocess
import sys
import sysconfig
import time
from dataclasses import dataclass
from pathlib import Path

import pytest
from hatchling.builders.wheel import WheelBuilder

from kubestrata.base.layout import PROGRAM
from kubestrata.kube.client import Kube
from tests.schedule.receivers import Receivers, serve_receivers
from tests.schedule.runner import Runner, commit, git
from tests.support.project import Site
from tests.support.s3 import S3, serve_s3

pytestmark = pytest.mark.engine
PASSPHRASE = "passphrase-marker"
TEAM = "/api/v1/namespaces/team"
# Holds an update, and with it the lock, for as long as the folder GATE is there.
EXTRA = """
import os, pathlib, time
import pulumi

def build(ctx):
    pulumi.Stash("motto", input=pulumi.Output.secret((ctx.project.root / "motto.txt").read_text()))
    if "GATE" in os.environ:
        gate = pathlib.Path(os.environ["GATE"])
        (gate / str(os.getpid())).touch()
        while gate.exists():
            time.sleep(0.1)
"""


@dataclass
class World:
    laptop: Site
    s3: S3
    kube: Kube
    receivers: Receivers
    runner: Runner

    def clone(self, folder):
        git(self.laptop.root, "clone", ".", folder)
        return Site(folder, dict(self.laptop.env))

    def label(self, **labels):
        self.kube.patch(TEAM, {"metadata": {"labels": labels}})


@pytest.fixture(scope="module")
def world(tmp_path_factory, control_plane):
    folder = tmp_path_factory.mktemp("ci")
    with serve_s3(folder / "s3") as s3, serve_receivers() as receivers, Kube(control_plane.kubeconfig) as kube:
        wheel = Path(
            next(WheelBuilder(str(PROGRAM)).build(directory=str(folder / "home/vendor"), versions=["standard"]))
        )
        Site(folder).run("init", "home", "--backend", s3.backend(), "--source", f"./vendor/{wheel.name}")
        Site(folder).run("init", "home", "--ci", "gitlab", "--source", f"./vendor/{wheel.name}")
        laptop = Site(folder / "home", s3.environment | {"PULUMI_CONFIG_PASSPHRASE": PASSPHRASE})
        (laptop.root / "clusters/sandbox.yaml").unlink()
        team = {"labels": {"owner": "platform"}}
        cluster = {"kubeconfig": "${secret.kubeconfig}", "python": ["extras/extra.py"]}
        laptop.write("clusters/lab.yaml", {"cluster": cluster, "apps": {"namespaces": {"team": team}}})
        laptop.write("extras/extra.py", EXTRA)
        laptop.write("motto.txt", "first-marker")
        laptop.run("secret", "set", "kubeconfig", stdin=control_plane.kubeconfig)
        commit(laptop.root)
        machine = receivers.environment
        secrets = s3.credentials | {"PULUMI_CONFIG_PASSPHRASE": PASSPHRASE}
        secrets["KUBESTRATA_WEBHOOK_URL"] = machine.pop("KUBESTRATA_WEBHOOK_URL")
        context = {f"secrets.{name}": value for name, value in secrets.items()}
        context["github.token"] = machine.pop("GITHUB_TOKEN")
        context["github.event.number"] = receivers.pull.NUMBER
        context["github.event.pull_request.head.sha"] = receivers.pull.head
        # pip installs the wheel and may ask no index; its dependencies are borrowed from the tests' environment.
        machine |= dict.fromkeys(["PIP_NO_INDEX", "PIP_NO_DEPS", "PIP_IGNORE_INSTALLED"], "1")
        machine["PYTHONPATH"] = sysconfig.get_path("purelib")
        machine["PATH"] = os.pathsep.join([str(Path(sys._base_executable).parent), "/usr/bin", "/bin"])
        yield World(laptop, s3, kube, receivers, Runner(laptop.root, folder / "runner", context, machine))


def test_a_pull_request_gets_its_preview_from_the_installed_package(world):
    job = world.runner.run("preview", {"GITHUB_RUN_ID": "1"})
    assert job.code == 0, job
    assert "| `lab-apps` | create | `namespace/team` |" in job.summary
    assert list((world.runner.folder / "temp/kubestrata").glob("lib/*/site-packages/kubestrata/stacks"))
    (comment,) = world.receivers.pull.comments
    assert (job.summary.strip() in comment["body"], "marker" in comment["body"], world.receivers.writes) == (
        True,
        False,
        [],
    )


def test_a_first_plan_is_applied_from_another_clone_and_only_as_it_was(world, tmp_path):
    file = tmp_path / "lab.plan"
    world.laptop.run("plan", "--out", file)
    assert "marker" not in file.read_text()
    clone, before = world.clone(tmp_path / "clone"), world.s3.contents()
    clone.write("motto.txt", "second")
    assert "what your Python declares has changed" in clone.run("up", "--plan", file, code=1).stderr
    assert (world.s3.contents(), world.kube.get(TEAM)) == (before, None)
    clone.write("motto.txt", "first-marker")
    clone.run("up", "--plan", file)
    assert world.kube.get(TEAM)["metadata"]["labels"]["owner"] == "platform"
    assert "the state of lab-apps has changed" in clone.run("up", "--plan", file, code=1).stderr


def test_drift_opens_the_alert_and_leaves_the_state_alone(world):
    world.label(owner="someone-else")
    before = world.s3.contents()
    job = world.runner.run("check")
    assert job.code == 0, job
    (issue,) = world.receivers.issues
    assert issue["state"] == "open"
    assert "`someone-else`" in job.summary
    assert "| `lab-apps` | update | `namespace/team` |" in job.summary
    assert job.summary.strip() in issue["body"]
    assert "marker" not in job.summary + job.log + str(world.receivers.posts)
    assert world.s3.contents() == before


def test_of_two_ups_at_once_one_proceeds_and_a_check_meanwhile_says_so(world, tmp_path):
    gate = tmp_path / "gate"
    gate.mkdir()
    clones = [world.clone(tmp_path / name) for name in "ab"]

    def start(site):
        env = site.environment | {"GATE": str(gate)}
        return subprocess.Popen(site.argv("up", "--yes"), cwd=site.root, env=env, stderr=subprocess.PIPE, text=True)

    ups = [start(site) for site in clones]
    try:
        while len(list(gate.iterdir())) + sum(up.poll() is not None for up in ups) < len(ups) or not any(
            gate.iterdir()
        ):
            if all(up.poll() is not None for up in ups):  # each saw the other's lock
                assert len(ups) == 2, ups[-1].stderr.read()
                ups.append(start(clones[0]))
            time.sleep(0.1)
        assert len(list(gate.iterdir())) == 1
        (winner,) = (up for up in ups if up.poll() is None)
        for loser in (up for up in ups if up is not winner):
            assert (loser.returncode, "lab-cluster is locked by" in loser.stderr.read()) == (1, True)
        report = json.loads(world.laptop.run("drift", "--json", code=1).stdout)
        assert (report["findings"], "running" in report["errors"][0]) == ([], True)
        job = world.runner.run("check")
        assert (job.code, "running" in job.summary, "Plan of" in job.summary) == (1, True, False)
        assert [(issue["state"], issue["title"]) for issue in world.receivers.issues] == [
            ("open", "kubestrata: home: 1 error")
        ]
    finally:
        gate.rename(tmp_path / "opened")
        logs = [up.communicate()[1] for up in ups]
    assert winner.returncode == 0, logs


def test_the_repair_closes_the_alert(world):
    job = world.runner.run("check")
    assert job.code == 0, job
    assert [issue["state"] for issue in world.receivers.issues] == ["closed"]
    assert world.receivers.statuses == ["drift", "error", "clean"]


@pytest.mark.parametrize("forge", ["github", "gitlab"])
def test_the_plan_in_the_comment_is_applied_after_the_merge_and_an_approval(world, forge):
    def run(job, merged=None, **variables):
        variables |= world.receivers.job(forge, 2, merged)
        if forge == "gitlab":
            return world.runner.run_gitlab(f"kubestrata-{job}", variables)
        return world.runner.run(job, {name: value for name, value in variables.items() if name.startswith("GITHUB_")})

    file, pull = world.laptop.root / "clusters/lab.yaml", world.receivers.pull
    file.write_text(re.sub(r"owner: \w+", f"owner: {forge}", file.read_text()))
    commit(world.laptop.root)
    job = run("preview")
    assert (job.code, f"→ {forge}" in pull.comments[0]["body"]) == (0, True), job
    pull.upload(2, job.artifact, "kubestrata-plans/" * (forge == "gitlab"))
    pull.merged_as, pull.approvals = "b" * 40, ["approved"]
    job = run("apply", pull.merged_as, CI_JOB_MANUAL="true")
    assert (job.code, world.kube.get(TEAM)["metadata"]["labels"]["owner"]) == (0, forge), job
    assert ["This plan is applied." in each["body"] for each in pull.comments] == [True]
