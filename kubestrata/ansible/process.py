"""One run of `ansible-playbook`: its log, its progress, and its failure in words."""

import contextlib
import json
import os
import secrets
import subprocess
import threading
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from kubestrata.base.errors import KubestrataError

# The command's provider keeps every line of progress, and repeats them all after a failure.
_SECONDS_BETWEEN_LINES = 2
# By a part of a task's name, what to do for a host before that task starts on it. An error ends the playbook.
Pauses = Mapping[str, Callable[[str], None]]


@dataclass(frozen=True)
class Failure:
    host: str
    task: str
    message: str
    unreachable: bool

    def __str__(self) -> str:
        return f"  host: {self.host}\n  task: {self.task}\n  message: {self.message}"


@dataclass
class Played:
    playbook: str
    log: Path
    code: int = 0
    recap: dict[str, dict[str, int]] = field(default_factory=dict)
    results: dict[str, dict[str, Any]] = field(default_factory=dict)
    """Of the tasks tagged `kubestrata-result-NAME`: by NAME, then by host."""
    last_failures: dict[str, Failure] = field(default_factory=dict)
    last_lines: list[str] = field(default_factory=list)

    @property
    def failures(self) -> list[Failure]:
        """A good run has failures too, which a rescue caught; the recap says which ones counted."""
        counted = {host for host, totals in self.recap.items() if totals["failures"] or totals["unreachable"]}
        return [failure for host, failure in self.last_failures.items() if host in counted]

    def require(self, hosts: Collection[str] = ()) -> "Played":
        """Exit 0 alone proves nothing: Ansible also gives it when a pattern matched no host."""
        if self.code:
            problem = "\n".join(map(str, self.failures[:5])) or "".join(self.last_lines).strip()
        elif missed := sorted(set(hosts) - self.recap.keys()):
            problem = f"  it ended without running on {', '.join(missed)}"
        else:
            return self
        raise KubestrataError(f"{self.playbook} failed.\n{problem}\n  log: {self.log}")


def play(
    argv: Sequence[str],
    played: Played,
    *,
    cwd: Path,
    env: Mapping[str, str],
    hidden: Collection[str],
    progress: Callable[[str], None],
    pauses: Pauses,
) -> Played:
    """Runs the command, and appends its output to the log with the `hidden` values masked."""
    mark = f"@{secrets.token_hex(8)} "
    mask = _masker(hidden)
    awaited, released = os.pipe()
    variables = {
        **env,
        "KUBESTRATA_PAUSES": json.dumps({"tasks": list(pauses), "descriptor": awaited}),
        "KUBESTRATA_EVENT_MARK": mark,
        "ANSIBLE_CALLBACK_PLUGINS": str(Path(__file__).with_name("callbacks")),
        "ANSIBLE_CALLBACKS_ENABLED": "kubestrata_events",
        "ANSIBLE_STDOUT_CALLBACK": "default",
        "ANSIBLE_NOCOLOR": "1",
        "PYTHONUNBUFFERED": "1",
    }
    process = subprocess.Popen(
        argv,
        cwd=cwd,
        env=variables,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        errors="replace",
        start_new_session=True,
        pass_fds=[awaited],
    )
    os.close(awaited)
    assert process.stdout
    current_play = ""
    with (
        process.stdout,
        os.fdopen(released, "wb", buffering=0) as release,
        played.log.open("a", encoding="utf-8", buffering=1) as log,
        _throttled(progress) as show,
    ):
        for line in process.stdout:
            text, marked, data = line.partition(mark)
            if text:
                log.write(mask(text))
                played.last_lines = [*played.last_lines[-9:], mask(text)]
            event: dict[str, Any] = json.JSONDecoder().raw_decode(data)[0] if marked else {"event": None}
            if event["event"] == "play":
                current_play = event["name"]
            elif event["event"] == "task":
                show(mask(f"{played.playbook} > {current_play} > {event['name']}"))
            elif event["event"] == "pause":
                pauses[event["name"]](event["host"])
                release.write(b"1")
            elif event["event"] == "result":
                played.results.setdefault(event["name"], {})[event["host"]] = event["value"]
            elif event["event"] == "recap":
                played.recap = event["hosts"]
            elif event["event"]:
                failure = Failure(
                    event["host"], mask(event["task"]), mask(event["message"]), event["event"] == "unreachable"
                )
                played.last_failures[failure.host] = failure
    played.code = process.wait()
    return played


def _masker(hidden: Collection[str]) -> Callable[[str], str]:
    lines = {line.strip() for value in hidden for line in value.splitlines()}
    forms = {form for line in lines for form in (line, json.dumps(line)[1:-1], repr(line)[1:-1]) if len(form) > 3}
    longest_first = sorted(forms, key=len, reverse=True)

    def mask(text: str) -> str:
        for form in longest_first:
            text = text.replace(form, "[secret]")
        return text

    return mask


@contextlib.contextmanager
def _throttled(progress: Callable[[str], None]) -> Iterator[Callable[[str], None]]:
    """Passes on the latest line now and then, so that a long task is always the one on show."""
    latest: list[str] = []
    news, over = threading.Event(), threading.Event()

    def relay() -> None:
        while news.wait() and not over.is_set():
            news.clear()
            progress(latest[0])
            over.wait(_SECONDS_BETWEEN_LINES)

    def show(line: str) -> None:
        latest[:] = [line]
        news.set()

    thread = threading.Thread(target=relay, daemon=True)
    thread.start()
    try:
        yield show
    finally:
        over.set()
        news.set()
        thread.join()
