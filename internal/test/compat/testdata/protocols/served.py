"""The server that the Go test started. It serves the deploy gate, and takes a bearer token as the caller's name."""

import os
import urllib.request

URL = os.environ["FERMATA_URL"]
REQUEST = "ship v2.3"


def headers(caller: str) -> dict[str, str]:
    return {"Authorization": f"Bearer {caller}"}


def restart() -> None:
    """Returns once a new server runs on the same database."""
    urllib.request.urlopen(f"{URL}/test/restart", data=b"", timeout=60).close()
