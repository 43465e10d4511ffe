"""Clients of the server that the Go test started."""

import os
from collections.abc import Callable, Iterator

import pytest
from langgraph_sdk import get_sync_client
from langgraph_sdk.client import SyncLangGraphClient

URL = os.environ["FERMATA_URL"]
API_KEY = os.environ["FERMATA_API_KEY"]

Steer = Callable[[str], None]


@pytest.fixture(scope="session")
def client() -> Iterator[SyncLangGraphClient]:
    with get_sync_client(url=URL, api_key=API_KEY, timeout=60) as client:
        yield client


@pytest.fixture
def thread(client: SyncLangGraphClient) -> str:
    return client.threads.create()["thread_id"]


@pytest.fixture
def steer(client: SyncLangGraphClient, thread: str) -> Steer:
    """Releases the thread's held node ("release"), or breaks its streams ("cut")."""

    def send(action: str) -> None:
        client.http.client.post(f"/test/{action}/{thread}").raise_for_status()

    return send
