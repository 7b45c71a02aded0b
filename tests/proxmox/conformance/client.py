"""A bare client of the API, which shares nothing with the product's."""

import contextlib
import re
from functools import partialmethod
from urllib.parse import quote

import httpx
import pytest

from kubestrata.base.waiting import attempts

TASK = "task"
"""In place of an HTTP status: the request was accepted, and its task failed."""


class Refusal(Exception):
    def __init__(self, status, text):
        super().__init__(status, text)
        self.status, self.text = status, text


@contextlib.contextmanager
def refused(status, words):
    with pytest.raises(Refusal) as caught:
        yield
    assert (caught.value.status, words in caught.value.text) == (status, True), caught.value.text


def denied(path, privilege):
    return refused(403, f"Permission check failed ({path}, {privilege})")


def eventually(look):
    """Returns the first true answer."""
    for _ in attempts(120, 0.005, longest=0.5):
        if answer := look():
            return answer
    pytest.fail("it never came true")


class Client:
    def __init__(self, http: httpx.Client, name="", headers=None):
        self.http, self.name, self.headers = http, name, headers or {}

    def with_token(self, token):
        return Client(self.http, token.partition("=")[0], {"Authorization": f"PVEAPIToken={token}"})

    def logged_in(self, user, password):
        login = self.send("POST", "/access/ticket", username=user, password=password)
        headers = {"Cookie": f"PVEAuthCookie={login['ticket']}", "CSRFPreventionToken": login["CSRFPreventionToken"]}
        return Client(self.http, user, headers)

    def send(self, method, path, /, **parameters):
        """Returns the answer's data. An underscore in a parameter's name is sent as a dash."""
        spelt = {key.replace("_", "-"): value for key, value in parameters.items() if value is not None}
        place = "data" if method in ("POST", "PUT") else "params"
        response = self.http.request(method, path, headers=self.headers, **{place: spelt})
        if response.is_error:
            errors = response.json().get("errors", {}) if response.content.startswith(b"{") else {}
            details = [f"{key}: {text}" for key, text in errors.items()]
            raise Refusal(response.status_code, " ".join([response.reason_phrase, *details]))
        return response.json()["data"]

    def run(self, method, path, /, **parameters):
        """As `send`, and waits for the task if one was started."""
        answer = self.send(method, path, **parameters)
        if isinstance(answer, str) and answer.startswith("UPID:"):
            outcome = eventually(lambda: self.get(f"{task_path(answer)}/status").get("exitstatus"))
            if not re.fullmatch(r"OK|WARNINGS: \d+", outcome):
                raise Refusal(TASK, outcome)
        return answer

    get = partialmethod(send, "GET")
    post = partialmethod(run, "POST")
    put = partialmethod(run, "PUT")
    delete = partialmethod(run, "DELETE")


def task_path(upid):
    return f"/nodes/{upid.split(':')[1]}/tasks/{quote(upid, safe='')}"
