"""Writes a new project: the user's own files, and a few lines that call the installed program."""

import re
from collections.abc import Mapping
from pathlib import Path

import yaml

from kubestrata.base.layout import EXAMPLES, PACKAGE

SCHEMA = "cluster.schema.json"
STARTERS = {
    "sandbox": EXAMPLES / "clusters/sandbox.yaml",
    "proxmox": EXAMPLES / "starters/homelab.yaml",
}

_MAIN = '''"""The Pulumi program. It comes with the kubestrata package, so upgrading that upgrades this project."""

from kubestrata.program import run

run()
'''


def write_project(root: Path, *, starter: str | None = "sandbox", backend: str | None = None) -> list[str]:
    """Adds what the folder lacks, and returns those files' names. Only the schema is ever overwritten."""
    settings = {
        "name": re.sub(r"[^\w.-]+", "-", root.resolve().name, flags=re.ASCII)[:100].strip("-") or "kubestrata",
        "runtime": "python",
        "options": {"refresh": "always"},
    } | ({"backend": {"url": backend}} if backend else {})
    files = {
        "Pulumi.yaml": yaml.safe_dump(settings, sort_keys=False),
        "__main__.py": _MAIN,
        ".gitignore": ".kubestrata/\n__pycache__/\n*.kubeconfig\n",
        SCHEMA: (PACKAGE / "spec" / SCHEMA).read_text(),
    }
    (root / "clusters").mkdir(parents=True, exist_ok=True)
    if starter and not any((root / "clusters").iterdir()):
        source = STARTERS[starter]
        files[f"clusters/{source.name}"] = f"# yaml-language-server: $schema=../{SCHEMA}\n{source.read_text()}"
        chart = (path for path in (EXAMPLES / "charts/hello").rglob("*") if path.is_file())
        files |= {str(path.relative_to(EXAMPLES)): path.read_text() for path in chart}
    return write_missing(root, files)


def write_missing(root: Path, files: Mapping[str, str]) -> list[str]:
    written = [name for name in files if name == SCHEMA or not (root / name).exists()]
    for name in written:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(files[name])
    return written
