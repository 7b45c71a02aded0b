"""The rules of the layout that import-linter cannot hold."""

import ast
from collections import defaultdict

from kubestrata.base.layout import PACKAGE, PROGRAM

SOURCES = {
    file.resolve() for folder in (PACKAGE, PROGRAM / "stacks", PROGRAM / "components") for file in folder.rglob("*.py")
}


def test_only_the_entry_points_lie_loose():
    assert sorted(file.name for file in PACKAGE.glob("*.py")) == ["__init__.py", "__main__.py", "program.py"]


def test_no_two_classes_share_a_name():
    homes = defaultdict(list)
    for file in SOURCES:
        for node in ast.parse(file.read_text()).body:
            if isinstance(node, ast.ClassDef):
                homes[node.name].append(str(file.relative_to(PROGRAM)))
    shared = {name: files for name, files in homes.items() if len(files) > 1}
    assert sorted(shared) == ["Apps", "Cluster"], shared  # a component is named after its section of the file


def test_each_folder_of_tests_mirrors_one_of_the_source():
    folders = {file.parent.relative_to(PROGRAM / "tests") for file in (PROGRAM / "tests").rglob("test_*.py")}
    strays = {str(each) for each in folders if not (PACKAGE / each).is_dir() and not (PROGRAM / each).is_dir()}
    assert strays == {"testhosts", "proxmox/conformance"}  # the tests of the stand-ins themselves


def test_a_test_has_a_timeout_unless_it_asks_for_another(pytestconfig):
    assert 0 < float(pytestconfig.getini("timeout")) <= 600


def test_no_text_is_read_or_written_in_whatever_the_locale_is():
    def is_loose(call):
        named = {each.arg for each in call.keywords}
        usual = {"read_text": 0, "write_text": 1}.get(getattr(call.func, "attr", None))
        return "encoding" not in named and (
            ("text" in named and "subprocess" in ast.unparse(call)) or usual == len(call.args)
        )

    calls = ((file.name, node) for file in SOURCES for node in ast.walk(ast.parse(file.read_text())))
    assert [(name, node.lineno) for name, node in calls if isinstance(node, ast.Call) and is_loose(node)] == []
