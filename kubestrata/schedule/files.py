"""The files that run kubestrata unattended: jobs for GitHub or GitLab, and a systemd service with its timer."""

import glob
import json
import re
import sys
from pathlib import Path

import jinja2

from kubestrata.base.errors import KubestrataError
from kubestrata.base.origin import installed_from
from kubestrata.schedule.forges import ARTIFACT

WORKFLOWS = {"github": ".github/workflows/kubestrata.yml", "gitlab": ".gitlab/kubestrata.yml"}
PIPELINE = ".gitlab-ci.yml"
DEFAULT_RUNNER = "self-hosted"
_SECRETS = (
    "PULUMI_CONFIG_PASSPHRASE",
    "PULUMI_ACCESS_TOKEN",
    "AWS_ACCESS_KEY_ID",
    "AWS_SECRET_ACCESS_KEY",
    "PROXMOX_VE_API_TOKEN",
    "KUBESTRATA_SSH_KEY",
    "SOPS_AGE_KEY",
)
# Allows no character that is special to YAML or a GitHub expression, and no login but SSH's user name.
_SOURCE = re.compile(r"((git\+)?(https?|file)://[-\w.:]*|git\+ssh://(\w+@)?[-\w.:]+|\.)?/[-\w./@+~%=#]*", re.ASCII)


def workflow(runner: str = DEFAULT_RUNNER, source: str | None = None, forge: str = "github") -> dict[str, str]:
    if not re.fullmatch(r"\w[-\w.]*", runner, re.ASCII):
        raise KubestrataError(f"--runner {runner!r} is not a runner's label. Give one such as self-hosted or homelab.")
    if source is not None and not _SOURCE.fullmatch(source):
        raise KubestrataError(
            "--source must be a git+https:// or git+ssh:// URL, a wheel's URL or a ./path in the repository, with no "
            "password in it. kubestrata is on no package index."
        )
    text = _render(f"{forge}.yml", runner=runner, source=source, secrets=_SECRETS, artifact=ARTIFACT)
    included = {PIPELINE: f"include:\n  - local: {WORKFLOWS[forge]}\n"} if forge == "gitlab" else {}
    return {WORKFLOWS[forge]: text, **included}


def own_source() -> str | None:
    """The commit that this kubestrata was installed from, if another machine can fetch it too."""
    source = installed_from(committed=True) or ""
    return source if _SOURCE.fullmatch(source) and "+file:" not in source else None


def timer(root: Path, name: str) -> dict[str, str]:
    """Returns systemd user units, by path, that run the check with this installation's Python."""
    root = root.resolve()
    if not f"{root}{sys.executable}".isprintable():
        raise KubestrataError(f"systemd cannot name the folder {str(root)!r}. Move the project to a plainer path.")
    name = re.sub(r"[^\w.-]+", "-", name, flags=re.ASCII)
    words = (sys.executable, "-P", "-m", "kubestrata", "-C", str(root).replace("$", "$$"), "check")
    values = {
        "name": name,
        "command": " ".join(word if re.fullmatch(r"[-\w./]+", word) else _quoted(word) for word in words),
        "environment_file": glob.escape(str(root / ".kubestrata/check.env").replace("\\", "\\\\")).replace("%", "%%"),
    }
    return {f"systemd/kubestrata-{name}.{kind}": _render(f"check.{kind}", **values) for kind in ("service", "timer")}


def _quoted(word: str) -> str:
    return json.dumps(word, ensure_ascii=False).replace("%", "%%")


def _render(template: str, /, **values: object) -> str:
    """Renders a template with custom delimiters, since Jinja's usual ones clash with GitHub's expressions."""
    text = (Path(__file__).parent / "templates" / f"{template}.j2").read_text(encoding="utf-8")
    engine = jinja2.Environment(
        "<%",
        "%>",
        "<<",
        ">>",
        "<#",
        "#>",
        trim_blocks=True,
        keep_trailing_newline=True,
        undefined=jinja2.StrictUndefined,
    )
    return engine.from_string(text).render(values)
