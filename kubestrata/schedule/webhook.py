"""Tells a chat or a push service that a check's result has changed."""

import contextlib
import html
import os
import re
import time
from dataclasses import dataclass, field
from email.utils import parsedate_to_datetime
from typing import Any, Self

import httpx

from kubestrata.base.errors import KubestrataError
from kubestrata.base.proxies import Transport
from kubestrata.schedule.results import Results
from kubestrata.schedule.summary import as_text, shortened

URL_VARIABLE = "KUBESTRATA_WEBHOOK_URL"
FORMAT_VARIABLE = "KUBESTRATA_WEBHOOK_FORMAT"
_LIMIT = 1900  # Discord takes 2000 characters
_PAUSES = (1.0, 2.0, 4.0, 8.0)
_PATIENCE = 300.0  # seconds, for all pauses together
_STATUS = {0: "clean", 1: "error", 2: "drift"}


@dataclass(frozen=True)
class Webhook:
    """A webhook receiver. Its URL acts as its password, so no message shows it."""

    url: httpx.URL = field(repr=False)
    plain: bool

    @classmethod
    def from_environment(cls) -> Self | None:
        if not (text := os.environ.get(URL_VARIABLE, "").strip()):
            return None
        try:
            url = httpx.URL(text)
        except httpx.InvalidURL:
            url = httpx.URL()
        if url.scheme not in ("http", "https") or not re.fullmatch(r"[-\w.:]+", url.host):
            raise KubestrataError(f"{URL_VARIABLE} is no http(s) URL. Copy it again from the receiver.")
        form = os.environ.get(FORMAT_VARIABLE) or "json"
        if form not in ("json", "text"):
            raise KubestrataError(f"{FORMAT_VARIABLE} is {form!r}. Set it to json or text.")
        return cls(url, form == "text")

    def send(self, subject: str, results: Results) -> None:
        title = f"kubestrata: {subject}: {results.headline}"
        text = shortened(f"{title}\n\n{as_text(results)}", _LIMIT) if results.exit_code else title
        body: dict[str, Any] = {"json": _payload(title, text, _STATUS[results.exit_code])}
        if self.plain:
            body = {"content": text, "headers": {"Content-Type": "text/plain; charset=utf-8"}}
        left = _PATIENCE
        for pause in (*_PAUSES, None):
            problem, may_pass, asked = self._post(body)
            if not problem:
                return
            if not may_pass or pause is None or (pause := max(pause, asked)) > left:
                break
            time.sleep(pause)
            left -= pause
        problem += f", and asks for a wait of {asked:.0f} s" if asked > left else ""
        raise KubestrataError(
            f"the alert was not delivered: the webhook at {self.url.host} {problem}. Check {URL_VARIABLE}."
        )

    def _post(self, body: dict[str, Any]) -> tuple[str, bool, float]:
        """Returns what went wrong, whether that may pass, and how many seconds the receiver asks for."""
        try:
            with httpx.Client(transport=Transport(), timeout=30) as client:
                response = client.post(self.url, **body)
        except httpx.HTTPError as error:
            return f"cannot be reached ({type(error).__name__})", True, 0
        problem = "" if response.is_success else f"answered {response.status_code}"
        return problem, response.is_server_error or response.status_code in (408, 425, 429), _retry_after(response)


def _retry_after(response: httpx.Response) -> float:
    text = response.headers.get("Retry-After", "")
    with contextlib.suppress(ValueError):
        return float(text) if re.fullmatch(r"[\d.]+", text) else parsedate_to_datetime(text).timestamp() - time.time()
    return 0


def _payload(title: str, text: str, status: str) -> dict[str, Any]:
    """Builds the JSON body. Slack reads `text` and Discord `content`; in neither can a value ping a channel."""
    return {
        "status": status,
        "title": title,
        "message": text,
        "text": html.escape(text, quote=False),
        "content": text,
        "allowed_mentions": {"parse": []},
    }
