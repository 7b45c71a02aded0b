"""The virtual environment in which a checkout's own Ansible runs."""

import hashlib
import re
import shutil
import subprocess
import sys
from pathlib import Path

from filelock import FileLock
from uv import find_uv_bin

from kubestrata import toolchain
from kubestrata.base.console import say
from kubestrata.base.errors import ToolError


def ansible_for(checkout: Path) -> Path:
    """Returns the folder with the `ansible-playbook` that the checkout requires, installing it if necessary."""
    requirements = checkout / "requirements.txt"
    text = requirements.read_text(encoding="utf-8")
    venv = toolchain.cache_dir() / "ansible" / hashlib.sha256(text.encode()).hexdigest()[:16]
    venv.parent.mkdir(parents=True, exist_ok=True)
    ready = venv / "ready"
    if not (ready.exists() and (venv / "bin/python").exists()):
        with FileLock(f"{venv}.lock"):
            if not (ready.exists() and (venv / "bin/python").exists()):
                say("Installing kubespray's requirements")
                shutil.rmtree(venv, ignore_errors=True)
                _uv("venv", "--python", _python(text), str(venv))
                _uv(
                    "pip",
                    "install",
                    "--compile-bytecode",
                    "--python",
                    str(venv / "bin/python"),
                    "-r",
                    str(requirements),
                )
                ready.touch()
    return venv / "bin"


def _python(requirements: str) -> str:
    """Returns this Python if the required Ansible supports it, or else a version range for uv to find or fetch."""
    major = re.search(r"^ansible==(\d+)", requirements, re.MULTILINE)
    newest = 12 if major and int(major[1]) <= 10 else 13
    return sys.executable if sys.version_info.minor <= newest else f">=3.11,<3.{newest + 1}"


def _uv(*arguments: str) -> None:
    done = subprocess.run([find_uv_bin(), "--quiet", "--no-config", *arguments], capture_output=True, encoding="utf-8")
    if done.returncode:
        raise ToolError(
            f"kubespray's requirements could not be installed: {done.stderr.strip()}\n"
            "Check the connection to your Python package index; UV_DEFAULT_INDEX names a mirror."
        )
