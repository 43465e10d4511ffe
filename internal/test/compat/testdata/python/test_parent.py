"""A Python graph that has a Fermata graph as a node, and pauses with it."""

import uuid
from typing import Any, TypedDict

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, StateGraph
from langgraph.pregel.remote import RemoteGraph
from langgraph.types import Command, interrupt
from langgraph_sdk.client import SyncLangGraphClient as Client


class State(TypedDict, total=False):
    log: list[str]


class Parent:
    def __init__(self, client: Client, graph: str, beside: Any = None, **options: Any) -> None:
        builder = StateGraph(State).add_node("remote", RemoteGraph(graph, sync_client=client)).add_edge(START, "remote")
        if beside:
            builder.add_node("beside", beside).add_edge(START, "beside")
        self.graph = builder.compile(checkpointer=InMemorySaver(), **options)
        self.client, self.thread = client, str(uuid.uuid4())
        self.config: Any = {"configurable": {"thread_id": self.thread}}
        self.open: dict[str, str] = {}

    def run(self, command: Any) -> Any:
        list(self.graph.stream(command, self.config, stream_mode="updates", subgraphs=True))
        state = self.graph.get_state(self.config)
        self.open = {question.value: question.id for question in state.interrupts}
        return state.values["log"]

    def answer(self, **answers: str) -> Any:
        return self.run(Command(resume={self.open[f"{name}?"]: answer for name, answer in answers.items()}))

    def entries(self, node: str) -> int:
        trace = self.client.http.get(f"/fermata/threads/{self.thread}/trace")
        return sum(action["kind"] == "task" and action["name"] == node for action in trace["actions"])


def test_a_graph_that_asks_twice(client: Client) -> None:
    parent = Parent(client, "twice")
    parent.run({"log": ["in"]})
    parent.answer(ask="a")
    assert list(parent.open) == ["again?"]
    assert parent.answer(again="b") == ["in", "first", "ask:a", "again:b"]
    assert parent.entries("first") == 1


@pytest.mark.parametrize("graph", ["questions", "nested-questions"])
def test_two_questions_at_once(client: Client, graph: str) -> None:
    parent = Parent(client, graph)
    parent.run({"log": []})
    assert sorted(parent.open) == ["left?", "right?"]
    assert parent.answer(left="l", right="r") == ["first", "left:l", "right:r"]
    assert parent.entries("first") == 1


def test_two_questions_one_at_a_time(client: Client) -> None:
    parent = Parent(client, "questions")
    parent.run({"log": []})
    parent.answer(right="r")
    assert list(parent.open) == ["left?"]
    assert parent.answer(left="l") == ["first", "left:l", "right:r"]
    assert parent.entries("first") == 1


def test_a_bare_answer_leaves_the_question_open(client: Client) -> None:
    parent = Parent(client, "question")
    parent.run({"log": []})
    asked = parent.open
    parent.run(Command(resume="yes"))
    assert (parent.open, parent.entries("first"), parent.entries("ask")) == (asked, 1, 1)
    assert parent.answer(ask="yes") == ["first", "ask:yes"]


def test_answers_to_the_parent_are_passed_over(client: Client) -> None:
    def beside(state: State) -> None:
        interrupt("own?")

    parent = Parent(client, "question", beside)
    parent.run({"log": []})
    assert parent.answer(own="x", ask="yes") == ["first", "ask:yes"]


def test_a_parent_that_resumes_for_its_own_reason_starts_a_new_turn(client: Client) -> None:
    parent = Parent(client, "steps", interrupt_before=["remote"])
    for turns in (1, 2):
        parent.run({"log": []})
        assert parent.run(None) == ["first", "last"] * turns


def test_a_parent_that_lost_the_result_gets_it_again(client: Client, monkeypatch: pytest.MonkeyPatch) -> None:
    parent, invoke = Parent(client, "steps"), RemoteGraph.invoke

    def lose(*args: Any, **kwargs: Any) -> None:
        invoke(*args, **kwargs)
        raise ConnectionError

    with monkeypatch.context() as patch:
        patch.setattr(RemoteGraph, "invoke", lose)
        with pytest.raises(ConnectionError):
            parent.run({"log": []})
    assert (parent.run(None), parent.entries("first")) == (["first", "last"], 1)
