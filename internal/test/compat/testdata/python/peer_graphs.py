"""The graphs that LangGraph's Python server has in the tests. Most are twins of remote/testdata/langgraph/graphs.js."""

import asyncio
import operator
from collections import Counter
from typing import Annotated, Any, TypedDict

from langchain_core.language_models.fake_chat_models import FakeListChatModel
from langchain_core.messages import AnyMessage
from langgraph.config import get_stream_writer
from langgraph.graph import START, StateGraph, add_messages
from langgraph.types import interrupt

Update = dict[str, Any]


class Log(TypedDict, total=False):
    log: Annotated[list[str], operator.add]


class Order(Log, total=False):
    item: str
    n: Annotated[int, operator.add]


class Chat(Order, total=False):
    messages: Annotated[list[AnyMessage], add_messages]
    turns: Annotated[int, operator.add]


# Entries are counted outside the state, where a run that started again would show.
entries: Counter[tuple[str, str]] = Counter()


def enter(node: str, state: Order) -> int:
    entries[node, state["item"]] += 1
    return entries[node, state["item"]]


def line(state: Any, **nodes: Any) -> Any:
    return StateGraph(state).add_sequence(list(nodes.items())).add_edge(START, next(iter(nodes)))


def quote(state: Order) -> Update:
    get_stream_writer()({"quoting": state["item"]})
    return {"log": [f"quote {enter('quote', state)}"], "n": 1}


def confirm(state: Order) -> Update:
    return {"log": [f"size {interrupt('size?')}", f"ship {str(interrupt('ship?')).lower()}"], "n": 1}


def confirm_or_fail(state: Order) -> Update:
    size = interrupt("size?")
    if enter("confirm", state) == 1:
        raise ValueError("out of stock")
    return {"log": [f"size {size}", f"ship {interrupt('ship?')}"]}


def left(state: Order) -> None:
    interrupt("left?")


def right(state: Order) -> Update:
    return {"log": [f"right {interrupt('again?')} {interrupt('again?')}"]}


async def wait(state: Order) -> Update:
    if enter("wait", state) == 1:
        get_stream_writer()("waiting")
        await asyncio.Event().wait()
    return {"log": ["waited"]}


async def reply(state: Chat) -> Update:
    model = FakeListChatModel(responses=[f"turn {state['turns'] + 1} of {len(state['messages'])}"])
    return {"messages": [await model.ainvoke(state["messages"])], "log": ["replied"], "n": 1, "turns": 1}


order = line(Order, quote=quote, confirm=confirm).compile()
pair = line(Order, left=left).add_node(right).add_edge(START, "right").compile()
flaky = line(Order, quote=quote, confirm=confirm_or_fail, pack=lambda _: {"log": ["packed"]}).compile(
    interrupt_before=["pack"]
)
slow = line(Order, quote=lambda state: {"log": [f"quote {enter('quote', state)}"]}, wait=wait).compile()
chat = line(Chat, reply=reply).compile()
question = line(Log, first=lambda _: {"log": ["first"]}, ask=lambda _: {"log": [f"ask:{interrupt('ask?')}"]}).compile()
