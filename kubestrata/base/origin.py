"""Where an installation of kubestrata came from. No registry has it, so its bare name would be a stranger's package."""

import json
from importlib import metadata

from kubestrata.base.data import Object


def origin_of(installed: metadata.Distribution) -> Object:
    return dict(json.loads(installed.read_text("direct_url.json") or "{}"))


def installed_from(*, committed: bool = False) -> str | None:
    """What pip installs this one from again. With `committed`, only a commit will do."""
    origin = origin_of(metadata.distribution("kubestrata"))
    if vcs := origin.get("vcs_info"):
        return f"{vcs['vcs']}+{origin['url']}@{vcs['commit_id']}"
    return None if committed else origin.get("url")
