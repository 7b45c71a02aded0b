"""Holds the stand-in and the maker's command plugin to the same behaviour and the same state, on the real engine."""

import json
import os
import re
import signal
import subprocess
import time
from types import SimpleNamespace

import psutil
import pytest

from kubestrata.toolchain import engine_environment, makers_plugin
from tests.support.processes import start_to_signal

pytestmark = pytest.mark.engine

PROGRAM = """
import json, pathlib
import pulumi
from pulumi_command import local, remote

made = {}

def value(item):
    if isinstance(item, dict) and "$secret" in item:
        return pulumi.Output.secret(item["$secret"])
    if isinstance(item, dict) and "$stdout" in item:
        return made[item["$stdout"]].stdout
    return {key: value(inner) for key, inner in item.items()} if isinstance(item, dict) else item

for name, inputs in json.loads(pathlib.Path("commands.json").read_text()).items():
    options = pulumi.ResourceOptions(
        additional_secret_outputs=inputs.pop("$hide", None),
        ignore_changes=inputs.pop("$ignore", None),
        custom_timeouts=pulumi.CustomTimeouts(create=inputs.pop("$timeout", None)),
    )
    kind = remote.Command if "connection" in inputs else local.Command
    made[name] = kind(name, **value(inputs), opts=options)
"""
UNKNOWN = "04da6b54-80e4-46f7-96ec-b56ff0331ba9"
PREVIOUS = 'echo "[$PULUMI_COMMAND_STDOUT|$PULUMI_COMMAND_STDERR]"'
FIRST = {
    "plain": {"create": r"printf 'out\n\n'; echo err >&2; echo plain >> runs"},
    "empty": {},
    "stdin": {"create": "wc -c | tr -d ' '", "stdin": "x" * 200_000},
    "unread-stdin": {"create": "true", "stdin": "x" * 200_000},
    "no-stdin": {"create": "cat"},
    "dir": {"create": 'basename "$PWD"', "dir": "folder"},
    "interpreter": {"create": "é $HOME", "interpreter": ["printf", "<%s>"]},
    "chained": {"create": 'echo "$A $INHERITED"', "environment": {"A": {"$stdout": "dir"}}},
    "secret": {
        "create": 'echo "$A"; cat',
        "environment": {"A": {"$secret": "hunter2"}, "B": "open"},
        "stdin": {"$secret": "hunter3"},
        "logging": "none",
        "$hide": ["stdout"],
    },
    "log-stdout": {"create": "echo one; echo two >&2", "logging": "stdout"},
    "log-stderr": {"create": "echo one; echo two >&2", "logging": "stderr"},
    "updated": {"create": "echo a; echo b >&2", "update": PREVIOUS, "delete": f"{PREVIOUS} > deleted", "stdin": "1"},
    "forgetful": {"create": PREVIOUS, "add_previous_output_in_env": False, "environment": {"a.b": "1", "GONE": "1"}},
    "triggered": {
        "create": "echo create >> triggered",
        "delete": "echo delete >> triggered",
        "triggers": [1, {"a": 1}],
    },
    "gains-triggers": {"create": "true"},
    "gains-input": {"create": "echo x"},
    "gains-unknown": {"create": "cat"},
    "ignored": {"create": 'echo "$A"', "environment": {"A": "1"}, "$ignore": ["environment"]},
}
CHANGES = {
    "updated": {"stdin": "2"},
    "forgetful": {"environment": {"a.b": "2", "NEW": "1"}},
    "triggered": {"triggers": [1, {"a": 2}]},
    "gains-triggers": {"triggers": ["now"]},
    "gains-input": {"dir": "folder"},
    "gains-unknown": {"stdin": {"$stdout": "updated"}},
    "secret": {"environment": {"A": {"$secret": "hunter4"}, "B": "open"}},
    "ignored": {"environment": {"A": "2"}},
}
SECOND = {name: inputs | CHANGES.get(name, {}) for name, inputs in FIRST.items()}


def environment_for(plugin):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("KUBESTRATA_COMMAND_PLUGIN", "builtin" if plugin == "stand-in" else "")
        environment = os.environ | engine_environment(["command"])
    if plugin == "maker" and not makers_plugin("command"):
        pytest.skip("the maker's command plugin is not installed, so only the stand-in is held to the contract")
    return environment


class Project:
    def __init__(self, root, plugin):
        self.root = root
        (root / "folder").mkdir()
        (root / "Pulumi.yaml").write_text("name: contract\nruntime: python\n")
        (root / "__main__.py").write_text(PROGRAM)
        self.use(plugin)
        subprocess.run(["pulumi", "stack", "init", "test", "--no-select"], **self.where, check=True)

    def use(self, plugin):
        environment = environment_for(plugin) | {
            "PULUMI_BACKEND_URL": self.root.as_uri(),
            "PULUMI_CONFIG_PASSPHRASE": "test",
            "PULUMI_CREDENTIALS_PATH": str(self.root / "login"),
            "PULUMI_DISABLE_AUTOMATIC_PLUGIN_ACQUISITION": "true",
            "PULUMI_DEBUG_COMMANDS": "true",
            "INHERITED": "inherited",
        }
        self.where = {"cwd": self.root, "env": environment}

    def start(self, verb, commands, *flags):
        (self.root / "commands.json").write_text(json.dumps(commands))
        flags += () if verb == "preview" else ("--yes", "--skip-preview")
        return start_to_signal(
            ["pulumi", verb, "-s", "test", "--non-interactive", "--event-log", "events", *flags],
            **self.where,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )

    def run(self, verb, commands, *flags, succeeds=True):
        process = self.start(verb, commands, *flags)
        output, _ = process.communicate(timeout=180)
        assert (process.returncode == 0) == succeeds, output[-5000:]
        # If the stand-in crashes, the engine shows its traceback, which names its files. Pulumi's language host may
        # print a traceback of its own, since the engine can interrupt it after a failure.
        assert "kubestrata/command_plugin/" not in output, output[-5000:]
        result = SimpleNamespace(steps={}, outputs={}, diffs={}, logs={}, errors={}, output=output)
        for event in map(json.loads, (self.root / "events").read_text().splitlines()):
            if (step := event.get("resOutputsEvent", {}).get("metadata")) and step["type"] == "command:local:Command":
                name = name_of(step)
                result.steps.setdefault(name, []).append(step["op"])
                result.diffs.setdefault(name, step.get("detailedDiff"))
                result.outputs.setdefault(name, (step["new"] or {}).get("outputs"))
            elif (note := event.get("diagnosticEvent")) and "Command::" in note.get("urn", ""):
                text = re.sub(r"<\{%.*?%\}>|\x1b\[[\d;]*m", "", note["message"]).removesuffix("\n")
                if note["severity"] == "error":
                    result.errors[name_of(note)] = text
                elif note.get("ephemeral"):
                    result.logs.setdefault(name_of(note), []).append(text)
        return result

    def export(self, *flags):
        return subprocess.check_output(["pulumi", "stack", "export", "-s", "test", *flags], **self.where, text=True)

    def state(self):
        resources = json.loads(self.export("--show-secrets"))["deployment"]["resources"]
        for resource in resources:
            if resource["type"] == "command:local:Command":
                assert re.fullmatch(f"{name_of(resource)}[0-9a-f]{{8}}", resource["id"])
            elif resource["type"] == "pulumi:providers:command":
                # The maker's framework notes its own version there. The engine does not compare it.
                for side in ("inputs", "outputs"):
                    resource[side].pop("__pulumi-go-provider-version", None)
        return {name_of(resource): (resource.get("inputs"), resource.get("outputs")) for resource in resources}


def name_of(resource):
    return resource["urn"].rpartition("::")[2]


@pytest.fixture(scope="module")
def story_of(tmp_path_factory):
    """Plays create and update once for each plugin."""
    stories = {}

    def play(plugin):
        if plugin not in stories:
            project = Project(tmp_path_factory.mktemp(plugin), plugin)
            story = SimpleNamespace(project=project, first_preview=project.run("preview", FIRST))
            story.ran_in_preview = (project.root / "runs").exists()
            story.first, story.first_state = project.run("up", FIRST), project.state()
            story.second_preview = project.run("preview", SECOND)
            story.second, story.second_state = project.run("up", SECOND, "--refresh"), project.state()
            story.stored = project.export()
            story.files = {name: (project.root / name).read_text().split() for name in ("runs", "triggered")}
            stories[plugin] = story
        return stories[plugin]

    return play


@pytest.fixture(params=["stand-in", "maker"])
def plugin(request):
    return request.param


@pytest.fixture
def story(story_of, plugin):
    return story_of(plugin)


def test_a_preview_runs_nothing_and_does_not_know_the_outputs(story):
    assert not story.ran_in_preview
    assert story.first_preview.outputs["plain"] == FIRST["plain"] | {"stdout": UNKNOWN, "stderr": UNKNOWN}
    assert story.second_preview.outputs["updated"]["stdout"] == UNKNOWN


def test_create_obeys_the_inputs(story):
    expected = {
        "plain": "out\n",
        "empty": "",
        "stdin": "200000",
        "unread-stdin": "",
        "no-stdin": "",
        "dir": "folder",
        "interpreter": "<é $HOME>",
        "chained": "folder inherited",
    }
    assert {name: story.first_state[name][1]["stdout"] for name in expected} == expected
    assert story.first_state["plain"][1]["stderr"] == "err"


def test_logging_picks_the_streams(story):
    assert sorted(filter(None, story.first.logs["plain"])) == ["err", "out"]
    assert story.first.logs["log-stdout"] == ["one"]
    assert story.first.logs["log-stderr"] == ["two"]
    assert "secret" not in story.first.logs


def test_secrets_reach_the_command_and_stay_encrypted(story):
    assert json.loads(story.second_state["secret"][1]["stdout"]["plaintext"]) == "hunter4\nhunter3"
    assert "hunter" not in story.stored + story.first.output + story.second_preview.output + story.second.output


def test_a_changed_input_updates_and_a_changed_trigger_replaces(story):
    steps = story.second_preview.steps
    updated = {name for name in steps if "update" in steps[name]}
    assert updated == {"updated", "forgetful", "gains-input", "gains-unknown", "secret"}
    assert {name for name in steps if "replace" in steps[name]} == {"triggered", "gains-triggers"}
    assert story.files == {"runs": ["plain"], "triggered": ["create", "create", "delete"]}


def test_update_sees_the_previous_output_unless_told_not_to(story):
    assert story.second_state["updated"][1]["stdout"] == "[a|b]"
    assert story.second_state["forgetful"][1]["stdout"] == "[|]"


def test_both_plan_the_same_and_keep_the_same_state(story_of):
    ours, theirs = story_of("stand-in"), story_of("maker")
    assert ours.first_state == theirs.first_state
    assert ours.second_state == theirs.second_state
    for run in ("first_preview", "second_preview"):
        for aspect in ("steps", "diffs", "outputs"):
            assert getattr(getattr(ours, run), aspect) == getattr(getattr(theirs, run), aspect), (run, aspect)


@pytest.mark.parametrize(("writer", "reader"), [("stand-in", "maker"), ("maker", "stand-in")])
def test_state_moves_to_the_other_plugin_with_no_diff(story_of, writer, reader):
    story = story_of(writer)
    story.project.use(reader)
    story.project.run("up", SECOND, "--refresh", "--expect-no-changes")
    assert story.project.state() == story.second_state
    story.project.run("destroy", {})
    assert (story.project.root / "deleted").read_text() == "[[a|b]|]\n"


def test_failures_are_reported_alike_and_leave_the_old_state(tmp_path, plugin):
    project = Project(tmp_path, plugin)
    deleted = {"create": "echo a", "delete": 'echo "$PULUMI_COMMAND_STDOUT $A" > deleted', "environment": {"A": "b"}}
    project.run("up", {"update": {"create": "echo old"}, "deleted": deleted, "delete": {"delete": "exit 5"}})
    failing = {
        "update": {"create": "exit 4"},
        "status": {"create": 'echo "why" >&2\nexit 3', "logging": "none"},
        "signal": {"create": "kill -9 $$"},
        "dir": {"create": "true", "dir": "missing"},
        "interpreter": {"create": "true", "interpreter": ["/missing"]},
        "timeout": {"create": "exec sleep 60", "$timeout": "1s"},
        "long": {"create": "seq 50000; exit 1", "logging": "none"},
        "deleted": deleted,
        "delete": {"delete": "exit 5"},
    }
    errors = project.run("up", failing, "--continue-on-error", succeeds=False).errors
    assert {name: text.strip() for name, text in errors.items()} == {
        "update": 'exit status 4: running "exit 4":',
        "status": 'exit status 3: running "echo \\"why\\" >&2\\nexit 3":\nwhy',
        "signal": 'signal: killed: running "kill -9 $$":',
        "dir": 'chdir missing: no such file or directory: running "true":',
        "interpreter": 'fork/exec /missing: no such file or directory: running "true":',
        "timeout": 'signal: killed: running "exec sleep 60":',
        "long": 'exit status 1: running "seq 50000; exit 1":\n' + "\n".join(map(str, range(1, 50001))),
    }
    state = project.state()
    assert state["update"][0] == {"create": "echo old"}
    assert failing.keys() & state.keys() == {"update", "deleted", "delete"}

    errors = project.run("destroy", {}, "--continue-on-error", succeeds=False).errors
    assert errors["delete"].strip() == 'exit status 5: running "exit 5":'
    assert (tmp_path / "deleted").read_text() == "a b\n"
    assert failing.keys() & project.state().keys() == {"delete"}


def test_lines_are_logged_live_and_cancel_ends_the_command(tmp_path, plugin):
    project = Project(tmp_path, plugin)
    process = project.start("up", {"slow": {"create": "echo $$ > pid; echo $((6 * 7))-live; exec sleep 90"}})
    try:
        deadline = time.monotonic() + 60
        while not ((tmp_path / "events").exists() and "42-live" in (tmp_path / "events").read_text()):
            assert time.monotonic() < deadline and process.poll() is None
            time.sleep(0.1)
        command = psutil.Process(int((tmp_path / "pid").read_text()))
        process.send_signal(signal.SIGINT)
        output, _ = process.communicate(timeout=30)
    finally:
        process.kill()
    assert process.returncode != 0
    assert "signal: killed: running" in output
    # With either plugin, the cancelled program may print a traceback of its own.
    assert "command_plugin" not in output
    assert not command.is_running()
    assert "slow" not in project.state()


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({"create": "touch ran", "asset_paths": ["*"]}, "does not support assetPaths. Install the maker's plugin"),
        ({"create": "touch ran", "environment": {"A": 1}}, "environment must be a map of strings"),
        ({"connection": {"host": "127.0.0.1"}}, "serves only command:local:Command, not command:remote:Command"),
    ],
)
def test_the_stand_in_refuses_what_it_does_not_serve(tmp_path, inputs, message):
    result = Project(tmp_path, "stand-in").run("up", {"refused": inputs}, succeeds=False)
    assert message in result.output
    assert not (tmp_path / "ran").exists()
