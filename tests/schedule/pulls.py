"""The part of the stand-in that has one pull request, in the shapes of GitHub's API and of GitLab's."""

import io
import re
import zipfile

OURS = {"user": {"login": "github-actions[bot]"}, "author": {"id": 7}}


class PullRequest:
    NUMBER = "555"

    def __init__(self):
        self.head, self.merged_as, self.approvals = "a" * 40, None, []
        self.comments, self.artifacts = [], {}

    def upload(self, run, folder, inside=""):
        with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
            for file in folder.iterdir():
                archive.write(file, f"{inside}{file.name}")
        self.artifacts[str(run)] = buffer.getvalue()

    def answer(self, method, path, query, data):
        """`path` starts below the repository or project. Returns None for a route that is not one of these."""

        def route(verbs, pattern):
            return re.fullmatch(pattern, path) if method in verbs.split() else None

        if route("GET POST", rf"issues/{self.NUMBER}/comments|merge_requests/{self.NUMBER}/notes"):
            if method == "POST":
                self.comments.append(OURS | {"id": len(self.comments), "body": data["body"]})
                return 201, self.comments[-1]
            size, page = int(query.get("per_page", 30)), int(query.get("page", 1))
            return 200, self.comments[(page - 1) * size : page * size]
        if found := route("PATCH", r"issues/comments/(\d+)") or route("PUT", r"merge_requests/\d+/notes/(\d+)"):
            self.comments[int(found[1])] |= data
            return 200, self.comments[int(found[1])]
        if found := route("GET", r"commits/(\w+)/pulls"):
            pull = {"number": int(self.NUMBER), "merged_at": "2026-01-01T00:00:00Z", "head": {"sha": self.head}}
            return 200, [pull | {"number": 6, "merged_at": None}, *[pull] * (found[1] == self.merged_as)]
        if found := route("GET", r"repository/commits/(\w+)/merge_requests"):
            merge = {"iid": int(self.NUMBER), "state": "merged", "sha": self.head}
            return 200, [merge | {"iid": 6, "state": "opened"}, *[merge] * (found[1] == self.merged_as)]
        if route("GET", r"actions/runs/\d+/approvals"):
            return 200, [{"state": state} for state in self.approvals]
        if found := route("GET", r"actions/runs/(\d+)/artifacts"):
            return 200, {"artifacts": [{"id": int(found[1]), "expired": found[1] not in self.artifacts}]}
        if found := route("GET", r"(?:actions/artifacts|jobs)/(\d+)/(?:zip|artifacts)"):
            return (302, f"/blobs/{found[1]}") if found[1] in self.artifacts else (404, {"message": "Not Found"})
        return None
