"""Stand-ins on loopback for the APIs of GitHub and GitLab, and for a webhook."""

import contextlib
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

from tests.schedule.pulls import PullRequest

REPOSITORY = "example/homelab"
TOKEN = "ghs_marker"
HOOK = "/hooks/secret-path"


class Receivers:
    def __init__(self):
        self.url = ""
        self.issues, self.comments, self.writes, self.posts = [], [], [], []
        self.hook_status, self.keeps_labels, self.pull = 200, True, PullRequest()
        self.hook_refusals = []
        """The status and Retry-After of the webhook's next answers."""

    @property
    def environment(self):
        return {
            "GITHUB_API_URL": self.url,
            "GITHUB_REPOSITORY": REPOSITORY,
            "GITHUB_TOKEN": TOKEN,
            "KUBESTRATA_WEBHOOK_URL": self.url + HOOK,
        }

    def job(self, forge, run, merged=None):
        """What the forge sets in a job of the pull request, or else in one of this merged commit."""
        if forge == "gitlab":
            variables = {"GITLAB_CI": "true", "CI_API_V4_URL": f"{self.url}/api/v4", "CI_PROJECT_ID": "9"}
            variables |= {"KUBESTRATA_GITLAB_TOKEN": TOKEN, "CI_JOB_ID": str(run)}
            own = {} if merged else {"CI_MERGE_REQUEST_IID": self.pull.NUMBER}
            return variables | own | {"CI_COMMIT_SHA": merged or self.pull.head}
        variables = {name: value for name, value in self.environment.items() if name.startswith("GITHUB_")}
        own = (
            {"GITHUB_SHA": merged}
            if merged
            else {"PULL_REQUEST": self.pull.NUMBER, "PULL_REQUEST_HEAD": self.pull.head}
        )
        return variables | own | {"GITHUB_RUN_ID": str(run), "GITHUB_EVENT_NAME": "push" if merged else "pull_request"}

    @property
    def statuses(self):
        return [json.loads(post)["status"] for post in self.posts]

    def add_issue(self, **fields):
        self.issues.append({"number": len(self.issues) + 1, "state": "open", "title": "", "labels": [], **fields})
        return self.issues[-1]

    def answer(self, method, target, headers, body):
        url = urlsplit(target)
        if url.path == HOOK and self.hook_refusals:
            return self.hook_refusals.pop(0)
        if url.path.startswith("/blobs/"):
            return 200, self.pull.artifacts[url.path.removeprefix("/blobs/")]
        if url.path == HOOK:
            self.posts += [body.decode()] if self.hook_status == 200 else []
            return self.hook_status, {}
        if headers.get("Authorization") != f"Bearer {TOKEN}":
            return 401, {"message": "Bad credentials"}
        if url.path.endswith("/user"):
            return (200, {"id": 7}) if url.path.startswith("/api/v4") else (403, {"message": "Not accessible"})
        below = re.sub(rf"^/(repos/{REPOSITORY}|api/v4/projects/9)/", "", url.path)
        if answer := self.pull.answer(method, below, dict(parse_qsl(url.query)), json.loads(body or "{}")):
            return answer
        route = re.fullmatch(rf"/repos/{REPOSITORY}/issues(?:/(\d+)(/comments)?)?", url.path)
        if not route:
            return 404, {"message": "Not Found"}
        if method == "GET":
            return 200, self._listed(dict(parse_qsl(url.query)))
        data = json.loads(body)
        if len(data.get("body", "")) > 65536 or len(data.get("title", "")) > 256:
            return 422, {"message": "Validation Failed"}
        self.writes.append(method)
        if route[2]:
            self.comments.append(data["body"])
            return 201, data
        if route[1]:
            self.issues[int(route[1]) - 1] |= data
            return 200, self.issues[int(route[1]) - 1]
        labels = [{"name": name} for name in data.pop("labels", ()) if self.keeps_labels]
        return 201, self.add_issue(**data, labels=labels)

    def _listed(self, query):
        size, page = min(int(query.get("per_page", 30)), 100), int(query.get("page", 1))
        found = [
            issue
            for issue in reversed(self.issues)
            if query.get("state", "open") in ("all", issue["state"])
            and ("labels" not in query or {"name": query["labels"]} in issue["labels"])
        ]
        return found[(page - 1) * size : page * size]


@contextlib.contextmanager
def serve_receivers():
    receivers = Receivers()

    class Handler(BaseHTTPRequestHandler):
        def respond(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            status, answer = receivers.answer(self.command, self.path, self.headers, body)
            self.send_response(status)
            if isinstance(answer, str):
                self.send_header("Location" if status == 302 else "Retry-After", answer)
            self.end_headers()
            self.wfile.write(answer if isinstance(answer, bytes) else json.dumps(answer).encode())

        do_GET = do_POST = do_PATCH = do_PUT = respond

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        receivers.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield receivers
        server.shutdown()
