"""Threads move from LangGraph's Python server by the recipe in the manual."""

import inspect
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest
from langgraph_sdk import get_sync_client
from langgraph_sdk.client import SyncLangGraphClient as Client

from move_threads import move_threads


@pytest.fixture(scope="module")
def old() -> Iterator[Client]:
    with get_sync_client(url=os.environ["LANGGRAPH_URL"], api_key=None, timeout=120) as client:
        yield client


def test_the_manual_has_this_recipe() -> None:
    assert inspect.getsource(move_threads) in (Path(__file__).parents[5] / "docs/langgraph.md").read_text()


def test_a_conversation_goes_on(old: Client, client: Client) -> None:
    thread = old.threads.create(metadata={"user": "ada"})["thread_id"]
    before: Any = old.runs.wait(thread, "chat", input={"messages": "hi"})
    for _ in range(2):
        move_threads(old, client, "chat", ["messages"])

    moved = client.threads.get(thread)
    assert (moved["status"], moved["metadata"]) == ("idle", {"user": "ada", "graph_id": "chat"})
    after: Any = client.runs.wait(thread, "chat", input={"messages": "again"})
    assert [m["content"] for m in after["messages"]] == ["hi", "turn 1 of 1", "again", "You said: again"]
    assert [m["id"] for m in after["messages"][:2]] == [m["id"] for m in before["messages"]]


def test_an_open_question_is_asked_again(old: Client, client: Client) -> None:
    thread = old.threads.create()["thread_id"]
    old.runs.wait(thread, "question", input={})
    for _ in range(2):
        move_threads(old, client, "question", ["log"])

    assert [question["value"] for question in client.threads.get_state(thread)["interrupts"]] == ["ask?"]
    assert client.runs.wait(thread, "question", command={"resume": "yes"}) == {"log": ["first", "ask:yes"]}
