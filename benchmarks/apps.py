"""Times kubestrata beside OpenTofu on one API server, for 1, 25 and 250 teams and one Helm release.

It also weighs `plan` at 1,000 teams. On an idle machine: python -m benchmarks.apps [TEAMS ...]
"""

import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from string import Template
from typing import Any, NamedTuple

import psutil

from kubestrata.base.layout import EXAMPLES
from kubestrata.sandbox.plane import ControlPlane
from tests.support.project import Site
from tests.support.tofu import Tofu

RUNS = 3
MANY = 1000
STYLES = ("for_each", "flat")
DRIFT, QUIET, PLAN, UP, FIRST = "Drift check", "Plan, nothing changed", "Plan of one edit", "Up of one edit", "First up"
AIMS = {
    DRIFT: {1: 1.0, 250: 0.1},
    QUIET: {1: 1.25, 250: 0.15},
    PLAN: {1: 1.5, 250: 0.2},
    UP: {1: 2.5, 250: 0.5},
    FIRST: {1: 3.5, 250: 0.45},
}
Times = dict[str, list[float]]
"""For each job, our seconds and then Tofu's in each style."""
RULE = {"api_groups": ["apps"], "resources": ["deployments"], "verbs": ["get", "list", "create"]}
TEAM = Template("""
resource "kubernetes_namespace_v1" "$label" {
  $loop
  metadata {
    name   = $name
    labels = { owner = $name, tier = $name == "$first" ? "$tier" : "a" }
  }
}
resource "kubernetes_service_account_v1" "$label" {
  $loop
  metadata {
    name      = "deployer"
    namespace = kubernetes_namespace_v1.$own.metadata[0].name
  }
}
resource "kubernetes_role_v1" "$label" {
  $loop
  metadata {
    name      = "deploy"
    namespace = kubernetes_namespace_v1.$own.metadata[0].name
  }
  rule {
    api_groups = ["apps"]
    resources  = ["deployments"]
    verbs      = ["get", "list", "create"]
  }
}
resource "kubernetes_role_binding_v1" "$label" {
  $loop
  metadata {
    name      = "deploy"
    namespace = kubernetes_namespace_v1.$own.metadata[0].name
  }
  role_ref {
    api_group = "rbac.authorization.k8s.io"
    kind      = "Role"
    name      = kubernetes_role_v1.$own.metadata[0].name
  }
  subject {
    kind      = "ServiceAccount"
    name      = "deployer"
    namespace = kubernetes_namespace_v1.$own.metadata[0].name
  }
}
""")
RELEASE = Template("""
resource "helm_release" "hello" {
  name      = "hello"
  namespace = kubernetes_namespace_v1.$own.metadata[0].name
  chart     = "./hello"
  wait      = false
}
""")


class Cost(NamedTuple):
    seconds: float
    megabytes: float


def cluster_file(teams: int, tag: str, tier: str = "a") -> dict[str, Any]:
    """The edit is the first team's `tier`."""
    names = [f"ours-{tag}-{n}" for n in range(teams)]
    labels = [{"owner": name, "tier": "a" if n else tier} for n, name in enumerate(names)]
    contents = {"service_accounts": {"deployer": None}, "roles": {"deploy": [RULE]}}
    apps = {
        "namespaces": {name: {"labels": labels[n], **contents} for n, name in enumerate(names)},
        "access": {n: {"service_accounts": [f"{n}/deployer"], "role": "deploy", "namespaces": [n]} for n in names},
        "releases": {"hello": {"chart": "./charts/hello", "namespace": names[0], "wait": False}},
    }
    return dict(json.loads(json.dumps({"cluster": {"kubeconfig": "admin.kubeconfig"}, "apps": apps})))  # no aliases


def module(teams: int, tag: str, style: str, tier: str = "a") -> str:
    """With `for_each`, as most would write it; or `flat`, a block for each object, which Tofu is fastest with."""
    names = [f"{style.replace('_', '-')}-{tag}-{n}" for n in range(teams)]
    edit = {"first": names[0], "tier": tier}
    if style == "flat":
        blocks = (TEAM.substitute(edit, label=name, loop="", name=f'"{name}"', own=name) for name in names)
        return "".join(blocks) + RELEASE.substitute(own=names[0])
    loop = f"for_each = toset({json.dumps(names)})"
    team = TEAM.substitute(edit, label="team", loop=loop, name="each.key", own="team[each.key]")
    return team + RELEASE.substitute(own=f'team["{names[0]}"]')


def run(argv: Sequence[str], folder: Path, env: Mapping[str, str], code: int = 0, *, weigh: bool = False) -> Cost:
    """With `weigh`, also the peak of the whole process tree's resident memory, which takes time of its own."""
    peak, start = 0, time.monotonic()
    child = psutil.Popen(argv, cwd=folder, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)

    def watch() -> None:
        nonlocal peak
        while child.returncode is None:
            try:
                peak = max(peak, sum(each.memory_info().rss for each in (child, *child.children(recursive=True))))
            except psutil.Error:
                continue
            time.sleep(0.01)

    if weigh:
        threading.Thread(target=watch, daemon=True).start()
    output = child.communicate()[0]
    if child.returncode != code:
        raise SystemExit(f"{argv} exited {child.returncode}, not {code}:\n{output[-3000:]}")
    return Cost(time.monotonic() - start, peak / 1e6)


def empty_program(site: Site) -> float:
    folder = site.root.parent / "empty"
    folder.mkdir()
    (folder / "Pulumi.yaml").write_text("name: empty\nruntime: python\n")
    (folder / "__main__.py").write_text("import pulumi\n")
    site.shell("pulumi", "-C", folder, "stack", "init", "empty")
    argv = ["pulumi", "up", "--yes", "--skip-preview", "--stack", "empty"]
    return statistics.median(run(argv, folder, site.environment | site.exports).seconds for _ in range(RUNS))


class Contest:
    """The same apps three times over: ours, and Tofu's in each style."""

    def __init__(self, teams: int, folder: Path, plane: ControlPlane, styles: Sequence[str] = STYLES) -> None:
        self.teams, self.tag, self.site = teams, folder.name, Site.create(folder / "site")
        self.site.copy_examples("charts/hello")
        kubeconfig = self.site.write("admin.kubeconfig", plane.kubeconfig)
        self.tofus = {style: Tofu(folder / style).connect(kubeconfig) for style in styles}
        self.edit("a")
        for tofu in self.tofus.values():
            shutil.copytree(EXAMPLES / "charts/hello", tofu.folder / "hello")
            tofu.run("validate")
        self.ours("validate")

    def edit(self, tier: str) -> None:
        self.site.write("clusters/lab.yaml", cluster_file(self.teams, self.tag, tier))
        for style, tofu in self.tofus.items():
            (tofu.folder / "main.tf").write_text(module(self.teams, self.tag, style, tier))

    def ours(self, *arguments: str, code: int = 0, weigh: bool = False) -> Cost:
        return run(self.site.argv(*arguments), self.site.root, self.site.environment, code, weigh=weigh)

    def theirs(self, *arguments: str, code: int = 0) -> list[float]:
        return [run(each.argv(*arguments), each.folder, each.environment, code).seconds for each in self.tofus.values()]

    def up(self) -> list[float]:
        return [self.ours("up", "--yes").seconds, *self.theirs("apply", "-auto-approve")]

    def round(self, tier: str) -> Times:
        quiet = self.theirs("plan", "-detailed-exitcode")
        times = {
            DRIFT: [self.ours("drift").seconds, *quiet],
            QUIET: [self.ours("plan", "--detailed-exitcode").seconds, *quiet],
        }
        self.edit(tier)
        ours = self.ours("plan", "--detailed-exitcode", code=2).seconds
        return times | {PLAN: [ours, *self.theirs("plan", "-detailed-exitcode", code=2)], UP: self.up()}


def measure(teams: int, folder: Path, plane: ControlPlane) -> Times:
    """Medians. A first `up` of many teams is long and even, and is timed once."""
    contests = (Contest(teams, folder / f"{teams}-{n}", plane) for n in range(RUNS if teams < 100 else 1))
    firsts = [(contest, contest.up()) for contest in contests]
    rounds = [firsts[0][0].round(f"edit-{n}") for n in range(RUNS)]
    samples = {title: [each[title] for each in rounds] for title in rounds[0]} | {FIRST: [each for _, each in firsts]}
    print(f"{teams} teams, at load {os.getloadavg()[0]:.1f}: {json.dumps(samples)}", file=sys.stderr, flush=True)
    return {title: list(map(statistics.median, zip(*each, strict=True))) for title, each in samples.items()}


def weights(folder: Path, plane: ControlPlane) -> str:
    contest = Contest(MANY, folder / "many", plane, styles=())
    contest.ours("up", "--yes")
    contest.edit("b")
    plan, drift = contest.ours("plan", weigh=True), contest.ours("drift", weigh=True)
    return (
        f"At {MANY} teams, all processes peak at {plan.megabytes:.0f} MB (plan) and {drift.megabytes:.0f} MB (drift)."
    )


def table(results: Mapping[int, Times]) -> str:
    head = ["Teams", "Job", "Ours", "Tofu, for_each", "Ratio", "Aim", "Tofu, flat", "Ratio"]
    rows = [head, ["---"] * len(head)]
    for teams, times in results.items():
        for title, (ours, each, flat) in times.items():
            aim = str(AIMS[title].get(teams, ""))
            beside = [(f"{theirs:.2f} s", f"{ours / theirs:.2f}") for theirs in (each, flat)]
            rows.append([str(teams), title, f"{ours:.2f} s", *beside[0], aim, *beside[1]])
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def main() -> None:
    sizes = [int(each) for each in sys.argv[1:]]
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package has its bytecode
    with tempfile.TemporaryDirectory() as scratch:
        plane = ControlPlane(Path(scratch, "plane"))
        try:
            plane.start_all("1.33.4")
            print(table({teams: measure(teams, Path(scratch), plane) for teams in sizes or [1, 25, 250]}), flush=True)
            site = Site.create(Path(scratch, "bare", "site"))
            print(f"\nAn update of an empty Pulumi program takes {empty_program(site):.2f} s.", flush=True)
            print("" if sizes else weights(Path(scratch), plane))
        finally:
            plane.remove()


if __name__ == "__main__":
    main()
