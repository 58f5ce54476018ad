"""Run a job over MQTT 3.1.1, and exit with its code.

python aiomqtt_submit.py "$(covey url --mqtt)" echo hello
"""

import asyncio
import json
import sys
import uuid
from urllib.parse import urlsplit

import aiomqtt

OUTCOMES = ("job.succeeded", "job.failed", "job.cancelled")


async def main(url: str, command: list[str]) -> int | str:
    job, broker = uuid.uuid4().hex[:12], urlsplit(url)
    body = {"type": "job.submit", "id": f"submit-{job}", "data": {"job": job, "command": command}}

    async with aiomqtt.Client(
        broker.hostname, broker.port or 1883, username=broker.username, password=broker.password
    ) as client:
        # Subscribe first, or a short job could end unheard.
        await client.subscribe(f"covey/evt/job/+/{job}", qos=1)
        await client.subscribe(f"covey/evt/command/rejected/{body['id']}", qos=1)
        await client.publish("covey/cmd/job/submit", json.dumps(body), qos=1)
        async for message in client.messages:
            event = json.loads(message.payload)
            if event["type"] == "command.rejected":
                return str(event["data"]["message"])
            print(event["type"], job, flush=True)
            if event["type"] in OUTCOMES:
                return int(event["data"]["exit_code"])
    return "the broker ended the subscription"


if __name__ == "__main__":
    sys.exit(asyncio.run(main(sys.argv[1], sys.argv[2:])))
