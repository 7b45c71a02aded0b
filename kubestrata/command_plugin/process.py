"""Runs one command and collects its output."""

import json
import os
import signal
import subprocess
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import IO

from kubestrata.base.data import Object
from kubestrata.base.errors import KubestrataError
from kubestrata.command_plugin.inputs import LOGGED_STREAMS

_STREAMS = ("stdout", "stderr")


class CommandFailed(KubestrataError):
    """A failed command. The message is worded as pulumi-command's, since programs and people may match on it."""

    def __init__(self, cause: str, script: str, output: str = "") -> None:
        super().__init__(f"{cause}: running {json.dumps(script, ensure_ascii=False)}:\n{output}")


def run(script: str, state: Object, log: Callable[[str], None], stopped: Callable[[], bool]) -> Object:
    """Returns `stdout` and `stderr`. `state` holds the inputs and the last run's outputs, with secrets revealed."""
    process = _start(script, state)
    lines: list[tuple[str, str]] = []
    logged = LOGGED_STREAMS[state.get("logging") or "stdoutAndStderr"]

    def collect(stream: str, pipe: IO[bytes]) -> None:
        with pipe:
            for raw in pipe:
                line = raw.decode(errors="replace")
                lines.append((stream, line))
                if stream in logged:
                    log(line.removesuffix("\n").removesuffix("\r"))

    def feed(pipe: IO[bytes]) -> None:
        with suppress(BrokenPipeError), pipe:
            pipe.write(state["stdin"].encode())

    threads = [threading.Thread(target=collect, args=(stream, getattr(process, stream))) for stream in _STREAMS]
    if process.stdin:
        threads.append(threading.Thread(target=feed, args=(process.stdin,)))
    for thread in threads:
        thread.start()
    while process.poll() is None:
        if stopped():
            process.kill()
        with suppress(subprocess.TimeoutExpired):
            process.wait(0.1)
    for thread in threads:
        thread.join()

    if process.returncode:
        raise CommandFailed(_ending(process.returncode), script, "".join(line for _, line in lines))
    return {name: "".join(line for stream, line in lines if stream == name).removesuffix("\n") for name in _STREAMS}


def _start(script: str, state: Object) -> "subprocess.Popen[bytes]":
    arguments = [*(state.get("interpreter") or ["/bin/sh", "-c"]), script]
    environment = os.environ | (state.get("environment") or {})
    if state.get("addPreviousOutputInEnv") is not False:
        environment |= {f"PULUMI_COMMAND_{name.upper()}": state[name] for name in _STREAMS if state.get(name)}
    folder = state.get("dir") or None
    try:
        return subprocess.Popen(
            arguments,
            cwd=folder,
            env=environment,
            stdin=subprocess.PIPE if state.get("stdin") else subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
        )
    except OSError as error:
        step = f"chdir {folder}" if folder and error.filename == folder else f"fork/exec {arguments[0]}"
        raise CommandFailed(f"{step}: {str(error.strerror).lower()}", script) from error
    except ValueError as error:
        raise CommandFailed(f"exec: {error}", script) from error


def _ending(status: int) -> str:
    if status > 0:
        return f"exit status {status}"
    # macOS adds the signal's number to its description.
    return f"signal: {str(signal.strsignal(-status)).partition(':')[0].lower()}"
