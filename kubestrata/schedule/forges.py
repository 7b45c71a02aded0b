"""The APIs of GitHub and GitLab, as far as a job of theirs needs them."""

import contextlib
import itertools
import os
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import httpx

from kubestrata.base.data import Object, dig
from kubestrata.base.errors import ApiError, KubestrataError
from kubestrata.base.proxies import Transport

ARTIFACT = "kubestrata-plans"
_PAGE = 100


def _given(name: str, pattern: str = r"[!-~]+") -> str:
    if not re.fullmatch(pattern, value := os.environ.get(name, "").strip()):
        raise KubestrataError(
            f"{name} is {'not valid' if value else 'not set'}. Give it to this job, as docs/ci.md says."
        )
    return value


@dataclass(frozen=True)
class Merged:
    number: str
    head: str
    """The last commit of its branch."""


@dataclass
class Forge(ABC):
    NAME: ClassVar[str]
    HOW_TO_APPROVE: ClassVar[str]

    api: str
    client: httpx.Client

    @staticmethod
    def of_this_job() -> "Forge":
        return GitLab.from_environment() if os.environ.get("GITLAB_CI") else GitHub.from_environment()

    @classmethod
    def _open(cls, api: str, project: str, token: str) -> Self:
        headers = {"Authorization": f"Bearer {token}", "Accept": "application/json"}
        api = api.rstrip("/")
        return cls(api, httpx.Client(base_url=f"{api}/{project}/", headers=headers, timeout=30, transport=Transport()))

    def _send(self, method: str, path: str, **options: Any) -> httpx.Response:
        try:
            response = self.client.request(method, path, **options)
        except httpx.HTTPError as error:
            raise KubestrataError(
                f"{self.NAME} cannot be reached ({type(error).__name__}). Run the job again."
            ) from None
        if not response.is_success:
            problem = f"{self.NAME} answered {response.status_code} to {method} {path}"
            raise ApiError(response.status_code, f"{problem}. Check the rights of the job's token.")
        return response

    def call(self, method: str, path: str, **options: Any) -> Any:
        try:
            return self._send(method, path, **options).json()
        except ValueError:
            raise KubestrataError(f"{self.api} does not answer as {self.NAME}'s API does. Check its URL.") from None

    def listing(self, path: str, **query: str) -> Iterator[Object]:
        for page in itertools.count(1):
            yield from (found := self.call("GET", path, params=query | {"per_page": _PAGE, "page": page}))
            if len(found) < _PAGE:
                return

    @abstractmethod
    def under_review(self) -> tuple[str, str, str]:
        """For a pull request's job: its number, its last commit, and what the job's artifact is found by."""

    @abstractmethod
    def own_comments(self, number: str) -> Iterator[Object]:
        """Those of the job's token. Anyone can write one that looks the same."""

    @abstractmethod
    def comment(self, number: str, body: str, earlier: Object | None) -> None: ...

    @abstractmethod
    def merged(self) -> Merged | None:
        """The pull request that this job's commit came from."""

    @abstractmethod
    def artifact(self, run: str) -> bytes | None: ...

    @abstractmethod
    def is_approved(self) -> bool:
        """Whether someone has let this very job run."""


class GitHub(Forge):
    NAME = "GitHub"
    HOW_TO_APPROVE = (
        "Run the workflow by hand with `apply` ticked. To be asked after each merge, give the environment "
        "`kubestrata` required reviewers."
    )

    @classmethod
    def from_environment(cls) -> Self:
        token, repository = _given("GITHUB_TOKEN"), _given("GITHUB_REPOSITORY", r"[-\w.]+/[-\w.]+")
        return cls._open(os.environ.get("GITHUB_API_URL") or "https://api.github.com", f"repos/{repository}", token)

    def under_review(self) -> tuple[str, str, str]:
        return _given("PULL_REQUEST", r"\d+"), _given("PULL_REQUEST_HEAD", r"\w+"), _given("GITHUB_RUN_ID", r"\d+")

    def own_comments(self, number: str) -> Iterator[Object]:
        author = "github-actions[bot]"
        with contextlib.suppress(ApiError):  # the workflow's own token is no user's
            author = self.call("GET", f"{self.api}/user")["login"]
        return (each for each in self.listing(f"issues/{number}/comments") if dig(each, "user", "login") == author)

    def comment(self, number: str, body: str, earlier: Object | None) -> None:
        place = ("PATCH", f"issues/comments/{earlier['id']}") if earlier else ("POST", f"issues/{number}/comments")
        self.call(*place, json={"body": body})

    def merged(self) -> Merged | None:
        found = (each for each in self.listing(f"commits/{_given('GITHUB_SHA')}/pulls") if each["merged_at"])
        return next((Merged(str(each["number"]), each["head"]["sha"]) for each in found), None)

    def artifact(self, run: str) -> bytes | None:
        listed = self.call("GET", f"actions/runs/{run}/artifacts", params={"name": ARTIFACT})["artifacts"]
        if not (ids := [each["id"] for each in listed if not each["expired"]]):
            return None
        return self._send("GET", f"actions/artifacts/{max(ids)}/zip", follow_redirects=True).content

    def is_approved(self) -> bool:
        if os.environ.get("GITHUB_EVENT_NAME") == "workflow_dispatch":
            return True
        reviews = self.call("GET", f"actions/runs/{_given('GITHUB_RUN_ID')}/approvals")
        return any(each["state"] == "approved" for each in reviews)


class GitLab(Forge):
    NAME = "GitLab"
    HOW_TO_APPROVE = "Give the job `when: manual`, and start it."

    @classmethod
    def from_environment(cls) -> Self:
        token = _given("KUBESTRATA_GITLAB_TOKEN")
        return cls._open(_given("CI_API_V4_URL"), f"projects/{_given('CI_PROJECT_ID')}", token)

    def under_review(self) -> tuple[str, str, str]:
        # In a pipeline of the merged result, the job's own commit is a made-up merge.
        head = os.environ.get("CI_MERGE_REQUEST_SOURCE_BRANCH_SHA") or _given("CI_COMMIT_SHA")
        return _given("CI_MERGE_REQUEST_IID", r"\d+"), head, _given("CI_JOB_ID", r"\d+")

    def own_comments(self, number: str) -> Iterator[Object]:
        author = self.call("GET", f"{self.api}/user")["id"]
        return (each for each in self.listing(f"merge_requests/{number}/notes") if dig(each, "author", "id") == author)

    def comment(self, number: str, body: str, earlier: Object | None) -> None:
        notes = f"merge_requests/{number}/notes"
        self.call(*(("PUT", f"{notes}/{earlier['id']}") if earlier else ("POST", notes)), json={"body": body})

    def merged(self) -> Merged | None:
        found = self.listing(f"repository/commits/{_given('CI_COMMIT_SHA')}/merge_requests")
        return next((Merged(str(each["iid"]), each["sha"]) for each in found if each["state"] == "merged"), None)

    def artifact(self, run: str) -> bytes | None:
        try:
            return self._send("GET", f"jobs/{run}/artifacts", follow_redirects=True).content
        except ApiError as error:
            if error.status == 404:
                return None
            raise

    def is_approved(self) -> bool:
        return os.environ.get("CI_JOB_MANUAL") == "true"
