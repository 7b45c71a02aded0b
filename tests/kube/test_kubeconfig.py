"""Kubeconfigs as people have them, read and then used against a real API server."""

import base64
import json
import sys

import pytest
import yaml

from kubestrata.base.errors import KubestrataError, Unreachable
from kubestrata.base.secrets import Secrets
from kubestrata.kube.client import Kube, active_entries, write_kubeconfig
from kubestrata.kube.kubeconfig import existing_kubeconfig
from kubestrata.spec.load import load_file

WHO = "/apis/authentication.k8s.io/v1/selfsubjectreviews"


def published(site, text, **keys):
    site.write("access/config", text)
    site.write("clusters/lab.yaml", {"cluster": {"kubeconfig": "access/config", **keys}})
    return existing_kubeconfig(load_file(site.root, "clusters/lab.yaml"), Secrets("lab", {"k": text}))


def who(kubeconfig):
    with Kube(kubeconfig) as kube:
        return kube.request("POST", WHO, {})["status"]["userInfo"]["username"]


def plugin(code):
    return {"exec": {"apiVersion": "client.authentication.k8s.io/v1", "command": sys.executable, "args": ["-c", code]}}


def test_only_the_chosen_context_is_published_with_its_files_read_in(site, control_plane):
    cluster, user = active_entries(control_plane.kubeconfig)
    for entry in (cluster, user):
        for key in [key for key in entry if key.endswith("-data")]:
            file = entry[key.removesuffix("-data")] = f"{key}.pem"
            site.write(f"access/{file}", base64.b64decode(entry.pop(key)).decode())
    config = yaml.safe_load(write_kubeconfig("other", {"server": "https://127.0.0.1:1"}, {"token": "of-another"}))
    for section, entries in yaml.safe_load(write_kubeconfig("ours", cluster, user)).items():
        if isinstance(entries, list):
            config[section] += entries
    text = published(site, yaml.safe_dump(config), context="ours")
    assert "of-another" not in text
    assert who(text) == who(control_plane.kubeconfig)


def test_a_secret_may_hold_it_and_switches_stay_booleans(site, control_plane):
    cluster, user = active_entries(control_plane.kubeconfig)
    text = write_kubeconfig("1", {"server": cluster["server"], "insecure-skip-tls-verify": True}, user | {"as": "jo"})
    text = published(site, text, kubeconfig="${secret.k}")
    assert active_entries(text)[0]["insecure-skip-tls-verify"] is True
    assert who(text) == "jo"


@pytest.mark.parametrize("change", [{"tls-server-name": "other.example.net"}, {"proxy-url": "http://127.0.0.1:1"}])
def test_server_name_and_proxy_are_honoured(control_plane, change):
    cluster, user = active_entries(control_plane.kubeconfig)
    with pytest.raises(Unreachable):
        who(write_kubeconfig("x", cluster | change, user))


def test_an_expired_token_is_fetched_again(control_plane, tmp_path):
    with Kube(control_plane.kubeconfig) as kube:
        token = kube.request("POST", "/api/v1/namespaces/default/serviceaccounts/default/token", {})["status"]["token"]
    answer = tmp_path / "answer"
    answer.write_text(json.dumps({"status": {"token": "stale", "expirationTimestamp": "2001-01-01T00:00:00Z"}}))
    cluster, _ = active_entries(control_plane.kubeconfig)
    with Kube(write_kubeconfig("x", cluster, plugin(f"print(open({str(answer)!r}).read())"))) as kube:
        answer.write_text(json.dumps({"status": {"token": token}}))
        assert (
            kube.request("POST", WHO, {})["status"]["userInfo"]["username"] == "system:serviceaccount:default:default"
        )


@pytest.mark.parametrize(
    ("user", "message"),
    [
        ({"token": "wrong"}, "rejects the kubeconfig's credentials"),
        (plugin("import sys; sys.exit('session expired')"), "failed: session expired. Log in again"),
        (plugin("print('hello')"), "printed no ExecCredential"),
        ({"exec": {"command": "no-such-plugin", "installHint": "Get it from IT."}}, "cannot be run: .* Get it from IT"),
        ({"client-certificate-data": "YQ==", "client-key-data": "YQ=="}, "is damaged"),
        ({"client-certificate-data": "Y", "client-key-data": "Y"}, "is damaged"),
        ({"client-key": "missing.pem"}, "access/config: its client-key missing.pem cannot be read"),
        ({"auth-provider": {"name": "oidc"}}, "Use an exec plugin"),
    ],
)
def test_a_bad_login_is_explained(site, control_plane, user, message):
    with pytest.raises(KubestrataError, match=message):
        who(published(site, write_kubeconfig("x", active_entries(control_plane.kubeconfig)[0], user)))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is no kubeconfig"),
        ("contexts: [a]", "must be a list of entries"),
        (write_kubeconfig("prod", {}, {}), "has no context prd. Did you mean prod?"),
        (write_kubeconfig("prd", {}, {}), "has no server"),
    ],
)
def test_a_bad_file_is_explained(site, text, message):
    with pytest.raises(KubestrataError, match=message):
        published(site, text, context="prd")
