import os
import subprocess
import sys
from pathlib import Path

import pytest

from kubestrata.cli import cli

BASH = """
eval "$(kubestrata completion bash)"
COMP_WORDS=(kubestrata "$@"); COMP_CWORD=$#
_kubestrata_completion kubestrata
echo "${COMPREPLY[*]}"
"""


@pytest.mark.parametrize(
    ("words", "offered"),
    [
        (["re"], "reboot recover rename restore"),
        (["plan", "--ta"], "--target"),
        (["up", ""], "broken sandbox"),
        (["-C", "..", "up", ""], ""),
        (["plan", "sandbox", "--target", "r"], "release/team-a/hello role/team-a/deployer rolebinding/team-a/deployer"),
        (["plan", "broken", "--target", ""], ""),
        (["ssh", "sandbox", ""], "node1"),
    ],
)
def test_bash_completes_commands_clusters_nodes_and_addresses(site, words, offered):
    site.copy_examples("clusters/sandbox.yaml", "charts")
    site.write("clusters/broken.yaml", "apps: [")
    env = site.environment | {"PATH": f"{Path(sys.executable).parent}:{os.defpath}"}
    done = subprocess.run(["bash", "-c", BASH, "bash", *words], cwd=site.root, env=env, capture_output=True, text=True)
    assert (done.stdout.strip(), done.stderr) == (offered, "")


def test_every_command_that_takes_a_clusters_name_completes_it():
    commands = {name: cli.get_command(None, name) for name in cli.list_commands(None)}
    names = {name: each for name, command in commands.items() for each in command.params if each.name == "name"}
    assert [name for name, each in names.items() if not each._custom_shell_complete] == ["import"]
