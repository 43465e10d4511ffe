"""The thread-centric protocol through client.threads.stream()."""

import asyncio
from typing import Any

import pytest
from langgraph_sdk import get_client
from langgraph_sdk.client import SyncLangGraphClient as Client

from conftest import API_KEY, URL, Steer


def say(text: str) -> dict[str, Any]:
    return {"messages": [{"role": "user", "content": text}]}


def test_tokens_arrive_while_the_reply_is_written(client: Client, thread: str, steer: Steer) -> None:
    with client.threads.stream(thread, assistant_id="chat") as stream:
        stream.run.start(input=say("hold on"))
        words = []
        for event in stream.subscribe(["messages"]):
            data: Any = event["params"]["data"]
            if data["event"] == "content-block-delta":
                words.append(data["delta"]["text"])
                if words[-1] == "hold ":
                    steer("cut")
                    steer("release")
        assert words == ["You ", "said: ", "hold ", "on"]
        assert stream.output["messages"][-1]["content"] == "You said: hold on"


def test_messages_of_two_turns(client: Client, thread: str) -> None:
    for text in ("one", "two"):
        with client.threads.stream(thread, assistant_id="chat") as stream:
            stream.run.start(input=say(text))
            assert [str(message.text) for message in stream.messages] == [f"You said: {text}"]
            assert stream.output["messages"][-1]["content"] == f"You said: {text}"


def test_pause_respond_and_tool_calls() -> None:
    async def approve() -> None:
        async with get_client(url=URL, api_key=API_KEY) as client, client.threads.stream(assistant_id="chat") as stream:
            await stream.run.start(input=say("publish tides"))
            while not stream.interrupted:  # this client offers nothing to wait on
                await asyncio.sleep(0.01)
            assert stream.interrupts[0]["value"]["action_requests"][0]["args"] == {"text": "tides"}
            await stream.run.respond({"decisions": [{"type": "approve"}]})
            [call] = [call async for call in stream.tool_calls]
            assert (call.name, call.input, await call.output) == ("publish", {"text": "tides"}, "published tides")
            assert (await stream.output)["messages"][-1]["content"] == "The tool said: published tides"

    asyncio.run(asyncio.wait_for(approve(), 60))


def test_failure(client: Client) -> None:
    with client.threads.stream(assistant_id="failing") as stream:
        stream.run.start(input={"log": []})
        with pytest.raises(RuntimeError, match="out of ink"):
            _ = stream.output
