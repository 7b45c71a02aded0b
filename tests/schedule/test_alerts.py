"""`check` with made-up results, against stand-ins for GitHub and a webhook."""

import json
import os
import socket
from types import SimpleNamespace

import pytest
from click.testing import CliRunner

from kubestrata.base.channel import PlannedStep
from kubestrata.base.errors import KubestrataError
from kubestrata.base.finding import DriftReport, Finding
from kubestrata.cli import cli
from kubestrata.engine import check as observer
from kubestrata.engine.events import Change
from kubestrata.engine.planning import Plan
from kubestrata.schedule import results, summary, webhook
from tests.schedule.receivers import HOOK, serve_receivers


def drifted(name, live="theirs"):
    return Finding("apps", "Namespace", None, name, "metadata.labels.owner", "ours", live, f"namespace/{name}")


@pytest.fixture
def receivers(monkeypatch):
    for name in [name for name in os.environ if name.startswith(("GITHUB_", "PULUMI_", "KUBESTRATA_WEBHOOK"))]:
        monkeypatch.delenv(name)
    with serve_receivers() as receivers:
        receivers.pauses = []
        monkeypatch.setattr(webhook, "time", SimpleNamespace(sleep=receivers.pauses.append, time=lambda: 1_800_000_000))
        for name, value in receivers.environment.items():
            monkeypatch.setenv(name, value)
        yield receivers


@pytest.fixture
def check(site, receivers, monkeypatch):
    """Runs the command, where the cluster lab has these findings or raises this, and the cluster other is clean."""
    for name in ("lab", "other"):
        site.write(f"clusters/{name}.yaml", {"cluster": {"kubeconfig": "${secret.k}"}})

    def run(found, *arguments, plan=None):
        def look(_, name):
            if name == "lab" and isinstance(found, Exception):
                raise found
            return DriftReport(name, list(found) if name == "lab" else [])

        monkeypatch.setattr(observer, "check", look)
        monkeypatch.setattr(results, "_preview_without_a_trace", lambda _: plan or Plan())
        done = CliRunner().invoke(
            cli, ["-C", site.root, "check", *arguments], standalone_mode=False, catch_exceptions=False
        )
        run.output = done.output
        return done.return_value

    return run


def test_one_issue_is_opened_updated_closed_and_opened_again(check, receivers):
    assert (check([], "--github"), receivers.issues) == (0, [])
    assert check([drifted("a")], "--github") == 2
    (issue,) = receivers.issues
    assert issue["title"] == "kubestrata: site: 1 drift finding"
    check([drifted("a")], "--github")
    assert receivers.writes == ["POST"]
    check([drifted("a", "third")], "--github")
    assert ("`third`" in issue["body"], receivers.comments) == (True, [])
    check([drifted("a"), drifted("b")], "--github")
    assert ("`namespace/b`" in issue["body"], len(receivers.comments)) == (True, 1)
    assert (check([], "--github"), issue["state"]) == (0, "closed")
    receivers.writes.clear()
    assert (check([], "--github"), receivers.writes) == (0, [])
    check([drifted("c")], "--github")
    assert (receivers.issues, issue["state"]) == ([issue], "open")
    assert receivers.statuses == ["drift", "drift", "clean", "drift"]


@pytest.mark.parametrize("error", [KubestrataError("no route"), KeyError("password-marker")])
def test_an_error_alerts_and_the_other_clusters_are_still_checked(check, receivers, error):
    assert check(error, "--github", "--format", "json") == 1
    assert [text.partition(":")[0] for text in json.loads(check.output)["errors"]] == ["lab"]
    assert "Drift of `other`" in receivers.issues[0]["body"]
    assert (receivers.statuses, "marker" in check.output) == (["error"], False)


def test_an_edit_that_waits_for_up_alerts_unless_the_preview_is_left_out(check):
    plan = Plan([Change("lab-apps", "namespace/new", "create")])
    assert (check([], "lab", plan=plan), "+ create namespace/new" in check.output) == (2, True)
    assert check([], "lab", "--no-preview", plan=plan) == 0


def test_the_issue_is_found_among_many_and_no_other_is_touched(check, receivers):
    check([drifted("a")], "--github")
    ours = receivers.issues[0]
    others = [receivers.add_issue(body=None, labels=ours["labels"]) for _ in range(120)]
    others.append(receivers.add_issue(body=ours["body"]))
    others.append(receivers.add_issue(body=ours["body"], labels=ours["labels"], pull_request={}))
    assert (check([], "other", "--github"), ours["state"]) == (0, "open")
    check([], "--github")
    assert (ours["state"], {issue["state"] for issue in others}) == ("closed", {"open"})


def test_a_huge_result_fits_every_receiver(check, receivers):
    plan = Plan([Change("lab-apps", f"namespace/{'é' * 60}-{n}", "create") for n in range(3000)])
    assert check([drifted(f"n{n}", "x" * 999) for n in range(500)], "--github", plan=plan) == 2
    assert "cut off" in receivers.issues[0]["body"]
    assert 1000 < len(json.loads(receivers.posts[0])["content"]) <= 2000


def test_text_from_a_cluster_stays_text(check, receivers):
    hostile = "<!channel> @everyone `|\n# x"
    step = PlannedStep("scale.yml", (), hostile, hostile)
    plan = Plan([Change("s", hostile, "update", (hostile,))], [step], [hostile], [hostile])
    markdown = summary.as_markdown(results.Results(plans={"lab": plan}))
    assert markdown.count("`` <!channel> @everyone `\N{DIVIDES}\\n# x ``") == markdown.count("<!channel>") == 5
    check([drifted("a", hostile)])
    post = json.loads(receivers.posts[0])
    assert ("&lt;!channel&gt;" in post["text"], post["allowed_mentions"]) == (True, {"parse": []})


def test_without_github_the_webhook_fires_on_changes_and_a_failed_call_is_repeated(check, receivers, monkeypatch):
    assert [check([]), check([drifted("a")]), check([drifted("a")])] == [0, 2, 2]
    receivers.hook_status = 500
    assert (check([]), "answered 500" in check.output, HOOK in check.output) == (1, True, False)
    receivers.hook_status = 200
    assert [check([]), check([])] == [0, 0]
    assert (receivers.statuses, receivers.writes) == (["drift", "clean"], [])
    monkeypatch.setenv("KUBESTRATA_WEBHOOK_FORMAT", "text")
    check([drifted("a")])
    assert receivers.posts[-1].startswith("kubestrata: site: 1 drift finding\n\nlab: 1 finding")


@pytest.mark.parametrize(
    ("refusals", "pauses", "message"),
    [
        ([(503, {}), (429, "30"), (429, "Fri, 15 Jan 2027 08:01:00 GMT"), (500, "soon")], [1, 30, 60, 8], ""),
        ([(502, {})] * 5, [1, 2, 4, 8], "answered 502"),
        ([(429, "3600")], [], "answered 429, and asks for a wait of 3600 s"),
        ([(404, {})], [], "answered 404"),
    ],
)
def test_the_webhook_is_tried_again_as_it_asks_and_at_the_next_check(check, receivers, refusals, pauses, message):
    receivers.hook_refusals += refusals
    assert (check([drifted("a")], "--github"), receivers.pauses) == (1 if message else 2, pauses)
    assert (message in check.output, receivers.statuses) == (True, [] if message else ["drift"])
    assert [check([drifted("a")], "--github") for _ in range(2)] == [2, 2]
    assert (receivers.statuses, receivers.comments) == (["drift"], [])


def test_one_receivers_failure_is_an_error_and_the_other_still_hears(check, receivers, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("GITHUB_TOKEN", "expired")
        assert (check([drifted("a")], "--github"), "401" in check.output, receivers.statuses) == (1, True, ["drift"])
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setenv("KUBESTRATA_WEBHOOK_URL", f"http://127.0.0.1:{closed.getsockname()[1]}{HOOK}")
        assert (check([drifted("a")], "--github"), HOOK in check.output, len(receivers.issues)) == (1, False, 1)


def test_a_token_that_cannot_label_is_told(check, receivers):
    receivers.keeps_labels = False
    assert (check([drifted("a")], "--github"), "dropped the label" in check.output) == (1, True)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("GITHUB_TOKEN", ""),
        ("GITHUB_REPOSITORY", "homelab"),
        ("KUBESTRATA_WEBHOOK_URL", "hooks.example.net/marker"),
        ("KUBESTRATA_WEBHOOK_URL", "http://[marker"),
        ("KUBESTRATA_WEBHOOK_FORMAT", "xml"),
    ],
)
def test_a_bad_setting_is_named_before_any_check(check, monkeypatch, name, value):
    monkeypatch.setenv(name, value)
    with pytest.raises(KubestrataError, match=name) as caught:
        check([], "--github")
    assert "marker" not in str(caught.value)


@pytest.mark.parametrize(
    ("backend", "message"), [("", "has no shared backend"), ("s3://bucket", "has no passphrase for the state")]
)
def test_a_job_without_the_state_or_its_passphrase_says_so(check, site, receivers, monkeypatch, backend, message):
    variables = {"GITHUB_ACTIONS": "true", "PULUMI_BACKEND_URL": backend, "PULUMI_CONFIG_PASSPHRASE": ""}
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert (check([], "--github"), message in receivers.issues[0]["body"]) == (1, True)
    done = CliRunner().invoke(cli, ["-C", site.root, "plan", "--all", "--format", "markdown"], standalone_mode=False)
    assert (done.return_value, message in done.stdout) == (1, True)
