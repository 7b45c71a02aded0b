"""The kubespray releases that kubestrata supports, and version arithmetic."""

# Maps a kubespray minor version to the Kubernetes minors that it installs. A checkout's own checksums override this.
KUBERNETES_MINORS = {28: range(30, 33), 29: range(31, 34), 30: range(32, 35), 31: range(33, 36), 32: range(34, 37)}
# What each release installs when kube_version is not set, which is also the newest that it has.
DEFAULT_KUBERNETES = {
    "2.28.0": "1.32.5",
    "2.28.1": "1.32.8",
    "2.29.0": "1.33.5",
    "2.29.1": "1.33.7",
    "2.30.0": "1.34.3",
    "2.31.0": "1.35.4",
}
SUPPORTED = f"2.{min(KUBERNETES_MINORS)} to 2.{max(KUBERNETES_MINORS)}"


def numbers(version: str) -> tuple[int, ...]:
    return tuple(int(part) for part in version.split("."))


def minor(version: str) -> int:
    return numbers(version)[1]


def is_supported(release: str) -> bool:
    return numbers(release)[0] == 2 and minor(release) in KUBERNETES_MINORS
