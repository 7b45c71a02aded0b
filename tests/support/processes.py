"""Starts, looks at and ends the processes of a test. Any of them may end by itself at any moment."""

import contextlib
import signal
import subprocess
from pathlib import Path

import psutil


def start_to_signal(argv, **options):
    """Under nohup or a shell's `&` a signal is ignored, and a child inherits that. It does not inherit a handler."""
    ignored = [each for each in (signal.SIGHUP, signal.SIGINT) if signal.getsignal(each) == signal.SIG_IGN]
    for each in ignored:
        signal.signal(each, lambda *_: None)
    try:
        return subprocess.Popen(argv, **options)
    finally:
        for each in ignored:
            signal.signal(each, signal.SIG_IGN)


def family(parent):
    """Its descendants."""
    with contextlib.suppress(psutil.NoSuchProcess):
        return psutil.Process(parent.pid).children(recursive=True)
    return []


def command_line(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return " ".join(process.cmdline())
    return ""


def engine_of(parent):
    return next(each for each in family(parent) if Path(command_line(each).partition(" ")[0]).name == "pulumi")


def is_alive(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def kill_all(parent):
    """Cuts a process down with its descendants. All are stopped first, so that none sees another end."""
    descendants = family(parent)
    for how in (signal.SIGSTOP, signal.SIGKILL):
        for each in (parent, *descendants):
            with contextlib.suppress(psutil.NoSuchProcess):
                each.send_signal(how)
    parent.wait()
