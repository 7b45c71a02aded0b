import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from kubestrata.base.errors import ToolError
from kubestrata.toolchain import engine_environment, ensure, interpreter, makers_plugin, pins
from kubestrata.toolchain.plugins import sdk_version

HOST_FILES = ("pulumi-language-python", "pulumi-language-python-exec", "pulumi-resource-pulumi-python")


@pytest.fixture
def laptop(machine):
    machine.become("Darwin", "x86_64")
    base = f"/github/pulumi/pulumi/releases/download/v{pins.PULUMI}"
    members = {f"pulumi/{name}": machine.script(f"downloaded {name}") for name in ("pulumi", *HOST_FILES)}
    machine.release(
        f"{base}/pulumi-v{pins.PULUMI}-darwin-x64.tar.gz", members, f"{base}/pulumi-{pins.PULUMI}-checksums.txt"
    )
    return machine


def release_plugin(machine, owner, name):
    version, file = sdk_version(name), f"pulumi-resource-{name}"
    base = f"/github/{owner}/pulumi-{name}/releases/download/v{version}"
    members = {file: machine.script(f"downloaded {name}")}
    machine.release(
        f"{base}/{file}-v{version}-darwin-amd64.tar.gz", members, f"{base}/pulumi-{name}_{version}_checksums.txt"
    )


def plugin_in(home, name):
    return Path(home, "plugins", f"resource-{name}-v{sdk_version(name)}", f"pulumi-resource-{name}")


def says(command, environment):
    return subprocess.check_output([command], env=os.environ | environment, text=True).strip()


def uses_stand_in(environment):
    """Also shows that the stand-in runs on the Python that is named when it starts."""
    started = says(plugin_in(environment["PULUMI_HOME"], "command"), {"PULUMI_PYTHON_CMD": "/bin/echo"})
    return started == "-P -m kubestrata.command_plugin"


def test_the_makers_builds_are_downloaded_once_and_placed_for_plain_pulumi(laptop, capsys):
    owners = {"command": "pulumi", "kubernetes": "pulumi", "proxmoxve": "muhlba91"}
    for name, owner in owners.items():
        release_plugin(laptop, owner, name)
    environment = engine_environment(owners)
    assert says("pulumi", environment) == "downloaded pulumi"
    cli = Path(shutil.which("pulumi", path=environment["PATH"])).resolve()
    assert all(cli.with_name(file).exists() for file in HOST_FILES)
    for name in owners:
        assert says(plugin_in(environment["PULUMI_HOME"], name), environment) == f"downloaded {name}"
    assert "stand-in" not in capsys.readouterr().err
    assert "PULUMI_DISABLE_AUTOMATIC_PLUGIN_ACQUISITION" not in environment
    assert environment["PULUMI_CREDENTIALS_PATH"] == str(laptop.home / ".pulumi")
    assert not laptop.home.exists()

    laptop.requests.clear()
    assert engine_environment(owners) == environment
    assert not laptop.requests


def test_the_environment_is_the_same_when_asked_for_under_itself(laptop, monkeypatch, tmp_path):
    monkeypatch.setenv("PULUMI_HOME", str(tmp_path / "own"))
    own = laptop.put(plugin_in(tmp_path / "own", "command"), laptop.script("own"))
    environment = engine_environment(["command"])
    assert environment["PATH"].split(os.pathsep)[1:] == [str(Path(sys.executable).parent), str(laptop.bin)]
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    assert engine_environment(["command"]) == environment
    assert makers_plugin("command") == own


def test_a_client_that_is_ensured_later_hides_an_old_one(laptop):
    laptop.put(laptop.bin / "kubectl", laptop.script("v1.32.0"))
    laptop.package("kubernetes-client", pins.KUBERNETES, {"bin/kubectl": laptop.script("new")})
    environment = engine_environment([])
    ensure("kubectl")
    assert says("kubectl", environment) == "new"


@pytest.mark.parametrize(
    ("version", "with_host", "expected"),
    [("v3.300.0", True, "v3.300.0"), ("v3.300.0", False, "downloaded pulumi"), ("v3.125.0", True, "downloaded pulumi")],
)
def test_a_cli_on_path_must_be_new_enough_and_run_python(laptop, version, with_host, expected):
    laptop.put(laptop.bin / "pulumi", laptop.script(version))
    if with_host:
        laptop.put(laptop.bin / "pulumi-language-python", laptop.script("host"))
    assert says("pulumi", engine_environment([])) == expected


def test_the_stand_in_says_so_and_does_not_wait_for_the_maker_each_time(laptop, capsys):
    assert uses_stand_in(engine_environment(["command"]))
    assert makers_plugin("command") is None
    laptop.requests.clear()
    release_plugin(laptop, "pulumi", "command")
    assert uses_stand_in(engine_environment(["command"]))
    assert not laptop.requests
    assert capsys.readouterr().err.count("stand-in serves local.Command") == 1

    (failure,) = laptop.cache.glob("*.unavailable")
    os.utime(failure, (0, 0))
    assert not uses_stand_in(engine_environment(["command"]))


@pytest.mark.parametrize("on_path", [False, True])
def test_a_makers_plugin_that_turns_up_later_wins_unless_the_stand_in_is_forced(laptop, monkeypatch, on_path):
    assert uses_stand_in(engine_environment(["command"]))
    place = laptop.bin / "pulumi-resource-command" if on_path else plugin_in(laptop.home / ".pulumi", "command")
    laptop.put(place, laptop.script("maker"))
    usual = engine_environment(["command"])
    monkeypatch.setenv("KUBESTRATA_COMMAND_PLUGIN", "builtin")
    forced = engine_environment(["command"])
    assert uses_stand_in(forced)
    assert ("PULUMI_IGNORE_AMBIENT_PLUGINS" in forced) == on_path
    assert says(plugin_in(usual["PULUMI_HOME"], "command"), usual) == "maker"
    assert place.read_bytes() == laptop.script("maker")


def test_a_plugin_that_pulumi_has_half_installed_is_not_used(laptop):
    plugin = laptop.put(plugin_in(laptop.home / ".pulumi", "command"), laptop.script("half"))
    Path(f"{plugin.parent}.partial").touch()
    assert makers_plugin("command") is None


def test_proxmoxve_that_cannot_be_had_names_where_to_put_it(laptop):
    with pytest.raises(ToolError, match="The proxmoxve plugin") as raised:
        engine_environment(["proxmoxve"])
    assert str(plugin_in(laptop.home / ".pulumi", "proxmoxve").parent) in str(raised.value)


def test_a_plugin_that_was_not_asked_for_is_looked_for_when_the_engine_starts_it(laptop):
    environment = engine_environment([]) | {"KUBESTRATA_TOOL_SOURCES": "path"}
    assert not any("proxmoxve" in request for request in laptop.requests)
    entry = plugin_in(environment["PULUMI_HOME"], "proxmoxve")
    failed = subprocess.run([entry], env=os.environ | environment, capture_output=True, text=True)
    assert failed.returncode == 1
    assert failed.stderr.startswith("error: The proxmoxve plugin")
    laptop.put(plugin_in(laptop.home / ".pulumi", "proxmoxve"), laptop.script("maker"))
    assert says(entry, environment) == "maker"


def test_a_failed_go_build_shows_gos_words(laptop):
    go = (
        '#!/bin/sh\n[ "$1" = version ] && echo go version go1.26.8 && exit\necho "module lookup disabled" >&2; exit 1\n'
    )
    laptop.put(laptop.bin / "go", go.encode())
    with pytest.raises(ToolError, match=r"(?s)The kubernetes plugin.*404.*module lookup disabled"):
        engine_environment(["kubernetes"])


def test_mistakes_are_named(laptop, monkeypatch):
    with pytest.raises(ToolError, match="It installs: command, kubernetes, proxmoxve"):
        engine_environment(["aws"])
    monkeypatch.setenv("KUBESTRATA_COMMAND_PLUGIN", "ours")
    with pytest.raises(ToolError, match="Set it to 'builtin'"):
        engine_environment(["command"])


def test_pythons_packages_are_listed_once_until_one_changes(tmp_path, monkeypatch):
    monkeypatch.setenv("KUBESTRATA_CACHE", str(tmp_path / "cache"))
    python, packages = tmp_path / "a python", tmp_path / "site-packages"
    python.write_text(f'#!/bin/sh\necho >> {tmp_path}/calls\nls {packages} && echo "$@"\n')
    python.chmod(0o755)
    packages.mkdir()
    os.utime(packages, (0, 0))
    monkeypatch.setattr(sys, "executable", str(python))
    monkeypatch.setattr(sysconfig, "get_path", lambda _: str(packages))

    def ask(*words):
        return subprocess.run([interpreter.launcher(), *words], capture_output=True, text=True, check=True).stdout

    assert [ask("-m", "pip", "list", "-v") for _ in range(2)] == ["-m pip list -v\n"] * 2
    assert (tmp_path / "calls").read_text() == "\n"
    (packages / "new").touch()
    assert ask("-m", "pip", "list", "-v") == "new\n-m pip list -v\n"
    assert ask("program.py") == "new\nprogram.py\n"
