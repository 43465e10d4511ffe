"""Approves a rollout with the official MCP client."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import httpx2
from mcp import Client, MCPError, types
from mcp.client.streamable_http import streamable_http_client

from served import REQUEST, URL, headers, restart

ARGUMENTS = {"messages": REQUEST}
APPROVE = types.ElicitResult(action="accept", content={"decision": "approve"})


@asynccontextmanager
async def connect(caller: str, **options: Any) -> AsyncIterator[Client]:
    async with (
        httpx2.AsyncClient(headers=headers(caller), timeout=60) as http,
        Client(streamable_http_client(f"{URL}/mcp", http_client=http), **options) as client,
    ):
        yield client


async def approve_after_a_restart(_: object, question: types.ElicitRequestParams) -> types.ElicitResult:
    assert isinstance(question, types.ElicitRequestFormParams)
    assert "v2.3" in question.message, question.message
    assert question.requested_schema["properties"]["decision"]["enum"] == ["approve", "reject"]
    await asyncio.to_thread(restart)
    return APPROVE


async def an_older_client_is_told_what_waits() -> None:
    async with connect("ann", mode="legacy") as client:
        result = await client.call_tool("deploygate", ARGUMENTS)
    assert result.structured_content["status"] == "waiting", result
    assert isinstance(result.content[0], types.TextContent)
    assert result.structured_content["thread_id"] in result.content[0].text


async def a_stranger_cannot_use_the_state() -> None:
    async with connect("ann", elicitation_callback=approve_after_a_restart) as client:
        asked = await client.session.call_tool("deploygate", ARGUMENTS, allow_input_required=True)
    assert isinstance(asked, types.InputRequiredResult)
    assert asked.input_requests
    refusal = ""
    async with connect("bob") as client:
        try:
            responses: types.InputResponses = dict.fromkeys(asked.input_requests, APPROVE)
            await client.call_tool(
                "deploygate", ARGUMENTS, input_responses=responses, request_state=asked.request_state
            )
        except MCPError as error:
            refusal = str(error)
    assert "requestState is not" in refusal, refusal


async def the_rollout_is_approved() -> None:
    notes: list[str | None] = []

    async def note(progress: float, total: float | None, message: str | None) -> None:
        notes.append(message)

    async with connect("ann", elicitation_callback=approve_after_a_restart) as client:
        assert [tool.name for tool in (await client.list_tools()).tools] == ["deploygate"]
        result = await client.call_tool("deploygate", ARGUMENTS, progress_callback=note)
    assert not result.is_error, result
    assert "Applied to prod" in result.structured_content["reply"], result
    assert any("retriever" in (message or "") for message in notes), notes


for check in (an_older_client_is_told_what_waits, a_stranger_cannot_use_the_state, the_rollout_is_approved):
    asyncio.run(check())
