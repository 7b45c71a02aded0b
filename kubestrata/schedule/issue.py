"""The one GitHub issue that says what is wrong: opened, updated, closed and opened again."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any
from urllib.parse import quote

from kubestrata.base.errors import KubestrataError
from kubestrata.schedule.forges import GitHub
from kubestrata.schedule.results import Results
from kubestrata.schedule.summary import COMMENT_LIMIT, as_markdown, shortened

LABEL = "kubestrata"
_UNTOLD = "untold "


@dataclass
class Issue:
    github: GitHub
    subject: str
    """What is checked: the project, or one cluster of it. Each subject has its own issue."""

    @property
    def fingerprint(self) -> str:
        """The fingerprint of the result that the issue shows, or "" if that is clean or there is no issue."""
        return self._fingerprint_in(self._found) or "" if self._found else ""

    @property
    def is_untold(self) -> bool:
        """Whether the webhook has yet to hear of that result."""
        return bool(self._found and self._found["body"].startswith(f"{self._mark}{self.fingerprint} {_UNTOLD}"))

    def show(self, results: Results, *, is_untold: bool) -> None:
        found, wrong = self._found, bool(results.fingerprint)
        mark = f"{self._mark}{results.fingerprint} {_UNTOLD * is_untold}-->"
        content = {
            "title": f"kubestrata: {self.subject}: {results.headline}",
            "body": f"{mark}\n\n{shortened(as_markdown(results), COMMENT_LIMIT)}",
        }
        if found is None:
            if wrong:
                self._create(content)
            return
        if not wrong and not self.fingerprint and not self.is_untold:
            return
        content["state"] = "open" if wrong else "closed"
        if any(found[key] != value for key, value in content.items()):
            self.github.call("PATCH", f"issues/{found['number']}", json=content)
        if wrong and results.fingerprint != self.fingerprint and found["state"] == "open":
            # Editing an issue notifies nobody, so add a comment.
            comment = f"The result has changed: {results.headline}. The description has it."
            self.github.call("POST", f"issues/{found['number']}/comments", json={"body": comment})

    def _create(self, content: dict[str, str]) -> None:
        made = self.github.call("POST", "issues", json=content | {"labels": [LABEL]})
        if not made.get("labels"):
            raise KubestrataError(
                f"GitHub dropped the label {LABEL} from issue {made['number']}, so the next check would open another. "
                "Add the label, and use a token that may write to the repository's issues."
            )

    @property
    def _mark(self) -> str:
        return f"<!-- kubestrata check {quote(self.subject)} result="

    def _fingerprint_in(self, issue: dict[str, Any]) -> str | None:
        match = re.match(rf"{re.escape(self._mark)}(\w*) ({_UNTOLD})?-->", issue.get("body") or "")
        return match[1] if match and "pull_request" not in issue else None

    @cached_property
    def _found(self) -> dict[str, Any] | None:
        """Our issue, if any. It must have the label: anyone can copy the mark, but only maintainers can label."""
        issues = self.github.listing("issues", labels=LABEL, state="all")
        return next((issue for issue in issues if self._fingerprint_in(issue) is not None), None)
