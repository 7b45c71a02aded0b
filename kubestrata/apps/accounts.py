"""A kubeconfig with just the rights of one service account."""

import base64
import re

from kubestrata.base.console import say
from kubestrata.base.errors import KubestrataError
from kubestrata.base.waiting import attempts
from kubestrata.kube.client import Kube, active_entries, write_kubeconfig
from kubestrata.spec.base import nearest
from kubestrata.spec.declare.namespaces import ACCOUNT_OF_TOKEN, TOKEN_TYPE

_PATIENCE = 30


def account_kubeconfig(kube: Kube, admin: str, cluster_name: str, account: str) -> str:
    if not re.fullmatch(r"[-a-z0-9]+/[a-z0-9][-a-z0-9.]*", account):
        raise KubestrataError(f"{account!r} is not NAMESPACE/ACCOUNT, such as team-a/deployer.")
    namespace, name = account.split("/")
    cluster, _ = active_entries(admin)
    return write_kubeconfig(cluster_name, cluster, {"token": _token(kube, namespace, name)}, name, namespace)


def _token(kube: Kube, namespace: str, name: str) -> str:
    base = f"/api/v1/namespaces/{namespace}"
    accounts = [each["metadata"]["name"] for each in kube.items(f"{base}/serviceaccounts")]
    if name not in accounts:
        hint = nearest(name, accounts) or " Declare it, and run `kubestrata up`."
        raise KubestrataError(f"the cluster has no service account {namespace}/{name}.{hint}")
    for _ in attempts(_PATIENCE, 0.5):
        secrets = kube.items(f"{base}/secrets", fieldSelector=f"type={TOKEN_TYPE}")
        if not (own := [each for each in secrets if each["metadata"]["annotations"][ACCOUNT_OF_TOKEN] == name]):
            say(f"This token lasts one hour. For a lasting one, give the account {name} `token: true`.")
            request = {"spec": {"expirationSeconds": 3600}}
            return str(kube.request("POST", f"{base}/serviceaccounts/{name}/token", request)["status"]["token"])
        if token := own[0].get("data", {}).get("token"):
            return base64.b64decode(token).decode()
    raise KubestrataError(f"the token of {namespace}/{name} is still empty. Check that the controller manager runs.")
