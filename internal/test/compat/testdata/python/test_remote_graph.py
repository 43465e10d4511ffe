"""LangGraph's RemoteGraph, alone and as a node of a Python graph."""

from typing import Any, TypedDict

import pytest
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage, convert_to_messages
from langchain_core.runnables import RunnableConfig
from langgraph.graph import START, StateGraph
from langgraph.pregel.remote import RemoteException, RemoteGraph
from langgraph.types import Command
from langgraph_sdk.client import SyncLangGraphClient as Client

from conftest import API_KEY, URL


@pytest.fixture
def config(thread: str) -> RunnableConfig:
    return {"configurable": {"thread_id": thread}}


def remote(client: Client, graph: str) -> RemoteGraph:
    return RemoteGraph(graph, sync_client=client)


def test_invoke_and_stream() -> None:
    graph = RemoteGraph("steps", url=URL, api_key=API_KEY)
    assert graph.invoke({"log": ["in"]}) == {"log": ["in", "first", "last"]}
    assert list(graph.stream({"log": []})) == [{"first": {"log": ["first"]}}, {"last": {"log": ["last"]}}]
    assert set(graph.get_graph().nodes) == {"__start__", "first", "last", "__end__"}


def test_interrupt_state_and_history(client: Client, config: RunnableConfig) -> None:
    graph = remote(client, "question")
    paused = graph.invoke({"log": []}, config, version="v2")
    [interrupt] = paused.interrupts
    assert (paused.value, interrupt.value) == ({"log": ["first"]}, "ask?")
    assert interrupt.response_schema == {"type": "string"}

    state = graph.get_state(config)
    assert (state.next, state.tasks[0].interrupts[0].id) == (("ask",), interrupt.id)
    graph.update_state(config, {"log": ["edit"]})
    assert graph.invoke(Command(resume="yes"), config) == {"log": ["first", "edit", "ask:yes"]}
    history = list(graph.get_state_history(config))
    assert [state.next for state in history] == [(), ("ask",), ("ask",), ("first",), ("__start__",)]
    assert graph.get_state(history[2].config).values == {"log": ["first"]}


def test_state_of_a_thread_that_never_ran(client: Client, config: RunnableConfig) -> None:
    assert remote(client, "steps").get_state(config).values == {}


def test_subgraphs(client: Client, config: RunnableConfig) -> None:
    graph = remote(client, "nested")
    namespace, update = next(iter(list(graph.stream({"log": []}, config, subgraphs=True))))
    [task] = graph.get_state(config, subgraphs=True).tasks
    assert (namespace, update) == ((f"inner:{task.id}",), {"first": {"log": ["first"]}})
    inner: Any = task.state
    assert inner.next == ("ask",)


def test_messages_and_tool_approval(client: Client, config: RunnableConfig) -> None:
    graph = remote(client, "chat")
    paused = graph.invoke({"messages": [HumanMessage("publish tides")]}, config)
    [request] = paused["__interrupt__"][0]["value"]["action_requests"]
    assert (request["name"], request["args"]) == ("publish", {"text": "tides"})

    approve: Command[Any] = Command(resume={"decisions": [{"type": "approve"}]})
    parts: Any = graph.stream(approve, config, stream_mode="messages")
    pieces = [message["content"] for message, _ in parts]
    assert pieces == ["published tides", "The ", "tool ", "said: ", "published ", "tides"]

    messages = convert_to_messages(graph.get_state(config).values["messages"])
    _, call, result, _ = messages
    assert isinstance(call, AIMessage)
    assert isinstance(result, ToolMessage)
    assert call.tool_calls[0]["id"] == result.tool_call_id
    again = graph.invoke({"messages": [*messages, HumanMessage("thanks")]})["messages"]
    assert convert_to_messages(again)[:4] == messages


class Log(TypedDict):
    log: list[str]


def test_as_a_node(client: Client) -> None:
    builder = StateGraph(Log)
    builder.add_node("remote", remote(client, "steps"))
    builder.add_edge(START, "remote")
    assert builder.compile().invoke({"log": ["in"]}) == {"log": ["in", "first", "last"]}


def test_failure(client: Client) -> None:
    with pytest.raises(RemoteException, match="out of ink"):
        remote(client, "failing").invoke({"log": []})


def test_event_stream(client: Client, config: RunnableConfig) -> None:
    graph = remote(client, "steps")
    for log in (["in", "first", "last"], ["in", "first", "last"] * 2):
        with graph.stream_events({"log": ["in"]}, config, version="v3") as run:
            assert run.output == {"log": log}
