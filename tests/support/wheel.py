"""The wheel of the working tree, installed outside the checkout."""

import re
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from uv import find_uv_bin

from kubestrata.base.layout import PROGRAM


def run(*argv, **options):
    return subprocess.run(argv, check=True, text=True, stdout=subprocess.PIPE, **options).stdout


@dataclass
class Wheel:
    folder: Path

    @classmethod
    def build(cls, folder):
        """From a repository of its own, so that uncommitted work is tested too."""
        self = cls(folder)
        self.source, self.venv, self.constraints = folder / "source", folder / "venv", folder / "constraints.txt"
        for name in run("git", "ls-files", "--cached", "--others", "--exclude-standard", cwd=PROGRAM).splitlines():
            if (PROGRAM / name).exists():
                (self.source / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(PROGRAM / name, self.source / name, follow_symlinks=False)
        git = ["git", "-C", self.source, "-c", "user.name=test", "-c", "user.email=test@example.net"]
        for command in (["init", "-q"], ["add", "."], ["commit", "-qm", "Snapshot"]):
            run(*git, *command)
        pins = re.findall(r"(?m)^\S+==\S+", (PROGRAM / "requirements.lock").read_text())
        self.constraints.write_text("\n".join(pin for pin in pins if not pin.startswith("pip==")))
        run(find_uv_bin(), "build", "--quiet", "--wheel", "--python", sys.executable, "--out-dir", folder, self.source)
        (self.file,) = folder.glob("*.whl")
        self.files = self.install(self.file, self.venv)
        return self

    def install(self, package, venv, *flags):
        """Returns the installed files of the package, with their contents."""
        run(find_uv_bin(), "venv", "--quiet", "--python", sys.executable, venv)
        flags += ("--python", venv / "bin/python", "--constraint", self.source / "requirements.lock")
        run(find_uv_bin(), "pip", "install", "--quiet", *flags, package)
        (folder,) = venv.glob("lib/*/site-packages/kubestrata")
        return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}
