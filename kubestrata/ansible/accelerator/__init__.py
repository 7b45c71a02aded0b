"""Makes Ansible do the same work sooner, by not repeating in each forked worker what an earlier one has done.

The other modules here run inside `ansible-playbook`, in kubespray's own environment, where kubestrata is not
installed: they import only the standard library, Ansible, Jinja and, relatively, each other.
"""

import os
from pathlib import Path

REPORT_VARIABLE = "KUBESTRATA_ACCELERATOR_REPORT"


def environment(cache: Path) -> dict[str, str]:
    """The variables that switch it on. It writes one file, `accelerator.json` in `cache`: patch names and counts."""
    if os.environ.get("KUBESTRATA_ACCELERATOR", "").lower() in ("off", "0", "false", "no"):
        return {"ANSIBLE_FORKS": "20"}
    return {
        "ANSIBLE_VARS_PLUGINS": str(Path(__file__).resolve().with_name("vars_plugins")),
        "ANSIBLE_FORKS": "20",
        REPORT_VARIABLE: str(cache.absolute() / "accelerator.json"),
    }
