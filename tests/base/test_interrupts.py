import subprocess
import sys

import pytest

from tests.support.processes import start_to_signal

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
    argv = [sys.executable, "-c", PROGRAM, point]
    program = start_to_signal(argv, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
    output, errors = program.communicate()
    assert (program.returncode, output.split(), errors) == (code, reached.split(), "")
