"""An S3 bucket, named by a URL as Pulumi takes it. botocore finds credentials in the same places as the engine does."""

import contextlib
from collections.abc import Iterator
from typing import Any
from urllib.parse import SplitResult, parse_qsl, unquote

from kubestrata.base.errors import Unreachable


def prefix_of(url: SplitResult) -> str:
    return dict(parse_qsl(url.query)).get("prefix", "") + f"{unquote(url.path).strip('/')}/".lstrip("/")


@contextlib.contextmanager
def explained(failure: str, way_out: str = "") -> Iterator[None]:
    """`failure` begins the message for any error of the login, the connection or the server."""
    from botocore import exceptions

    try:
        yield
    except (exceptions.BotoCoreError, exceptions.ClientError) as error:
        raise Unreachable(f"{failure}: {error}{way_out and f'. {way_out}'}") from None


def client_for(url: SplitResult) -> Any:
    from botocore import config, session

    options = dict(parse_qsl(url.query))

    def is_on(*names: str) -> bool:
        return any(options.get(name, "").lower() in ("true", "1") for name in names)

    endpoint = options.get("endpoint")
    if endpoint and "://" not in endpoint:
        endpoint = f"{'http' if is_on('disableSSL', 'disable_https') else 'https'}://{endpoint}"
    settings = config.Config(
        s3={"addressing_style": "path" if is_on("s3ForcePathStyle", "use_path_style") else "auto"},
        connect_timeout=10,
        retries={"max_attempts": 2},
        # Many other servers than Amazon's reject its newer checksums.
        request_checksum_calculation="when_required",
        response_checksum_validation="when_required",
    )
    try:
        return session.Session(profile=options.get("profile")).create_client(
            "s3", options.get("region"), endpoint_url=endpoint, config=settings
        )
    except ValueError as error:
        raise Unreachable(f"s3://{url.hostname}: {error}. Correct it in the bucket's URL.") from None
