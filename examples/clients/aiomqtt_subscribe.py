"""Print every job's outcome. The broker keeps this client's session while it is not running.

python aiomqtt_subscribe.py "$(covey url --mqtt)" my-outcomes
"""

import asyncio
import json
import sys
from urllib.parse import urlsplit

import aiomqtt


async def main(url: str, name: str) -> None:
    broker = urlsplit(url)
    async with aiomqtt.Client(
        broker.hostname,
        broker.port or 1883,
        username=broker.username,
        password=broker.password,
        identifier=name,
        clean_session=False,
    ) as client:
        for outcome in ("succeeded", "failed", "cancelled"):
            await client.subscribe(f"covey/evt/job/{outcome}/+", qos=1)
        print("listening", file=sys.stderr, flush=True)
        async for message in client.messages:
            event = json.loads(message.payload)
            print(event["type"], event["data"]["job"], event["data"]["exit_code"], flush=True)


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
