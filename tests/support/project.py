"""A user's project in a temporary folder, driven through the real command line."""

import json
import os
import shlex
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path

import yaml

from kubestrata.base.layout import EXAMPLES
from kubestrata.spec.scaffold import write_project


@dataclass
class Site:
    root: Path
    env: dict = field(default_factory=dict)
    prefix: list = field(default_factory=list)
    """Put before every command, such as one that enters a network namespace."""

    @classmethod
    def create(cls, root, **options):
        write_project(root, starter=None)
        return cls(root, {"XDG_STATE_HOME": str(root.parent / "state")}, **options)

    def write(self, file, content):
        path = self.root / file
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content if isinstance(content, str) else yaml.safe_dump(content, sort_keys=False))
        return path

    def copy_examples(self, *names):
        for name in names:
            for path in [EXAMPLES / name, *(EXAMPLES / name).rglob("*")]:
                if path.is_file():
                    self.write(path.relative_to(EXAMPLES), path.read_text())

    @property
    def environment(self):
        """The test's own environment never chooses the state or the cluster."""
        inherited = {k: v for k, v in os.environ.items() if not k.startswith(("PULUMI_", "KUBECONFIG", "PROXMOX_"))}
        return inherited | self.env

    def argv(self, *arguments):
        return [*self.prefix, sys.executable, "-m", "kubestrata", *arguments]

    def _run(self, argv, code, env, stdin):
        done = subprocess.run(argv, cwd=self.root, env=env, input=stdin, capture_output=True, text=True)
        done.output = done.stdout + done.stderr
        assert code is None or done.returncode == code, f"{argv} exited {done.returncode}:\n{done.output}"
        return done

    def run(self, *arguments, code=0, stdin=""):
        """Runs kubestrata and checks its exit code, and that it shows no traceback."""
        done = self._run(self.argv(*arguments), code, self.environment, stdin)
        assert "Traceback" not in done.output, done.output
        return done

    def up(self, *arguments, code=0):
        return self.run("up", "--yes", *arguments, code=code)

    def plan(self, *arguments):
        done = self.run("plan", "--json", "--detailed-exitcode", *arguments, code=None)
        assert done.returncode in (0, 2), done.output
        plan = json.loads(done.stdout)
        assert done.returncode == (2 if plan["changes"] else 0)
        return plan

    def changes(self, *arguments):
        """The plan as {address: action}, without what is part of a release's change."""
        changes = self.plan(*arguments)["changes"]
        addresses = {change["address"] for change in changes}
        return {change["address"]: change["action"] for change in changes if change["release"] not in addresses}

    def shell(self, *argv, code=0, stdin=""):
        """Runs a tool such as pulumi, kubectl or helm under `kubestrata env`."""
        if not hasattr(self, "exports"):
            self.exports = dict(shlex.split(line)[1].split("=", 1) for line in self.run("env").stdout.splitlines())
        return self._run([*self.prefix, *map(str, argv)], code, self.environment | self.exports, stdin)
