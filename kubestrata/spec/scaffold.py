"""Writes a new project: the user's own files, and a few lines that call the installed program."""

import ast
import re
from collections.abc import Mapping
from pathlib import Path

import yaml

from kubestrata.base.layout import EXAMPLES, PACKAGE
from kubestrata.base.origin import installed_from

SCHEMA = "cluster.schema.json"
STARTERS = {
    "sandbox": EXAMPLES / "clusters/sandbox.yaml",
    "proxmox": EXAMPLES / "starters/homelab.yaml",
}

_MAIN = '''"""The Pulumi program. It comes with the kubestrata package, so upgrading that upgrades this project."""

from kubestrata.program import run

run()
'''
_REQUIREMENTS = "# For `pulumi install`. Keep this the same kubestrata as the command.\n{}\n"


def write_project(
    root: Path, *, starter: str | None = "sandbox", backend: str | None = None, source: str | None = None
) -> list[str]:
    """Adds what the folder lacks, and returns those files' names. Only the schema is ever overwritten."""
    settings = {
        "name": re.sub(r"[^\w.-]+", "-", root.resolve().name, flags=re.ASCII)[:100].strip("-") or "kubestrata",
        # Without a toolchain, Pulumi would take over the environment of a uv or Poetry project further up.
        "runtime": {"name": "python", "options": {"toolchain": "pip", "virtualenv": "venv"}},
        "options": {"refresh": "always"},
    } | ({"backend": {"url": backend}} if backend else {})
    files = {
        "Pulumi.yaml": yaml.safe_dump(settings, sort_keys=False),
        "__main__.py": _MAIN,
        ".gitignore": ".kubestrata/\nvenv/\n__pycache__/\n*.kubeconfig\n",
        SCHEMA: (PACKAGE / "spec" / SCHEMA).read_text(encoding="utf-8"),
    }
    if not (root / "Pulumi.yaml").exists():
        files["requirements.txt"] = _REQUIREMENTS.format(
            source or installed_from() or "# Name its git URL or its wheel here."
        )
    (root / "clusters").mkdir(parents=True, exist_ok=True)
    if starter and not any((root / "clusters").iterdir()):
        first = STARTERS[starter]
        files[f"clusters/{first.name}"] = (
            f"# yaml-language-server: $schema=../{SCHEMA}\n{first.read_text(encoding='utf-8')}"
        )
        chart = (path for path in (EXAMPLES / "charts/hello").rglob("*") if path.is_file())
        files |= {str(path.relative_to(EXAMPLES)): path.read_text(encoding="utf-8") for path in chart}
    return write_missing(root, files)


def has_own_program(root: Path) -> bool:
    """Whether `__main__.py` does anything else than the one that `init` writes."""

    def statements(source: str | bytes) -> list[str]:
        body = ast.parse(source).body
        return [
            ast.dump(each) for each in body if not (isinstance(each, ast.Expr) and isinstance(each.value, ast.Constant))
        ]

    try:
        return statements((root / "__main__.py").read_bytes()) != statements(_MAIN)
    except (SyntaxError, ValueError):
        return True


def write_missing(root: Path, files: Mapping[str, str]) -> list[str]:
    written = [name for name in files if name == SCHEMA or not (root / name).exists()]
    for name in written:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(files[name], encoding="utf-8")
    return written
