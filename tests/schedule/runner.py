"""Runs the shell steps of a job as a runner of GitHub Actions or of GitLab does, from a fresh clone."""

import os
import re
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

import yaml

from kubestrata.schedule.files import WORKFLOWS
from tests.support.s3 import NO_OTHER_LOGIN


def git(folder, *arguments):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.net"]
    subprocess.run(["git", "-C", folder, *identity, *arguments], check=True, capture_output=True)


def commit(folder):
    for command in (["init", "-q"], ["add", "."], ["commit", "-qm", "Change"]):
        git(folder, *command)


@dataclass
class Job:
    code: int
    summary: str
    log: str
    artifact: Path | None


@dataclass
class Runner:
    origin: Path
    folder: Path
    context: dict
    """The values of expressions such as `secrets.NAME`. Any other is empty."""
    machine: dict
    """The runner's own variables."""
    installed: bool = False

    def evaluate(self, text):
        def value(match):
            terms = (term.strip() for term in match[1].split("||"))
            values = (term.strip("'") if term.startswith("'") else self.context.get(term) for term in terms)
            return next(filter(None, values), "")

        return re.sub(r"\$\{\{(.*?)\}\}", value, text)

    def _clone(self):
        (self.folder / "temp").mkdir(parents=True, exist_ok=True)
        clone = Path(tempfile.mkdtemp(dir=self.folder))
        git(self.folder, "clone", self.origin, clone)
        kept = ("HOME", "XDG_CACHE_HOME", "XDG_STATE_HOME", "KUBESTRATA_CACHE", "KUBESTRATA_TOOL_SOURCES")
        return clone, {name: os.environ[name] for name in kept if name in os.environ} | NO_OTHER_LOGIN | self.machine

    def run_gitlab(self, name, variables):
        """One shell runs all of a job's lines, and has the project's variables as its own."""
        clone, env = self._clone()
        jobs = yaml.safe_load((clone / WORKFLOWS["gitlab"]).read_text())
        job = jobs[jobs[name]["extends"]] | jobs[name]
        stored = {
            key.removeprefix("secrets."): value for key, value in self.context.items() if key.startswith("secrets.")
        }
        env |= job["variables"] | stored | variables | {"CI_PROJECT_DIR": str(clone)}
        argv = ["bash", "-eo", "pipefail", "-c", "\n".join([*job["before_script"], *job["script"]])]
        done = subprocess.run(argv, cwd=clone, env=env, capture_output=True, text=True)
        artifact = next((clone / each for each in job.get("artifacts", {}).get("paths", ())), None)
        return Job(done.returncode, done.stdout, done.stdout + done.stderr, artifact)

    def run(self, job, variables=None):
        """Only the first job installs: the later ones find its virtual environment."""
        clone, env = self._clone()
        files = {"GITHUB_PATH": self.folder / "path", "GITHUB_OUTPUT": self.folder / "output"}
        files |= {"GITHUB_STEP_SUMMARY": clone.with_suffix(".md"), "RUNNER_TEMP": self.folder / "temp"}
        for file in files.values():
            file.touch()
        env |= variables or {}
        env |= {"GITHUB_ACTIONS": "true"} | {name: str(path) for name, path in files.items()}
        log, code, artifact = "", 0, None
        for step in yaml.safe_load((clone / WORKFLOWS["github"]).read_text())["jobs"][job]["steps"]:
            if "upload-artifact" in step.get("uses", ""):
                artifact = clone / step["with"]["path"]
            if "run" not in step or code or (step.get("id") == "install" and self.installed):
                continue
            path = os.pathsep.join([*files["GITHUB_PATH"].read_text().split("\n")[:-1], env["PATH"]])
            own = {name: self.evaluate(text) for name, text in step.get("env", {}).items()} | {"PATH": path}
            argv = ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", step["run"]]
            done = subprocess.run(argv, cwd=clone, env=env | own, capture_output=True, text=True)
            log, code = log + done.stdout + done.stderr, done.returncode
            self.installed |= not code
        return Job(code, files["GITHUB_STEP_SUMMARY"].read_text(), log, artifact)
