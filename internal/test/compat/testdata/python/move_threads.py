"""The manual's recipe for moving threads from LangGraph's server."""

from typing import Any

from langgraph_sdk.client import SyncLangGraphClient as Client


def move_threads(old: Client, new: Client, graph: str, fields: list[str]) -> None:
    offset = 0
    while page := old.threads.search(metadata={"graph_id": graph}, sort_by="thread_id", limit=100, offset=offset):
        offset += len(page)
        for thread in page:
            state: Any = old.threads.get_state(thread["thread_id"])
            values = {name: state["values"][name] for name in fields if name in state["values"]}
            goto = {"goto": state["next"] or ["__end__"]}
            new.threads.create(
                thread_id=thread["thread_id"],
                metadata={key: value for key, value in (thread["metadata"] or {}).items() if key != "assistant_id"},
                supersteps=[{"updates": [{"values": values, "command": goto, "as_node": None}]}],
                if_exists="do_nothing",
            )
            # Have the nodes that were waiting for an answer ask again.
            if state["interrupts"] and not new.runs.list(thread["thread_id"]):
                new.runs.wait(thread["thread_id"], graph)
