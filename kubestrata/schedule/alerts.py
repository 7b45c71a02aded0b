"""Sends a check's result to the GitHub issue and the webhook, but only when it has changed."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from urllib.parse import quote

from kubestrata.base.errors import KubestrataError
from kubestrata.schedule.issue import Issue
from kubestrata.schedule.results import Results
from kubestrata.schedule.webhook import Webhook
from kubestrata.spec.project import Project


@dataclass(frozen=True)
class Alerts:
    project: Project
    subject: str
    issue: Issue | None
    webhook: Webhook | None

    def send(self, results: Results) -> list[str]:
        """Sends the results and returns any delivery errors. One receiver's failure does not stop the other."""
        problems, last = list[str](), None
        if self.issue:
            with _noting(problems, "the issue cannot be read: "):  # a CI job's fresh clone has no saved fingerprint
                last = "unknown" if self.issue.is_untold else self.issue.fingerprint
        unheard = list[str]()
        if self.webhook:
            with _noting(unheard):
                self._call(self.webhook, results, last)
        if self.issue and not problems:
            with _noting(problems, "the issue is not updated: "):
                self.issue.show(results, is_untold=bool(unheard))
        return problems + unheard

    def _call(self, webhook: Webhook, results: Results, last: str | None) -> None:
        memory = self.project.make_private(".checks") / quote(self.subject, safe="")
        if last is None:
            last = memory.read_text(errors="replace", encoding="utf-8") if memory.exists() else ""
        if results.fingerprint != last:
            webhook.send(self.subject, results)
            # Only now, so that the next check repeats a failed call.
            memory.write_text(results.fingerprint, encoding="utf-8")


@contextlib.contextmanager
def _noting(problems: list[str], lead: str = "") -> Iterator[None]:
    try:
        yield
    except KubestrataError as error:
        problems.append(f"{lead}{error}")
