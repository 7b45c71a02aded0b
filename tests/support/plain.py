"""Plain `pulumi` as its users have it: a CLI on PATH, plugins in its home, a login, and no variable of ours."""

import json
import os
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from kubestrata import toolchain
from kubestrata.base.layout import PROGRAM
from kubestrata.toolchain import interpreter
from tests.support.project import Site


def examples():
    """The programs of docs/library.md."""
    return re.findall(r"```python\n(.*?)```", (PROGRAM / "docs/library.md").read_text(), re.DOTALL)


@dataclass
class Plain(Site):
    @classmethod
    def at(cls, root, **options):
        ours, home = toolchain.engine_environment(["command", "kubernetes"]), root.parent / f"{root.name}-pulumi"
        shutil.copytree(Path(ours["PULUMI_HOME"], "plugins"), home / "plugins", symlinks=True)
        for script in (each for each in home.glob("plugins/*/pulumi-*") if not each.is_symlink()):
            script.write_text(script.read_text().replace("${PULUMI_PYTHON_CMD:-python3}", sys.executable))
        (home / "bin").mkdir()
        (home / "bin/pulumi").symlink_to(shutil.which("pulumi", path=ours["PATH"]))
        (home / "bin/python3").symlink_to(Path(sys.executable).resolve())  # which has no kubestrata
        env = {
            "PATH": os.pathsep.join([str(home / "bin"), "/usr/bin", "/bin"]),
            "XDG_STATE_HOME": str(home / "copies"),
            "PULUMI_HOME": str(home),
            "PULUMI_CONFIG_PASSPHRASE": "plain",
            "PULUMI_SKIP_UPDATE_CHECK": "true",
            "PULUMI_DISABLE_AUTOMATIC_PLUGIN_ACQUISITION": "true",
        }
        root.mkdir(exist_ok=True)
        (user := cls(root, env, **options)).pulumi("login", home.as_uri())
        return user

    @classmethod
    def program(cls, root, text="", venv=None, stack="dev", **options):
        """Someone's own Pulumi project, with packages of its own that are named like our folders."""
        user = cls.at(root, **options)
        if not venv:
            interpreter.stand_in_for(venv := root / "venv")
        runtime = {"name": "python", "options": {"toolchain": "pip", "virtualenv": str(venv)}}
        user.write("Pulumi.yaml", {"name": "theirs", "runtime": runtime})
        for package in ("components", "stacks"):
            user.write(f"{package}/__init__.py", "THEIRS = True\n")
        user.main(text)
        user.copy_examples("charts")
        user.pulumi("stack", "init", stack)
        return user

    def main(self, text):
        self.write("__main__.py", f"import components, stacks\nassert components.THEIRS and stacks.THEIRS\n{text}")

    def pulumi(self, *words, fails=False, stdin=""):
        argv = [*self.prefix, "pulumi", *map(str, words), "--non-interactive"]
        done = subprocess.run(argv, cwd=self.root, env=self.environment, input=stdin, capture_output=True, text=True)
        said = done.stdout + done.stderr
        assert (bool(done.returncode), "Traceback" in said) == (fails, False), said
        return said if fails or "--json" not in words else json.loads(done.stdout)

    def apply(self, *words, fails=False):
        return self.pulumi("up", "--yes", "--skip-preview", *words, fails=fails)

    def is_quiet(self, *words):
        return self.pulumi("preview", "--refresh", "--expect-no-changes", *words)

    def set_secret(self, key, value):
        self.pulumi("config", "set", "--secret", key, stdin=value)

    def state(self, stack="dev"):
        (file,) = Path(self.env["PULUMI_HOME"]).glob(f".pulumi/stacks/*/{stack}.json")
        return file.read_text()

    def resources(self, stack="dev"):
        listed = json.loads(self.state(stack))["checkpoint"]["latest"].get("resources") or []
        return {each["urn"].split("::", 3)[3]: each for each in listed}
