"""Approves a rollout with the official A2A client."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import httpx
from a2a.client import Client, ClientConfig, create_client
from a2a.helpers.proto_helpers import get_artifact_text, get_message_text, new_text_message
from a2a.types import GetTaskRequest, ListTasksRequest, Role, SendMessageRequest, StreamResponse, Task, TaskState
from a2a.utils.errors import TaskNotFoundError

from served import REQUEST, URL, headers, restart


@asynccontextmanager
async def connect(caller: str, streaming: bool) -> AsyncIterator[Client]:
    async with httpx.AsyncClient(headers=headers(caller), timeout=60) as http:
        yield await create_client(f"{URL}/a2a/deploygate", ClientConfig(httpx_client=http, streaming=streaming))


async def say(client: Client, text: str, task: Task | None = None) -> list[StreamResponse]:
    message = new_text_message(text, role=Role.ROLE_USER, task_id=task.id if task else None)
    return [event async for event in client.send_message(SendMessageRequest(message=message))]


async def main() -> None:
    async with connect("ann", streaming=True) as client:
        events = await say(client, REQUEST)
    task, asked = events[0].task, events[-1].status_update.status
    assert asked.state == TaskState.TASK_STATE_INPUT_REQUIRED, events[-1]
    assert "v2.3" in get_message_text(asked.message), asked
    assert any(event.status_update.status.state == TaskState.TASK_STATE_WORKING for event in events)

    restart()

    async with connect("bob", streaming=False) as client:
        assert not (await client.list_tasks(ListTasksRequest())).tasks
        for attempt in (client.get_task(GetTaskRequest(id=task.id)), say(client, "approve", task)):
            try:
                await attempt
            except TaskNotFoundError:
                continue
            raise AssertionError("a stranger reached the task")

    async with connect("ann", streaming=False) as client:
        waiting = await client.get_task(GetTaskRequest(id=task.id))
        assert waiting.status.state == TaskState.TASK_STATE_INPUT_REQUIRED, waiting
        done = (await say(client, "approve", task))[-1].task
    assert done.status.state == TaskState.TASK_STATE_COMPLETED, done
    assert "Applied to prod" in get_artifact_text(done.artifacts[0]), done


asyncio.run(main())
