"""The kubespray releases that kubestrata supports, and version arithmetic."""

# kubespray minor: the Kubernetes minors that it installs. A checkout's own checksums have the last word.
KUBERNETES_MINORS = {28: range(30, 33), 29: range(31, 34), 30: range(32, 35), 31: range(33, 36), 32: range(34, 37)}
SUPPORTED = f"2.{min(KUBERNETES_MINORS)} to 2.{max(KUBERNETES_MINORS)}"


def numbers(version: str) -> tuple[int, ...]:
    return tuple(int(part) for part in version.split("."))


def minor(version: str) -> int:
    return numbers(version)[1]


def is_supported(release: str) -> bool:
    return numbers(release)[0] == 2 and minor(release) in KUBERNETES_MINORS
