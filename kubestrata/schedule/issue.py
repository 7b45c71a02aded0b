"""The one GitHub issue that says what is wrong: opened, updated, closed and opened again."""

import os
import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self
from urllib.parse import quote

import httpx

from kubestrata.base.errors import KubestrataError
from kubestrata.base.proxies import Transport
from kubestrata.schedule.results import Results
from kubestrata.schedule.summary import as_markdown, shortened

LABEL = "kubestrata"
_BODY_LIMIT = 60_000
_PAGE = 100


@dataclass
class Issue:
    client: httpx.Client
    subject: str
    """What is checked: the project, or one cluster of it. Each subject has its own issue."""

    @classmethod
    def from_environment(cls, subject: str) -> Self:
        token, repository = (os.environ.get(name, "").strip() for name in ("GITHUB_TOKEN", "GITHUB_REPOSITORY"))
        if not re.fullmatch(r"[!-~]+", token) or not re.fullmatch(r"[-\w.]+/[-\w.]+", repository):
            raise KubestrataError("--github needs GITHUB_TOKEN, and GITHUB_REPOSITORY as OWNER/NAME. Export both.")
        api = (os.environ.get("GITHUB_API_URL") or "https://api.github.com").rstrip("/")
        headers = {"Authorization": f"Bearer {token}", "Accept": "application/vnd.github+json"}
        base = f"{api}/repos/{repository}/"
        return cls(httpx.Client(base_url=base, headers=headers, timeout=30, transport=Transport()), subject)

    @property
    def fingerprint(self) -> str:
        """The fingerprint of the result that the issue shows, or "" if that is clean or there is no issue."""
        return self._fingerprint_in(self._found) or "" if self._found else ""

    def show(self, results: Results) -> None:
        found, wrong = self._found, bool(results.fingerprint)
        content = {
            "title": f"kubestrata: {self.subject}: {results.headline}",
            "body": f"{self._mark}{results.fingerprint} -->\n\n{shortened(as_markdown(results), _BODY_LIMIT)}",
        }
        if found is None:
            if wrong:
                self._create(content)
            return
        if not wrong and not self.fingerprint:
            return
        content["state"] = "open" if wrong else "closed"
        if any(found[key] != value for key, value in content.items()):
            self._call("PATCH", f"issues/{found['number']}", json=content)
        if wrong and results.fingerprint != self.fingerprint and found["state"] == "open":
            # Editing an issue notifies nobody, so add a comment.
            comment = f"The result has changed: {results.headline}. The description has it."
            self._call("POST", f"issues/{found['number']}/comments", json={"body": comment})

    def _create(self, content: dict[str, str]) -> None:
        made = self._call("POST", "issues", json=content | {"labels": [LABEL]})
        if not made.get("labels"):
            raise KubestrataError(
                f"GitHub dropped the label {LABEL} from issue {made['number']}, so the next check would open another. "
                "Add the label, and use a token that may write to the repository's issues."
            )

    @property
    def _mark(self) -> str:
        return f"<!-- kubestrata check {quote(self.subject)} result="

    def _fingerprint_in(self, issue: dict[str, Any]) -> str | None:
        match = re.match(rf"{re.escape(self._mark)}(\w*) -->", issue.get("body") or "")
        return match[1] if match and "pull_request" not in issue else None

    @cached_property
    def _found(self) -> dict[str, Any] | None:
        """Our issue, if any. It must have the label: anyone can copy the mark, but only maintainers can label."""
        page = 0
        while True:
            page += 1
            issues = self._call(
                "GET", "issues", params={"labels": LABEL, "state": "all", "per_page": _PAGE, "page": page}
            )
            ours = next((issue for issue in issues if self._fingerprint_in(issue) is not None), None)
            if ours or len(issues) < _PAGE:
                return ours

    def _call(self, method: str, path: str, **options: Any) -> Any:
        try:
            response = self.client.request(method, path, **options)
            if response.is_success:
                return response.json()
        except (httpx.HTTPError, ValueError) as error:
            raise KubestrataError(f"the alert is not updated: GitHub gave no usable answer ({error}).") from None
        raise KubestrataError(
            f"the alert is not updated: GitHub answered {response.status_code} to {method} {path}. "
            "Check that the repository has issues turned on, and that the token has `issues: write`."
        )
