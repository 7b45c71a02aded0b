"""The pinned versions and checksums. The Go builds are locked by the files under go/."""

PULUMI = "3.277.0"
PULUMI_OLDEST = "3.254.0"
LANGUAGE_HOST = "3.125.0"
KUBERNETES_PLUGIN_BUILT = "4.25.0"
GO_OLDEST = "1.26"
GO_CONDA = "1.26.3"

KUBERNETES = "1.34.3"
KUBECTL_OLDEST = "1.33"
HELM_MAKER = "3.18.4"
HELM_CONDA = "3.19.0"
HELM_OLDEST = "3.18"
HELM_TOO_NEW = "4.0"  # it patches objects by other rules than those that the plan follows
ETCD_MAKER = "3.5.24"
ETCD_CONDA = "3.4.16"
ETCD_OLDEST = "3.4.16"

# Keyed by tool, version and host. Any other download is checked against the checksum that its maker publishes.
MAKER_SHA256 = {
    "kubectl 1.34.3 linux-amd64": "ab60ca5f0fd60c1eb81b52909e67060e3ba0bd27e55a8ac147cbc2172ff14212",
    "kubectl 1.34.3 linux-arm64": "46913a7aa0327f6cc2e1cc2775d53c4a2af5e52f7fd8dacbfbfd098e757f19e9",
    "etcd 3.5.24 linux-amd64": "042497e2ddcee06f22e5d486d81f58affa26b53ee423e2a6aaca3d3ea98c8191",
    "etcd 3.5.24 linux-arm64": "efc01f6b3fbef0f000cb53bcad4845c116d7fdd8769ca39d9c40d2fe4d2e509f",
    "helm 3.18.4 linux-amd64": "f8180838c23d7c7d797b208861fecb591d9ce1690d8704ed1e4cb8e2add966c1",
    "helm 3.18.4 linux-arm64": "c0a45e67eef0c7416a8a8c9e9d5d2d30d70e4f4d3f7bea5de28241fffa8f3b89",
}

# Keyed by package, version and host. Any other package is checked against the checksum in the channel's index.
CONDA_SHA256 = {
    "etcd 3.4.16 linux-amd64": "0ecaf7feef2caa0eb0d9f7fb5054c40a54d269167020ec870f8697617361e8a4",
    "go 1.26.3 linux-amd64": "79ca91d63d14f0eb151a6e3e199b880e277e8485083f7001321b6c3178f877da",
    "kubernetes-client 1.34.3 linux-amd64": "1d64241b9bc5bd6513094543b98e19ce80918b9df392cee6e001aebaafadcc8e",
    "kubernetes-helm 3.19.0 linux-amd64": "fe3c66055645592d83f85603ad03392cb1df5fa205786f6b3dd5e8548009a899",
    "kubernetes-server 1.33.4 linux-amd64": "a961963d4f91b4763933e3ca79fe67572a9a3a3826b1dfea4e159d0aca2f4cb9",
    "kubernetes-server 1.34.3 linux-amd64": "631a0431adb3dde7c9599b4dc0f8b8b2c53d2c7bb3b1dc558f66adef0024c907",
    "pulumi-sdk-python 3.125.0 linux-amd64": "7eb2ddff2c79a037aaa7d361311f50c5bb29c3e8bd1b2931f3aa8cf0fe72b552",
}
