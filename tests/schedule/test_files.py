"""The workflow and the units that `init` writes."""

import configparser
import json
import os
import shlex
import shutil
import subprocess
import sys
from types import SimpleNamespace

import pytest
import yaml
from click.testing import CliRunner

from kubestrata.base import origin
from kubestrata.base.errors import KubestrataError
from kubestrata.cli import cli
from kubestrata.schedule import files
from kubestrata.toolchain import ensure_conda
from tests.schedule.runner import Runner, commit

WORKFLOW = files.WORKFLOWS["github"]
SOURCE = "git+https://git.example.net/kubestrata.git@v1"


def init(folder, *arguments):
    return CliRunner().invoke(cli, ["init", str(folder), *arguments], standalone_mode=False, catch_exceptions=False)


@pytest.mark.parametrize("arguments", [[], ["--runner", "homelab", "--source", SOURCE]])
def test_actionlint_and_shellcheck_accept_the_workflow(tmp_path, arguments):
    tools = ensure_conda("actionlint", ["actionlint", "shellcheck"]) / "bin"
    init(tmp_path, *arguments)

    def lint():
        argv = [tools / "actionlint", "-shellcheck", tools / "shellcheck", tmp_path / WORKFLOW]
        return subprocess.run(argv, capture_output=True, text=True)

    assert lint().returncode == 0, lint().stdout
    text = (tmp_path / WORKFLOW).read_text()
    assert all(f"|| '{value}' }}}}" in text for value in arguments[1::2])
    (tmp_path / WORKFLOW).write_text(text.replace('check "$SOURCE"', "check $SOURCE"))
    assert "SC2086" in lint().stdout


@pytest.mark.parametrize("arguments", [[], ["--runner", "1.5", "--source", SOURCE]])
def test_gitlabs_schema_and_shellcheck_accept_the_pipeline(tmp_path, arguments):
    init(tmp_path, "--ci", "gitlab", *arguments)
    file = tmp_path / files.WORKFLOWS["gitlab"]

    def check():
        argv = [
            sys.executable,
            "-m",
            "check_jsonschema",
            "--builtin-schema=vendor.gitlab-ci",
            "--regex-variant=nonunicode",
        ]
        return subprocess.run([*argv, file, tmp_path / files.PIPELINE], capture_output=True, text=True)

    assert (check().returncode, (tmp_path / ".github").exists()) == (0, False), check().stdout
    jobs = yaml.safe_load(file.read_text())
    shellcheck = ensure_conda("actionlint", ["actionlint", "shellcheck"]) / "bin/shellcheck"
    subprocess.run(
        [shellcheck, "-s", "sh", "-"], input="\n".join(jobs[".kubestrata"]["before_script"]), text=True, check=True
    )
    (rule,) = jobs["kubestrata-preview"]["rules"]
    assert "&& $CI_MERGE_REQUEST_SOURCE_PROJECT_ID == $CI_MERGE_REQUEST_PROJECT_ID" in rule["if"]
    file.write_text(file.read_text().replace("when: manual", "when: approved"))
    assert check().returncode == 1


def test_no_expression_reaches_a_shell_and_no_fork_a_runner():
    workflow = yaml.safe_load(files.workflow()[WORKFLOW])
    assert set(workflow[True]) == {"pull_request", "push", "schedule", "workflow_dispatch"}  # YAML reads `on` as true
    preview = workflow["jobs"]["preview"]
    assert "head.repo.full_name == github.repository" in preview["if"]
    assert preview["permissions"] == {"contents": "read", "pull-requests": "write"}
    assert not any("pull_request" in job["if"] for job in workflow["jobs"].values() if job is not preview)
    for job in workflow["jobs"].values():
        assert not any("${{" in step.get("run", "") for step in job["steps"])
        assert ["secrets." in str(step) for step in job["steps"]] == [
            "kubestrata " in step.get("run", "")[:11] for step in job["steps"]
        ]


@pytest.mark.parametrize("source", ["", "kubestrata", "kubestrata==0.1.0"])
def test_the_bare_name_is_never_installed(tmp_path, source):
    init(tmp_path / "home")
    commit(tmp_path / "home")
    machine = {"PATH": os.defpath, "PIP_NO_INDEX": "1"}
    job = Runner(tmp_path / "home", tmp_path / "runner", {"vars.KUBESTRATA_SOURCE": source}, machine).run("check")
    assert (job.code, "KUBESTRATA_SOURCE" in job.log, list((tmp_path / "runner/temp").iterdir())) == (1, True, [])


@pytest.mark.parametrize(
    "arguments",
    [
        ["--runner", "a' }}"],
        ["--source", "kubestrata"],
        ["--source", "https://user:password@git.example.net/k.whl"],
        ["--source", "./a'}}${{secrets.X"],
    ],
)
def test_a_bad_setting_writes_nothing(tmp_path, arguments):
    with pytest.raises(KubestrataError, match=arguments[0]):
        init(tmp_path / "home", *arguments)
    assert not (tmp_path / "home").exists()


def test_init_says_what_the_workflow_lacks_and_keeps_an_edited_one(tmp_path):
    assert "no shared backend" in init(tmp_path / "a").stderr
    assert init(tmp_path / "b", "--backend", "s3://bucket", "--source", SOURCE).stderr == ""
    init(tmp_path / "c", "--no-workflow")
    assert not (tmp_path / "c/.github").exists()
    (tmp_path / "a" / WORKFLOW).write_text("mine")
    init(tmp_path / "a")
    with pytest.raises(KubestrataError, match="already"):
        init(tmp_path / "a", "--runner", "homelab")
    assert (tmp_path / "a" / WORKFLOW).read_text() == "mine"


@pytest.mark.parametrize(
    ("url", "source"),
    [
        ("https://git.example.net/k.git", "git+https://git.example.net/k.git@abc"),
        ("ssh://git@git.example.net/k.git", "git+ssh://git@git.example.net/k.git@abc"),
        ("https://token@git.example.net/k.git", None),
        ("file:///home/k", None),
    ],
)
def test_the_source_defaults_to_the_installed_commit(monkeypatch, url, source):
    text = json.dumps({"url": url, "vcs_info": {"vcs": "git", "commit_id": "abc"}})
    monkeypatch.setattr(origin.metadata, "distribution", lambda _: SimpleNamespace(read_text=lambda _: text))
    assert files.own_source() == source


def test_the_services_command_checks_this_project(tmp_path):
    root = tmp_path / "my $HOME 100%"
    init(root, "--timer")
    service, timer = sorted((root / "systemd").iterdir())
    assert (service.name, timer.name) == ("kubestrata-my-HOME-100.service", "kubestrata-my-HOME-100.timer")
    if shutil.which("systemd-analyze"):
        done = subprocess.run(["systemd-analyze", "verify", service, timer], capture_output=True, text=True)
        assert (done.returncode, "kubestrata" in done.stderr) == (0, False), done.stderr
    unit = configparser.ConfigParser()  # which reads %% as systemd does
    unit.read(service)
    assert unit["Service"]["EnvironmentFile"] == f"-{root}/.kubestrata/check.env"
    (root / "clusters/sandbox.yaml").unlink()
    done = subprocess.run(shlex.split(unit["Service"]["ExecStart"].replace("$$", "$")), env={}, capture_output=True)
    assert (done.returncode, f"{root}/clusters holds no cluster".encode() in done.stdout) == (1, True)
