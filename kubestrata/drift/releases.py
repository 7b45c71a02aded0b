"""Reads Helm's record of a release, which is the baseline for the drift of that release and its objects."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import yaml

from kubestrata.base.errors import KubestrataError
from kubestrata.base.finding import PRESENT, Finding
from kubestrata.drift.objects import Expected
from kubestrata.helm.manifests import objects_in, with_marks
from kubestrata.helm.revisions import Revision, latest_revision, signature
from kubestrata.kube import writers
from kubestrata.kube.fields import writers_of
from kubestrata.kube.live import LiveObjects
from kubestrata.spec.declare.model import address_of


@dataclass
class Installed:
    address: str
    last: Revision | None
    objects: list[Expected] = field(default_factory=list)
    """The release's objects. Empty unless it is deployed, since a failed or unfinished revision is no baseline."""
    made: set[str] = field(default_factory=set)
    """The addresses of all objects that the release may have made, including its hooks."""

    @classmethod
    def read(cls, live: LiveObjects, address: str) -> "Installed":
        namespace, last = address.split("/")[1], latest_revision(live.kube, address)
        if last is None or last.status == "uninstalled":
            return cls(address, None)
        try:
            bodies = list(objects_in(last.manifest, namespace, live))
            hooks = [
                body
                for each in last.content.get("hooks") or ()
                for body in objects_in(each["manifest"], namespace, live)
            ]
        except yaml.YAMLError:
            raise KubestrataError(f"the stored manifest of {address} is not YAML that can be read.") from None
        objects = [Expected(address, with_marks(body, address)) for body in bodies if last.status == "deployed"]
        return cls(address, last, objects, set(map(address_of, (*bodies, *hooks))))

    @property
    def revision(self) -> int | None:
        return self.last.number if self.last else None

    def findings(self, recorded: int | None, owner: str) -> Iterator[Finding]:
        _, namespace, name = self.address.split("/")
        last = self.last

        def finding(field: str | None, declared: object, live: object) -> Finding:
            by, at = writers.latest(writers_of(last.secret)) if last else (None, None)
            return Finding("apps", "Release", namespace, name, field, declared, live, self.address, by, at, True)

        if last is None:
            yield finding(None, PRESENT, None)
        elif last.status != "deployed":
            yield finding("status", "deployed", last.status)
        elif self.revision != recorded and not last.description.startswith(signature(owner)):
            # Any other description may quote a value.
            how = last.description.lower() if last.description.startswith("Rollback to ") else "upgraded elsewhere"
            yield finding("revision", recorded, f"{self.revision} ({how})")
