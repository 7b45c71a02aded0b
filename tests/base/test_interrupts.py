import subprocess
import sys

import pytest

PROGRAM = """
import asyncio, atexit, signal, sys
from kubestrata.base.interrupts import end_quietly_if_interrupted

def reach(point):
    if point == sys.argv[1]:
        signal.raise_signal(signal.SIGINT)
    print(point)

async def program():
    end_quietly_if_interrupted()
    atexit.register(reach, "cleaning")
    reach("running")

asyncio.new_event_loop().run_until_complete(program())
"""


@pytest.mark.parametrize(
    ("point", "code", "reached"), [("running", 130, "cleaning"), ("cleaning", 0, "running cleaning")]
)
def test_an_interrupted_program_cleans_up_and_shows_no_traceback(point, code, reached):
    done = subprocess.run([sys.executable, "-c", PROGRAM, point], capture_output=True, text=True)
    assert (done.returncode, done.stdout.split(), done.stderr) == (code, reached.split(), "")
