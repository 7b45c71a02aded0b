"""After a failed step the engine interrupts the program, at whatever point that has reached."""

import asyncio
import signal
import threading


def end_quietly_if_interrupted() -> None:
    """Ends a running program without a traceback, and lets one that is ending finish its clean-up."""
    if threading.current_thread() is not threading.main_thread():
        return  # an inline program, whose process is the user's
    loop = asyncio.get_event_loop()

    def interrupted(*_: object) -> None:
        if loop.is_running():
            raise SystemExit(130)

    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, interrupted)
