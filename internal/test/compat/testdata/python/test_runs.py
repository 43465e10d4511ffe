"""Runs, streams and time travel through langgraph-sdk."""

import asyncio
from collections.abc import Iterable
from typing import Any

import pytest
from langgraph_sdk import get_client, get_sync_client
from langgraph_sdk.client import SyncLangGraphClient as Client
from langgraph_sdk.errors import AuthenticationError, NotFoundError, UnprocessableEntityError
from langgraph_sdk.schema import StreamPart

from conftest import API_KEY, URL, Steer

START: dict[str, Any] = {"log": ["in"]}


def data_of(parts: Iterable[StreamPart], event: str) -> list[Any]:
    return [part.data for part in parts if part.event == event]


def wait(client: Client, thread: str | None, graph: str, **options: Any) -> Any:
    return client.runs.wait(thread, graph, **options)


def log_of(state: Any) -> Any:
    return state["values"]["log"]


def start_held(client: Client, thread: str) -> str:
    """Starts a run, and returns its ID once its first node has finished."""
    run = client.runs.create(thread, "held", input=START, stream_mode="updates")["run_id"]
    next(part for part in client.runs.join_stream(thread, run, last_event_id="-1") if part.event == "updates")
    return run


def test_wait_and_background_runs(client: Client, thread: str) -> None:
    assert wait(client, None, "steps", input=START) == {"log": ["in", "first", "last"]}

    run = client.runs.create(thread, "steps", input=START, metadata={"by": "python"})["run_id"]
    assert client.runs.join(thread, run) == {"log": ["in", "first", "last"]}
    [listed] = client.runs.list(thread)
    assert (listed["run_id"], listed["status"], listed["metadata"]) == (run, "success", {"by": "python"})
    client.runs.delete(thread, run)
    with pytest.raises(NotFoundError):
        client.runs.get(thread, run)


def test_async_client() -> None:
    async def stream() -> list[StreamPart]:
        async with get_client(url=URL, api_key=API_KEY) as client:
            return [part async for part in client.runs.stream(None, "steps", input=START)]

    assert data_of(asyncio.run(stream()), "values")[-1] == {"log": ["in", "first", "last"]}


def test_stream_modes(client: Client, thread: str) -> None:
    created: list[Any] = []
    parts = list(
        client.runs.stream(
            thread,
            "steps",
            input=START,
            stream_mode=["values", "updates", "custom", "tasks", "checkpoints", "debug"],
            on_run_created=created.append,
        )
    )
    assert created == [{"run_id": parts[0].data["run_id"], "thread_id": thread}]
    logs = [["in"], ["in", "first"], ["in", "first", "last"]]
    assert [values["log"] for values in data_of(parts, "values")] == logs
    assert data_of(parts, "updates") == [{"first": {"log": ["first"]}}, {"last": {"log": ["last"]}}]
    assert data_of(parts, "custom") == [{"progress": 50}]
    assert [(task["name"], task.get("result")) for task in data_of(parts, "tasks")] == [
        ("first", None),
        ("first", {"log": ["first"]}),
        ("last", None),
        ("last", {"log": ["last"]}),
    ]
    assert [(log_of(c), c["next"]) for c in data_of(parts, "checkpoints")] == [
        ([], ["__start__"]),
        (logs[0], ["first"]),
        (logs[1], ["last"]),
        (logs[2], []),
    ]
    step = ["task", "task_result", "checkpoint"]
    assert [d["type"] for d in data_of(parts, "debug")] == ["checkpoint", "checkpoint", *step, *step]


def test_message_modes(client: Client) -> None:
    say: dict[str, Any] = {"messages": [{"role": "user", "content": "good day"}]}
    parts = list(client.runs.stream(None, "chat", input=say, stream_mode=["messages-tuple", "messages", "values"]))
    reply = data_of(parts, "values")[-1]["messages"][-1]
    assert (reply["type"], reply["content"]) == ("ai", "You said: good day")
    assert [(m["id"], m["content"], origin["langgraph_node"]) for m, origin in data_of(parts, "messages")] == [
        (reply["id"], word, "model") for word in ["You ", "said: ", "good ", "day"]
    ]
    assert [m["content"] for [m] in data_of(parts, "messages/partial")][:2] == ["You ", "You said: "]
    assert data_of(parts, "messages/complete")[-1] == [reply]


def test_subgraphs(client: Client, thread: str) -> None:
    parts = list(client.runs.stream(thread, "nested", input=START, stream_mode="updates", stream_subgraphs=True))
    [task] = client.threads.get_state(thread, subgraphs=True)["tasks"]
    assert data_of(parts, f"updates|inner:{task['id']}")[0] == {"first": {"log": ["first"]}}
    assert task["state"] is not None
    assert (log_of(task["state"]), task["state"]["next"]) == (["in", "first"], ["ask"])
    assert log_of(client.threads.get_state(thread, task["checkpoint"])) == ["in", "first"]
    assert wait(client, thread, "nested", command={"resume": "y"}) == {"log": ["in", "first", "ask:y", "last"]}


def test_pause_and_resume_by_id(client: Client, thread: str) -> None:
    paused = wait(client, thread, "questions", input=START)
    ids = {interrupt["value"]: interrupt["id"] for interrupt in paused["__interrupt__"]}
    assert paused["__interrupt__"][0]["response_schema"] == {"type": "string"}
    assert client.threads.get(thread)["status"] == "interrupted"
    with pytest.raises(UnprocessableEntityError, match="2 questions are open"):
        client.runs.create(thread, "questions", command={"resume": "which?"})

    paused = wait(client, thread, "questions", command={"resume": {ids["right?"]: "r"}})
    assert [interrupt["id"] for interrupt in paused["__interrupt__"]] == [ids["left?"]]
    done = wait(client, thread, "questions", command={"resume": {ids["left?"]: "l"}}, strict_resume=True)
    assert done == {"log": ["in", "first", "left:l", "right:r"]}
    assert client.threads.get(thread)["status"] == "idle"


def test_breakpoint_edit_and_continue(client: Client, thread: str) -> None:
    wait(client, thread, "steps", input=START, interrupt_before=["last"])
    assert client.threads.get_state(thread)["next"] == ["last"]
    client.threads.update_state(thread, {"log": ["edit"]})
    assert wait(client, thread, "steps") == {"log": ["in", "first", "edit", "last"]}


def test_history_and_fork(client: Client, thread: str) -> None:
    wait(client, thread, "steps", input=START)
    history = client.threads.get_history(thread)
    assert [state["next"] for state in history] == [[], ["last"], ["first"], ["__start__"]]
    end, middle = history[0]["checkpoint"], history[1]["checkpoint"]
    assert client.threads.get_history(thread, limit=1, before=end) == [history[1]]

    fork = client.threads.update_state(thread, {"log": ["fork"]}, checkpoint=middle)["checkpoint"]
    assert wait(client, thread, "steps", checkpoint=fork) == {"log": ["in", "first", "fork", "last"]}
    assert wait(client, thread, "steps", checkpoint_id=middle["checkpoint_id"]) == {"log": ["in", "first", "last"]}
    assert client.threads.get_state(thread, end)["values"] == history[0]["values"]


def test_select_parts_of_a_state(client: Client, thread: str) -> None:
    wait(client, thread, "steps", input=START)
    state: Any = client.threads.get_state(thread, select=["next", "values.log"])
    assert state == {"next": [], "values": {"log": ["in", "first", "last"]}}
    history: Any = client.threads.get_history(thread, limit=2, select=["next"])
    assert history == [{"next": []}, {"next": ["last"]}]


def test_cancel_then_continue(client: Client, thread: str, steer: Steer) -> None:
    run = start_held(client, thread)
    with pytest.raises(UnprocessableEntityError, match="already has a run"):
        client.runs.create(thread, "held", input=START, multitask_strategy="reject")
    client.runs.cancel(thread, run, wait=True)
    assert client.runs.get(thread, run)["status"] == "interrupted"
    steer("release")
    assert wait(client, thread, "held") == {"log": ["in", "first", "hold"]}


def test_rollback(client: Client, thread: str, steer: Steer) -> None:
    start_held(client, thread)
    again: dict[str, Any] = {"log": ["again"]}
    run = client.runs.create(thread, "held", input=again, multitask_strategy="rollback")
    steer("release")
    assert client.runs.join(thread, run["run_id"]) == {"log": ["again", "first", "hold"]}


def test_reconnects_when_the_stream_breaks(client: Client, thread: str, steer: Steer) -> None:
    updates = []
    for part in client.runs.stream(thread, "held", input=START, stream_mode="updates"):
        if part.event == "updates":
            updates.append(part.data)
            if len(updates) == 1:
                steer("cut")
                steer("release")
    assert updates == [{"first": {"log": ["first"]}}, {"hold": {"log": ["hold"]}}]


def test_join_from_an_event(client: Client, thread: str) -> None:
    parts = list(client.runs.stream(thread, "steps", input=START, stream_resumable=True))
    rest = client.runs.join_stream(thread, parts[0].data["run_id"], last_event_id=parts[1].id)
    assert data_of(rest, "values") == data_of(parts, "values")[1:]


def test_follow_a_thread(client: Client, thread: str) -> None:
    wait(client, thread, "steps", input=START)
    list(client.runs.stream(thread, "steps", input=START))
    parts = client.threads.join_stream(thread, last_event_id="-")
    assert next(part.data for part in parts if part.event == "values") == {"log": ["in", "first", "last", "in"]}


def test_errors(client: Client, thread: str) -> None:
    [error] = data_of(client.runs.stream(thread, "failing", input=START), "error")
    assert "out of ink" in error["message"]
    assert client.threads.get(thread)["status"] == "error"
    with pytest.raises(UnprocessableEntityError, match='"colour"'):
        client.runs.create(None, "steps", input={"colour": "red"})
    with pytest.raises(UnprocessableEntityError, match='"colours" is not supported'):
        client.http.post("/runs", json={"assistant_id": "steps", "stream_mode": "colours"})
    with get_sync_client(url=URL, api_key="wrong") as stranger, pytest.raises(AuthenticationError):
        stranger.threads.get(thread)
