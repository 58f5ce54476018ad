"""Real Jupyter, with a kernel over its websocket, and real TensorBoard.

They have an environment of their own, which `make test-all` makes.
"""

import asyncio
import os
import sys
from contextlib import AsyncExitStack
from pathlib import Path

import aiohttp
import pytest

import covey

pytestmark = pytest.mark.full
SERVERS = Path(os.environ.get("SERVERS_VENV") or Path(sys.prefix, "servers"), "bin")
SCALARS = """
from tensorboard.summary import Writer
writer = Writer("runs/one")
for step in range(3):
    writer.add_scalar("loss", 1 / 2**step, step)
writer.close()
"""


@pytest.fixture
async def serve(cluster, tmp_path):
    """Runs a shell's command as a job, and gives a browser's session that leads to it."""
    async with AsyncExitStack() as stack:
        client = await stack.enter_async_context(covey.aconnect(cluster.url))

        async def serve(command):
            env = {"PATH": f"{SERVERS}:/usr/bin:/bin", "HOME": str(tmp_path)}
            job = await client.submit(["sh", "-c", command], ports=1, cwd=tmp_path, env=env)
            stack.push_async_callback(job.wait)
            stack.push_async_callback(job.cancel)
            there = await stack.enter_async_context(job.forward())
            session = aiohttp.ClientSession(there.url, raise_for_status=True)
            return await stack.enter_async_context(session)

        yield serve


async def test_a_kernel_of_jupyter_runs_code(serve):
    browser = await serve(
        "jupyter server --allow-root --port $COVEY_PORTS --IdentityProvider.token=t"
    )
    browser.headers["Authorization"] = "token t"
    kernel = await (await browser.post("/api/kernels")).json()
    header = {"msg_id": "1", "msg_type": "execute_request", "session": "s", "version": "5.3"}
    content = {"code": "print('ab' * 1000, 6 * 7)", "silent": False}
    request = {"header": header, "parent_header": {}, "metadata": {}, "content": content}
    async with browser.ws_connect(f"/api/kernels/{kernel['id']}/channels") as channels:
        await channels.send_json(request | {"channel": "shell"})
        while (news := await channels.receive_json())["msg_type"] != "stream":
            pass
    assert news["content"]["text"] == "ab" * 1000 + " 42\n"


async def test_tensorboard_shows_its_page_and_scalars(serve, tmp_path):
    (tmp_path / "train.py").write_text(SCALARS)
    browser = await serve("python train.py && tensorboard --logdir runs --port $COVEY_PORTS")
    assert "TensorBoard" in await (await browser.get("/")).text()
    while not await (await browser.get("/data/plugin/scalars/tags")).json():
        await asyncio.sleep(0.1)
    points = await (await browser.get("/data/plugin/scalars/scalars?run=one&tag=loss")).json()
    assert [point[1:] for point in points] == [[0, 1], [1, 0.5], [2, 0.25]]
