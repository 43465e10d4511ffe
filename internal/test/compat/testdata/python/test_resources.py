"""Assistants, threads, crons and the store through langgraph-sdk."""

import os
from typing import Any

import pytest
from langgraph_sdk.client import SyncLangGraphClient as Client
from langgraph_sdk.errors import ConflictError, NotFoundError
from standardwebhooks import Webhook

from conftest import URL


def test_assistants(client: Client) -> None:
    assistant = client.assistants.create("steps", name="mine", metadata={"team": "python"})["assistant_id"]
    assert client.assistants.update(assistant, name="renamed")["version"] == 2
    assert [version["version"] for version in client.assistants.get_versions(assistant)] == [2, 1]
    assert client.assistants.set_latest(assistant, 1)["name"] == "mine"
    assert [a["assistant_id"] for a in client.assistants.search(metadata={"team": "python"})] == [assistant]
    assert client.assistants.count(graph_id="steps") == 2
    assert client.assistants.search(graph_id="steps", limit=1, response_format="object")["next"] == "1"
    assert client.runs.wait(None, assistant, input={"log": []}) == {"log": ["first", "last"]}
    client.assistants.delete(assistant)
    with pytest.raises(NotFoundError):
        client.assistants.get(assistant)


def test_shape_of_a_graph(client: Client) -> None:
    nodes = [node["id"] for node in client.assistants.get_graph("nested", xray=True)["nodes"]]
    assert {"inner:ask", "last"} <= set(nodes)
    schema: Any = client.assistants.get_schemas("nested")["state_schema"]
    assert list(schema["properties"]) == ["log"]
    assert list(client.assistants.get_subgraphs("nested")) == ["inner"]


def test_threads(client: Client) -> None:
    seed: Any = [{"updates": [{"values": {"log": ["seed"]}, "as_node": "first"}]}]
    thread = client.threads.create(graph_id="steps", metadata={"topic": "tides"}, supersteps=seed, ttl=60)["thread_id"]
    with pytest.raises(ConflictError):
        client.threads.create(thread_id=thread)
    assert client.threads.create(thread_id=thread, if_exists="do_nothing")["values"] == {"log": ["seed"]}
    assert client.runs.wait(thread, "steps") == {"log": ["seed", "last"]}

    client.threads.update(thread, metadata={"read": True})
    [found] = client.threads.search(metadata={"topic": "tides", "read": True}, status="idle")
    assert found["thread_id"] == thread
    client.threads.copy(thread)
    copies = client.threads.search(metadata={"topic": "tides"}, values={"log": ["seed", "last"]})
    assert len(copies) == 2
    client.threads.delete(thread)
    assert client.threads.prune([copy["thread_id"] for copy in copies]) == {"pruned_count": 1}
    assert client.threads.count(metadata={"topic": "tides"}) == 0


def test_crons(client: Client, thread: str) -> None:
    yearly = "0 9 1 1 *"
    loose: Any = client.crons.create("steps", schedule=yearly, input={"log": []}, timezone="Europe/Oslo")
    bound: Any = client.crons.create_for_thread(thread, "steps", schedule=yearly, input={"log": []})
    assert loose["next_run_date"][4:16] == "-01-01T08:00"
    assert [cron["cron_id"] for cron in client.crons.search(thread_id=thread)] == [bound["cron_id"]]
    assert client.crons.update(loose["cron_id"], enabled=False)["enabled"] is False
    assert [cron["cron_id"] for cron in client.crons.search(enabled=False)] == [loose["cron_id"]]
    client.crons.delete(loose["cron_id"])
    assert client.crons.count() == 1


def test_store(client: Client) -> None:
    client.store.put_item(["users", "ada"], "drink", {"kind": "tea"})
    client.store.put_item(["users", "bo"], "drink", {"kind": "coffee"}, ttl=60)
    assert client.store.get_item(["users", "ada"], "drink")["value"] == {"kind": "tea"}
    [item] = client.store.search_items(["users"], filter={"kind": "coffee"})["items"]
    assert item["namespace"] == ["users", "bo"]
    assert client.store.list_namespaces(prefix=["users"])["namespaces"] == [["users", "ada"], ["users", "bo"]]
    client.store.delete_item(["users", "ada"], "drink")
    assert len(client.store.search_items(["users"])["items"]) == 1


def test_standard_webhooks_verifies_a_webhook(client: Client, thread: str) -> None:
    client.runs.wait(thread, "steps", input={"log": []}, webhook=f"{URL}/test/webhook")
    delivery = client.http.get("/test/webhook")
    assert (
        Webhook(os.environ["FERMATA_WEBHOOK_SECRET"]).verify(delivery["body"], delivery["headers"])["thread_id"]
        == thread
    )
