import pytest

from kubestrata.base.errors import SpecError
from tests.apps.bench import deployment, thing
from tests.spec.test_secrets import spec_of


def objects(site, **entry):
    return spec_of(site, {"manifests": {"shop": entry}}, vars={"mode": "on"}).declared.objects


def test_an_overlay_is_built_and_then_read_like_a_file(site):
    site.write("base/web.yaml", deployment("web", None, 1))
    site.write("base/kustomization.yaml", {"resources": ["web.yaml"]})
    flags = {"name": "flags", "literals": ["mode=${var.mode}", "pin=0123"], "options": {"disableNameSuffixHash": True}}
    overlay = {"resources": ["../base"], "replicas": [{"name": "web", "count": 3}], "configMapGenerator": [flags]}
    site.write("prod/kustomization.yml", overlay)
    found = objects(site, kustomize=["prod"], namespace="shop")
    assert found["deployment/shop/web"].body["spec"]["replicas"] == 3
    assert found["configmap/shop/flags"].body["data"] == {"mode": "on", "pin": "0123"}


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({"kustomize": ["nowhere"]}, "nowhere has no kustomization.yaml"),
        ({"kustomize": ["broken"]}, "broken cannot be built: .*gone.yaml"),
        ({"kustomize": ["empty"]}, "empty builds no object"),
        ({"files": ["broken"]}, "Name its folder under kustomize"),
        ({"files": ["broken/*.yaml"]}, "broken/kustomization.yaml is no object. Name its folder"),
    ],
)
def test_a_folder_that_gives_no_objects_is_a_fault(site, entry, message):
    site.write("broken/kustomization.yaml", {"resources": ["gone.yaml"]})
    site.write("broken/a.yaml", thing("ConfigMap", "a"))
    site.write("empty/kustomization.yaml", {"resources": []})
    with pytest.raises(SpecError, match=message):
        objects(site, **entry)
