"""The accelerator changes how long Ansible takes, and nothing else. Real ansible-playbook, on loopback."""

from __future__ import annotations

import ast
import json
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pytest
from uv import find_uv_bin

from kubestrata.ansible import accelerator

SECRET = "s3cret-in-a-template"
PLAYBOOK = r"""
- hosts: all
  gather_subset: ["!all"]
  vars:
    greeting: "hello {{ inventory_hostname }}"
    nested: {list: ["{{ greeting | upper }}", "{{ number + 1 }}"]}
    password: "{{ 's3cret-in-' ~ 'a-template' }}{{ inventory_hostname }}s3cret-in-a-template"
    dice: "{{ 1000000000000 | random }}"
    marked: "{{ './marker' is exists }}"
    slashes: "{{ greeting ~ '\\t' }}"
  tasks:
    - set_fact: {before: "{{ [greeting, nested, marked, slashes, password | length] }}", first_roll: "{{ dice }}"}
    - set_fact: {number: 41}
    - copy: {dest: ./marker, content: ""}
      run_once: true
    - set_fact: {after: "{{ [nested, marked] }}", second_roll: "{{ dice }}"}
    - set_fact: {inline: "{{ lookup('template', 'plain.j2') }}", headed: "{{ lookup('template', 'headed.j2') }}"}
    - set_fact: {from_file: "{{ lookup('template', 'slashes.j2') }}"}
    - command: "echo {{ item | ansible.builtin.quote }}"
      loop: [1, 2, 3]
      when: item != 2
      register: looped
      notify: handle
    - debug: {msg: "{{ greeting | no_such_filter }}"}
      ignore_errors: true
      register: bad_filter
    - debug: {msg: "{{ no_such_variable }}"}
      ignore_errors: true
      register: undefined
    - command: "true"
      when: [number == 41, inventory_hostname == 'one']
      register: half_skipped
      no_log: true
    - command: "true"
      when: no_such_variable
      ignore_errors: true
      register: bad_condition
    - debug: {msg: a lookup in a condition runs once}
      when: lookup('pipe', 'echo once >> ' ~ inventory_hostname ~ '.count') == ''
    - probe:
      register: probed
    - meta: flush_handlers
    - copy: {dest: "./{{ inventory_hostname }}.json", content: "{{ seen | to_json }}"}
      vars:
        seen:
          values: "{{ [before, after, inline, headed, from_file, handled] }}"
          loop: "{{ looped.results | map(attribute='stdout', default='skipped') | list }}"
          errors: "{{ [bad_filter.msg, undefined.msg, bad_condition.msg] }}"
          skipped: "{{ half_skipped if half_skipped is skipped else 'ran' }}"
          lookups: "{{ lookup('file', inventory_hostname ~ '.count') }}"
          rolled_anew: "{{ first_roll != second_roll }}"
          marked: "{{ [before[2], after[1]] }}"
          reused: "{{ probed.reused }}"
  handlers:
    - name: handle
      set_fact: {handled: "{{ greeting }}"}
"""
BODY = "{% if greeting %}\nkept\n{% endif %}\n"
FILES = {
    "play.yml": PLAYBOOK,
    "hosts": "one number=1\ntwo number=2\n[all:vars]\nansible_connection=local\n",
    # The same source under different settings, which must not share compiled code.
    "plain.j2": BODY,
    "headed.j2": f"#jinja2:trim_blocks:False\n{BODY}",
    "slashes.j2": r"{{ greeting ~ '\t' }}",
    "library/probe.py": (
        "#!/usr/bin/python\n"
        "import zipimport\n"
        "from ansible.module_utils import basic\n"
        "info = getattr(zipimport._compile_source, 'cache_info', None)\n"
        "basic.AnsibleModule({}).exit_json(reused=bool(info and info().hits))\n"
    ),
}


@dataclass
class Run:
    folder: Path
    recap: list[str]
    seen: dict[str, Any]
    reused_on_host: set[bool]


def play(python: Path, folder: Path, extra: dict[str, str]) -> Run:
    for name, text in FILES.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    (folder / "home").mkdir()
    home = str(folder / "home")
    env = {"PATH": os.environ["PATH"], "HOME": home, "TMPDIR": home, "ANSIBLE_REMOTE_TMP": home, "LC_ALL": "C.UTF-8"}
    done = subprocess.run(
        [python, "-m", "ansible", "playbook", "-i", "hosts", "-e", f"ansible_python_interpreter={python}", "play.yml"],
        cwd=folder,
        env={**env, **extra},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    texts = {host: (folder / f"{host}.json").read_text().replace(str(folder), "") for host in ("one", "two")}
    seen = {host: json.loads(text) for host, text in texts.items()}
    reused = {values.pop("reused") for values in seen.values()}
    return Run(folder, done.stdout.partition("PLAY RECAP")[2].split(), seen, reused)


@pytest.fixture(params=["2.17", "2.18", "2.19"])
def python(request: pytest.FixtureRequest, tmp_path: Path) -> Path:
    """A Python with that ansible-core. The project's own has 2.19."""
    if request.param == "2.19":
        return Path(sys.executable)
    venv, uv = tmp_path / "venv", find_uv_bin()
    subprocess.run([uv, "venv", "-q", "-p", sys.executable, venv], check=True)
    subprocess.run([uv, "pip", "install", "-q", "-p", venv, f"ansible-core=={request.param}.*"], check=True)
    return venv / "bin/python"


def test_same_results_with_it_on_and_off(python: Path, tmp_path: Path) -> None:
    cache = tmp_path / "cache"
    plain = play(python, tmp_path / "plain", {})
    fast = play(python, tmp_path / "fast", accelerator.environment(cache))

    assert (fast.seen, fast.recap) == (plain.seen, plain.recap)
    assert fast.seen["two"]["rolled_anew"] is True
    assert fast.seen["two"]["marked"] == [False, True]

    report = json.loads((cache / "accelerator.json").read_text())
    assert report["moved"] == {}, "this Ansible has moved private parts that the accelerator patches"
    before_2_19 = not report["ansible"].startswith("2.19.")
    older_only = {"imports", "payload", "skipping"} if before_2_19 else set()
    assert set(report["active"]) == {"compiled", "preload", "scheduling"} | older_only
    # Without reuse, every task on each host would report the same templates and plugins again.
    assert 10 < report["learned"]["templates"] < 90
    assert 5 < report["learned"]["plugins"] < 50
    if before_2_19:
        assert report["learned"]["skips"] == 1
        assert report["learned"]["imports"] > 10
    assert (plain.reused_on_host, fast.reused_on_host) == ({False}, {before_2_19})

    assert [path.name for path in cache.iterdir()] == ["accelerator.json"]
    written = [path for path in (*cache.iterdir(), *fast.folder.rglob("*")) if path.is_file()]
    assert [path.name for path in written if SECRET.encode() in path.read_bytes()] == ["play.yml"]


def test_an_unknown_ansible_is_left_alone(tmp_path: Path) -> None:
    program = (
        "import ansible.release, runpy, sys; ansible.release.__version__ = '2.99.0'; "
        "from ansible.executor.process.worker import WorkerProcess; start = WorkerProcess.start; "
        "runpy.run_path(sys.argv[1]); assert WorkerProcess.start is start"
    )
    env = accelerator.environment(tmp_path)
    (plugin,) = Path(env["ANSIBLE_VARS_PLUGINS"]).glob("*.py")
    subprocess.run([sys.executable, "-c", program, plugin], env={**env, "HOME": str(tmp_path)}, check=True)
    assert json.loads((tmp_path / "accelerator.json").read_text())["active"] == []


def test_a_part_that_ansible_has_moved_is_named_and_its_patch_left_out(tmp_path: Path) -> None:
    program = (
        "import runpy, sys; from ansible.plugins import loader; del loader.action_loader._module_cache; "
        "runpy.run_path(sys.argv[1])"
    )
    env = accelerator.environment(tmp_path)
    (plugin,) = Path(env["ANSIBLE_VARS_PLUGINS"]).glob("*.py")
    subprocess.run([sys.executable, "-c", program, plugin], env={**env, "HOME": str(tmp_path)}, check=True)
    report = json.loads((tmp_path / "accelerator.json").read_text())
    assert report["moved"] == {"preload": "ansible.plugins.loader:action_loader has no _module_cache"}
    assert report["active"] == ["compiled", "scheduling"]


def test_switched_off_it_is_never_loaded(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("KUBESTRATA_ACCELERATOR", "off")
    env = accelerator.environment(tmp_path / "cache")
    assert env == {"ANSIBLE_FORKS": "20"}
    assert play(Path(sys.executable), tmp_path / "plain", env).seen["two"]["marked"] == [False, True]
    assert not (tmp_path / "cache").exists()


def test_it_imports_nothing_that_kubesprays_environment_lacks() -> None:
    imported = set()
    for path in Path(accelerator.__file__).parent.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                imported |= {alias.name.partition(".")[0] for alias in node.names}
            elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
                imported.add(node.module.partition(".")[0])
    assert imported - sys.stdlib_module_names == {"ansible", "jinja2"}
