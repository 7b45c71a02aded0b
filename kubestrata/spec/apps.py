"""The `apps:` section, and the entries of `catalog/charts.yaml`."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from kubestrata.base.selection import matches
from kubestrata.spec.base import (
    LABEL_KEY,
    SCALAR,
    DnsLabel,
    DnsName,
    FreeMapping,
    Labels,
    Model,
    Seconds,
    Text,
    free,
    matching,
)

QUESTION = r"(?P<verb>[a-z*]+) +(?P<target>[^\sA-Z]+)( +in +(?P<namespace>[-a-z0-9]+))?"


def read_object(data: Any) -> Any:
    """Reads an object as `free` does, except that fields which Kubernetes takes only as text keep their spelling."""
    body = free(data)
    if not isinstance(data, dict):
        return body
    texts = {"metadata": ("name", "namespace")}
    if data.get("apiVersion") == "v1" and data.get("kind") in ("ConfigMap", "Secret"):
        texts |= {field: tuple(data[field]) for field in ("data", "stringData") if isinstance(data.get(field), dict)}
    for field, keys in texts.items():
        if isinstance(data.get(field), dict):
            body[field] |= {key: str(data[field][key]) for key in keys if isinstance(data[field].get(key), str)}
    if str(data.get("kind")).endswith("List") and isinstance(data.get("items"), list):
        body["items"] = [read_object(item) for item in data["items"]]
    return body


Annotations = dict[Annotated[str, matching(LABEL_KEY, "an annotation key such as example.net/team")], Text]
Quantity = Annotated[
    str, matching(r"(\d+\.?\d*|\.\d+)([KMGTPE]i|[numkMGTPE]|[eE]\d+)?", "a quantity such as 2, 500m or 4Gi"), SCALAR
]
RbacName = Annotated[str, matching(r"[^/%\s]{1,253}", "a name without spaces, / or %")]
Account = Annotated[str, matching(r"[-a-z0-9]+/[-a-z0-9.]+", "NAMESPACE/NAME, such as team-a/deployer")]
Question = Annotated[str, matching(QUESTION, "a verb and a resource, such as `get secrets` or `get pods/log in edu`")]
SecretKey = Annotated[str, matching(r"[-\w.]{1,253}", "a key of letters, digits and - _ .")]
Address = Annotated[str, matching(r"[a-z*][-a-z0-9.*]*/\S+", "an address as plan shows it, such as namespace/team-a")]
KubeObject = Annotated[dict[str, Any], BeforeValidator(read_object)]
Timeout = Annotated[Seconds, Field(ge=1)]
PinnedVersion = Annotated[
    str,
    matching(r"v?\d+\.\d+\.\d+(-[-\w.]+)?(\+[-\w.]+)?", "one exact version, such as 1.2.3. Pin it"),
    SCALAR,
]


class Rule(Model):
    """One RBAC rule."""

    verbs: tuple[str, ...] = Field(min_length=1)
    """What may be done, such as get, list or `*`."""
    resources: tuple[str, ...] = ()
    """Plural names, such as pods or pods/log."""
    api_groups: tuple[str, ...] = ("",)
    """Defaults to the core group."""
    resource_names: tuple[str, ...] = ()
    """Only the objects with these names."""
    non_resource_urls: tuple[str, ...] = ()
    """Paths such as /metrics, instead of resources. Only in a cluster role."""


class ServiceAccount(Model):
    """A service account."""

    labels: Labels = {}
    """Its labels."""
    annotations: Annotations = {}
    """Its annotations, such as the role that workload identity maps it to."""
    image_pull_secrets: tuple[DnsName, ...] = ()
    """Secrets of the namespace with which its pods pull images."""
    token: bool = False
    """Also make the Secret `<name>-token`, with a lasting token for a caller outside the cluster."""


class Limits(Model):
    """What each container of a namespace gets, and may ask for."""

    default: dict[str, Quantity] = {}
    """The limits of a container that names none."""
    default_request: dict[str, Quantity] = {}
    """The requests of a container that names none."""
    min: dict[str, Quantity] = {}
    """The least that a container may ask for."""
    max: dict[str, Quantity] = {}
    """The most that a container may ask for."""


class Namespace(Model):
    """A namespace and what a team needs in it. Kubernetes' own namespaces are used, never owned."""

    labels: Labels = {}
    """Its labels."""
    annotations: Annotations = {}
    """Its annotations."""
    pod_security: Literal["privileged", "baseline", "restricted"] | None = None
    """The Pod Security level that is enforced."""
    quota: dict[str, Quantity] = {}
    """The hard limits of a ResourceQuota, such as `requests.cpu` or `pods`."""
    limits: Limits | None = None
    """The containers' default limits."""
    default_deny: Annotated[bool | Literal["ingress", "egress"], Field(union_mode="left_to_right")] = False
    """A network policy that denies what no other allows: true for both directions. DNS stays open."""
    secrets: dict[DnsName, dict[SecretKey, Text]] = {}
    """Secrets by name, each a mapping of keys to values such as `${secret.KEY}`."""
    service_accounts: dict[DnsName, ServiceAccount] = {}
    """Service accounts by name."""
    roles: dict[RbacName, tuple[Rule, ...]] = {}
    """Roles by name, each a list of rules."""
    prune: bool = False
    """`up` deletes the role bindings in it that neither the file, a release nor a controller made."""


class Access(Model):
    """Who holds which role, and where. The bindings take the entry's name."""

    users: tuple[Text, ...] = ()
    """Users, as the API server's authenticator names them."""
    groups: tuple[Text, ...] = ()
    """Groups, as the API server's authenticator names them."""
    service_accounts: tuple[Account, ...] = ()
    """Service accounts, each as NAMESPACE/NAME."""
    role: RbacName | None = None
    """A role that each of `namespaces` has."""
    cluster_role: RbacName | None = None
    """A cluster role, instead of `role`."""
    namespaces: tuple[DnsLabel, ...] = ()
    """Where the role is held."""
    cluster_wide: bool = False
    """Hold the cluster role everywhere, instead of in `namespaces`."""
    can: tuple[Question, ...] = ()
    """What each subject must be allowed after `up`, as `VERB RESOURCE[.GROUP][/SUBRESOURCE] [in NAMESPACE]`."""
    cannot: tuple[Question, ...] = ()
    """What each subject must be denied after `up`."""


class Identity(Model):
    """A service account that is made for a release, and that its chart is told to use."""

    name: DnsName | None = None
    """Defaults to the release's name."""
    annotations: Annotations = {}
    """Such as `eks.amazonaws.com/role-arn`."""
    labels: Labels = {}
    """Its labels."""
    values_key: str = "serviceAccount"
    """The dotted key of the chart's values under which `create: false` and `name` are set."""


class CatalogEntry(Model):
    """Where a chart comes from, and how it is installed."""

    repository: (
        Annotated[str, matching(r"(https?|oci)://[^\s@]+", "an https:// or oci:// URL without a login")] | None
    ) = None
    """A chart repository, or the `oci://` folder that holds the chart."""
    chart: str | None = None
    """The chart's name in the repository, a whole `oci://` address, or a path that starts with `./` or `../`."""
    version: PinnedVersion | None = None
    """The exact version of a remote chart."""
    username: Text | None = None
    """The login of the repository or registry."""
    password: str | None = None
    """Its password, as `${secret.KEY}`."""
    ca_file: str | None = None
    """A file of the project with the authority that signed the repository's certificate."""
    plain_http: bool = False
    """The OCI registry speaks no TLS."""
    namespace: DnsLabel | None = None
    """Where the release lives. It is created if it does not exist."""
    after: tuple[str, ...] = ()
    """Releases and manifests that go in before this one, and come out after it."""
    timeout: Timeout = 300
    """How long each Helm step may take."""
    wait: bool = True
    """Wait until the release's pods, jobs and services are ready."""
    atomic: bool = False
    """Roll a failed upgrade back, and remove a failed install."""
    hooks: bool = True
    """Run the chart's install and upgrade hooks."""
    upgrade_crds: bool = False
    """Apply the chart's `crds/` folder before each upgrade, which Helm itself never does."""
    install_only: bool = False
    """Install it once, then neither upgrade nor uninstall it: for a release that manages itself."""


class Release(CatalogEntry):
    """A Helm release. Its keys override those of the catalog's entry."""

    enabled: bool = True
    """False leaves it out, or uninstalls it."""
    catalog: str | None = None
    """The catalog's entry and default values. Defaults to this release's key."""
    name: DnsName | None = None
    """The name in Helm. Defaults to this release's key."""
    service_account: Identity | None = None
    """The release's own identity."""
    values_files: tuple[str, ...] = ()
    """Files of values, laid over the catalog's in this order. SOPS may have encrypted them."""
    values: FreeMapping = {}
    """Laid over the files. A null removes the chart's default."""
    set: FreeMapping = {}
    """Laid over `values`, by Helm's dotted keys such as `a.b[0].c` or `a.example\\.net/b`."""


class Manifest(Model):
    """A group of Kubernetes objects."""

    enabled: bool = True
    """False leaves them out, or deletes them."""
    objects: tuple[KubeObject, ...] = ()
    """Objects, written inline."""
    files: tuple[str, ...] = ()
    """Files of objects, or patterns such as `manifests/*.yaml`."""
    kustomize: tuple[str, ...] = ()
    """Folders with a `kustomization.yaml`."""
    patches: tuple[KubeObject, ...] = ()
    """Parts of objects that others own. Only the fields written here are managed."""
    namespace: DnsLabel | None = None
    """For the objects that need one and name none."""
    after: tuple[str, ...] = ()
    """Releases and manifests that go in before these objects, and come out after them."""
    wait: bool = True
    """Wait until workloads, services and volume claims are ready."""
    wait_for: (
        Annotated[str, matching(r"(condition|jsonpath)=.+", "condition=TYPE or jsonpath={.path}=VALUE")] | None
    ) = None
    """What each object that has a status must reach, as for `kubectl wait --for`."""
    timeout: Timeout | None = None
    """How long each object may take. Defaults to 10 minutes."""


class Overprovisioning(Model):
    """Placeholder pods that keep room free, and that any other pod evicts."""

    replicas: int = Field(1, ge=0)
    """How many placeholders."""
    cpu: Quantity
    """What each one reserves."""
    memory: Quantity
    """What each one reserves."""
    namespace: DnsLabel = "overprovisioning"
    """Where they run."""
    image: str = "registry.k8s.io/pause:3.10"
    """An image that does nothing."""
    node_selector: Labels = {}
    """The nodes on which room is kept."""


class Apps(Model):
    """What runs on the cluster: the stack `<name>-apps`."""

    namespaces: dict[DnsLabel, Namespace] = {}
    """Namespaces by name."""
    cluster_roles: dict[RbacName, tuple[Rule, ...]] = {}
    """Cluster roles by name, each a list of rules."""
    access: dict[RbacName, Access] = {}
    """Access entries by name."""
    releases: dict[DnsName, Release] = {}
    """Helm releases by name."""
    manifests: dict[str, Manifest] = {}
    """Groups of objects, by a name that only `after` uses."""
    default_storage_class: DnsName | None = None
    """Marks this class as the default, and unmarks any other."""
    overprovisioning: Overprovisioning | None = None
    """Keeps room free on the nodes."""
    adopted: bool = False
    """The first `up` takes over, unchanged, what exists and is as this file says. Anything that differs is refused."""
    adopt: tuple[Address, ...] = ()
    """Objects and releases that exist already and may be taken over."""
    allow_delete: tuple[Address, ...] = ()
    """Claims, volumes and objects of others that may be deleted. A namespace or a CRD stands for all that it holds."""
    forget: tuple[Address, ...] = ()
    """Objects and releases that have left the file and stay running, unmanaged. `*` stands for any text."""
    protect: tuple[Address, ...] = ()
    """Objects and releases that may be neither deleted nor replaced. `*` stands for any text."""
    python: tuple[str, ...] = ()
    """Files of the project whose `build(ctx)` is called inside the apps stack."""

    def forgets(self, address: str | None) -> bool:
        return any(address and matches(pattern, address) for pattern in self.forget)
