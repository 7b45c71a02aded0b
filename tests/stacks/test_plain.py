"""A project's own stacks under plain `pulumi`."""

import pytest

from kubestrata.backend import runtime
from kubestrata.base.errors import KubestrataError
from kubestrata.spec import misplaced
from kubestrata.spec.load import load_file
from tests.apps.bench import thing
from tests.support.plain import Plain


@pytest.mark.engine
def test_a_preview_fails_on_drift_and_on_nothing_else(bench):
    job = {"ttlSecondsAfterFinished": 0, "template": {"spec": {"restartPolicy": "Never", "containers": []}}}
    job["template"]["spec"]["containers"] = [{"name": "once", "image": "pause"}]
    objects = [thing("ConfigMap", "quiet", data={"a": "1"}), thing("Job", "once", api="batch/v1", spec=job)]
    apps = {"namespaces": {"plain": {}}, "manifests": {"m": {"namespace": "plain", "objects": objects, "wait": False}}}
    ignored = {"ignore": [{"address": "configmap/plain/quiet"}]}
    bench.site.write("clusters/lab.yaml", {"cluster": bench.cluster, "apps": apps, "drift": ignored})
    user = Plain.at(bench.site.root)
    bench.site.env |= {"PULUMI_CONFIG_PASSPHRASE": "plain", "PULUMI_BACKEND_URL": f"file://{user.env['PULUMI_HOME']}"}
    bench.site.up()

    def agree(code):
        bench.site.run("drift", code=code)
        return user.pulumi("preview", "-s", "lab-apps", "--expect-no-changes", "--diff", fails=bool(code))

    bench.kubectl("-nplain", "patch", "configmap", "quiet", "-p", '{"data": {"a": "2"}}')
    bench.kubectl("-nplain", "delete", "job", "once")
    agree(0)
    bench.kubectl("-nplain", "create", "rolebinding", "stray", "--clusterrole=admin", "--user=someone")
    assert "rolebinding/plain/stray" in agree(2)
    user.apply("-s", "lab-apps")
    bench.kubectl("-nplain", "delete", "rolebinding", "stray")
    user.is_quiet("-s", "lab-apps")

    user.pulumi("config", "set", "-s", "lab-apps", "defaultStorageClass", "fast")
    assert "Set apps.default_storage_class in clusters/lab.yaml" in user.apply("-s", "lab-apps", fails=True)


@pytest.mark.parametrize(
    ("key", "place"),
    [
        ("site:kubernetes_version", "cluster.kubernetes_version"),
        ("site:cluster.kubernetes-version", "cluster.kubernetes_version"),
        ("site:apps", "apps"),
        ("kubestrata:nodePools", "cluster.node_pools"),
        ("proxmox:endpoint", "cluster.proxmox.endpoint"),
        ("kubespray:version", "cluster.kubespray.version"),
        ("site:network", None),
        ("site:zone", None),
        ("aws:region", None),
        ("secret:kubeconfig", None),
    ],
)
def test_a_key_of_the_file_in_the_configuration_is_refused_with_its_place(site, key, place):
    site.write("own.py", "def build(ctx):\n    pulumi.Config().get('network')\n")
    site.write("lab.yaml", {"cluster": {"kubeconfig": "${secret.kubeconfig}", "python": ["own.py"]}})
    try:
        misplaced.require_none(load_file(site.root, "lab.yaml"), "site", [key])
        said = None
    except KubestrataError as error:
        said = str(error).partition("Set ")[2].partition(" in lab.yaml")[0]
    assert said == place


@pytest.mark.parametrize("lock", ["uv.lock", "poetry.lock"])
def test_the_environment_of_a_monorepo_is_left_alone(site, lock):
    (site.root.parent / lock).write_text('[[package]]\nname = "theirs"\n')
    site.write("clusters/lab.yaml", {"cluster": {"kubeconfig": "${secret.kubeconfig}"}})
    site.run("env")
    with pytest.raises(KubestrataError, match="toolchain: pip"):
        runtime.prepare(site.root, {"runtime": "python"})


def test_the_command_does_not_run_another_kubestratas_program(site):
    site.write("venv/pyvenv.cfg", "")
    site.write("venv/lib/python3/site-packages/kubestrata-0.0.1.dist-info/METADATA", "Name: kubestrata\nVersion: 0.0.1")
    assert "venv, which has kubestrata 0.0.1" in site.run("env", code=1).stderr
