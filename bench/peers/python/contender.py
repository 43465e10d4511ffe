"""LangGraph's side of the benchmarks. The protocol is that of internal/job.

With a number as its argument, it keeps chats as plain dictionaries and takes a
snapshot after that many updates.
"""

import hashlib
import json
import operator
import platform
import sqlite3
import sys
import time
import uuid
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from importlib.metadata import version
from typing import Annotated, Any, TypedDict

from langchain.agents import create_agent
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, HumanMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langgraph.channels import DeltaChannel
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import END, START, StateGraph
from langgraph.graph.message import _messages_delta_reducer
from langgraph.types import Command, Send, interrupt

Reply = dict[str, Any]


@dataclass(frozen=True)
class Job:
    work: str
    store: str
    durability: str
    size: int
    after: int
    at_least: float

    def time(self, work: Callable[[], None]) -> float:
        """Repeat work for as long as the job says, and return the mean in seconds."""
        began, times = time.perf_counter(), 0
        while True:
            work()
            times += 1
            if (took := time.perf_counter() - began) >= self.at_least:
                return took / times

    def config(self, thread: str | None = None) -> dict[str, Any]:
        return {
            "configurable": {"thread_id": thread or uuid.uuid4().hex},
            "recursion_limit": 2 * self.size + 1,
        }


def digest(values: Sequence[object]) -> str:
    lines = "".join(f"{value}\n" for value in values)
    return f"{len(values)}:{hashlib.sha256(lines.encode()).hexdigest()[:16]}"


def text(n: int) -> str:
    parts = (str(4 * n + part).encode() for part in range(4))
    return "".join(hashlib.sha256(part).hexdigest()[:50] for part in parts)


class Counter(TypedDict):
    count: int
    limit: int


def build_loop() -> Any:
    graph = StateGraph(Counter)
    graph.add_node("step", lambda s: {"count": s["count"] + 1})
    graph.add_edge(START, "step")
    graph.add_conditional_edges(
        "step", lambda s: "step" if s["count"] < s["limit"] else END, ["step", END]
    )
    return graph


class Squares(TypedDict):
    size: int
    squares: Annotated[list[int], operator.add]


def build_fanout() -> Any:
    graph = StateGraph(Squares)
    graph.add_node("square", lambda n: {"squares": [n * n]})
    graph.add_conditional_edges(
        START, lambda s: [Send("square", n) for n in range(s["size"])], ["square"]
    )
    return graph


class Approval(TypedDict):
    request: str
    answer: str


def build_gate() -> Any:
    graph = StateGraph(Approval)
    graph.add_node("gate", lambda s: {"answer": interrupt(s["request"])})
    graph.add_edge(START, "gate")
    return graph


def concatenate(state: list[Any], writes: Sequence[list[Any]]) -> list[Any]:
    return state + [message for write in writes for message in write]


@dataclass(frozen=True)
class Chat:
    """One way to keep a conversation in a DeltaChannel."""

    channel: Any
    user: Callable[[str], Any]
    assistant: Callable[[str], Any]
    content: Callable[[Any], str]

    def build(self) -> Any:
        state = TypedDict("state", {"messages": Annotated[list[Any], self.channel]})  # noqa: UP013
        graph = StateGraph(state)
        graph.add_node("chat", lambda s: {"messages": [self.assistant(text(len(s["messages"])))]})
        graph.add_edge(START, "chat")
        return graph


def stock_chat() -> Chat:
    """Message objects, with the reducer and the snapshots that LangGraph offers."""
    channel = DeltaChannel(_messages_delta_reducer)
    return Chat(channel, HumanMessage, AIMessage, operator.attrgetter("content"))


def plain_chat(snapshot_frequency: int) -> Chat:
    """Dictionaries with no IDs. With a key "role" they would be made message objects."""
    return Chat(
        DeltaChannel(concatenate, snapshot_frequency=snapshot_frequency),
        lambda content: {"by": "user", "text": content},
        lambda content: {"by": "assistant", "text": content},
        operator.itemgetter("text"),
    )


def square(n: int) -> int:
    """Square a number."""
    return n * n


class ScriptedModel(BaseChatModel):  # type: ignore[misc]
    """Has 1, 2 and 3 squared, so many in a reply, and then says the results."""

    at_once: int

    @property
    def _llm_type(self) -> str:
        return "scripted"

    def bind_tools(self, *_: Any, **__: Any) -> Any:
        return self

    def _generate(self, messages: list[Any], *_: Any, **__: Any) -> Any:
        results = [m.content for m in messages if m.type == "tool"]
        wanted = range(len(results) + 1, min(len(results) + self.at_once, 3) + 1)
        calls = [{"id": f"call_{n}", "name": "square", "args": {"n": n}} for n in wanted]
        reply = AIMessage("" if calls else " ".join(results), tool_calls=calls)
        return ChatResult(generations=[ChatGeneration(message=reply)])


@dataclass(frozen=True)
class Agent:
    """Builds LangChain's agent in the way that a StateGraph is built."""

    at_once: int

    def __call__(self) -> "Agent":
        return self

    def compile(self, checkpointer: Any) -> Any:
        model = ScriptedModel(at_once=self.at_once)
        return create_agent(model, [square], checkpointer=checkpointer)


class Contender:
    """Keeps savers open and graphs compiled from job to job, as a service would."""

    def __init__(self, style: Chat) -> None:
        self.style = style
        self.resources = ExitStack()
        self.graphs: dict[tuple[Callable[[], Any], str], Any] = {}

    def saver(self, store: str) -> Any:
        if not store:
            return None
        if store == "memory":
            return InMemorySaver()
        if store.startswith("sqlite:"):
            conn = sqlite3.connect(store.removeprefix("sqlite:"), check_same_thread=False)
            self.resources.enter_context(closing(conn))
            saver = SqliteSaver(conn)
            saver.setup()
            conn.execute("PRAGMA synchronous = FULL")
            return saver
        postgres = self.resources.enter_context(PostgresSaver.from_conn_string(store))
        postgres.setup()
        return postgres

    def graph(self, build: Callable[[], Any], job: Job) -> Any:
        if (build, job.store) not in self.graphs:
            self.graphs[build, job.store] = build().compile(checkpointer=self.saver(job.store))
        return self.graphs[build, job.store]

    def time_runs(self, build: Callable[[], Any], job: Job, *inputs: Any) -> tuple[float, Any]:
        """Give the inputs to a new thread each time, and return the last state."""
        graph, config, final = self.graph(build, job), job.config(), None

        def run() -> None:
            nonlocal config, final
            config = job.config()
            for value in inputs:
                final = graph.invoke(value, config, durability=job.durability or None)

        seconds = job.time(run)
        return seconds, graph.get_state(config).values if job.store else final

    def loop(self, job: Job) -> Reply:
        seconds, final = self.time_runs(build_loop, job, {"count": 0, "limit": job.size})
        return {"seconds": seconds, "result": str(final["count"])}

    def fanout(self, job: Job) -> Reply:
        seconds, final = self.time_runs(build_fanout, job, {"size": job.size})
        return {"seconds": seconds, "result": digest(final["squares"])}

    def pause(self, job: Job) -> Reply:
        inputs = {"request": "ship?"}, Command(resume="yes")
        seconds, final = self.time_runs(build_gate, job, *inputs)
        return {"seconds": seconds, "result": final["answer"]}

    def agent(self, job: Job, at_once: int = 3) -> Reply:
        said = {"messages": [{"role": "user", "content": "square these"}]}
        seconds, final = self.time_runs(Agent(at_once), job, said)
        return {"seconds": seconds, "result": "|".join(m.content for m in final["messages"])}

    def serial_agent(self, job: Job) -> Reply:
        return self.agent(job, at_once=1)

    def chat(self, job: Job) -> Reply:
        graph, config, last = self.graph(self.style.build, job), job.config("chat"), None

        def run() -> None:
            nonlocal last
            for turn in range(job.after, job.after + job.size):
                said = {"messages": [self.style.user(text(2 * turn))]}
                last = graph.invoke(said, config, durability=job.durability)["messages"][-1]

        return {"seconds": job.time(run), "result": self.style.content(last)}

    def transcript(self, job: Job) -> Reply:
        state = self.graph(self.style.build, job).get_state(job.config("chat")).values
        return {"result": digest([self.style.content(m) for m in state["messages"]])}

    def close(self, _: Job) -> Reply:
        self.graphs.clear()
        self.resources.close()
        return {}

    def versions(self, _: Job) -> Reply:
        return {
            "result": f"LangGraph {version('langgraph')}"
            f" (SQLite saver {version('langgraph-checkpoint-sqlite')},"
            f" PostgreSQL saver {version('langgraph-checkpoint-postgres')})"
            f" and LangChain {version('langchain')}"
            f" on Python {platform.python_version()}"
        }


def main() -> None:
    contender = Contender(plain_chat(int(sys.argv[1])) if sys.argv[1:] else stock_chat())
    for line in sys.stdin:
        job = Job(**json.loads(line))
        print(json.dumps(getattr(contender, job.work)(job)), flush=True)


if __name__ == "__main__":
    main()
