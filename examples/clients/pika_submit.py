"""Run a job over AMQP, and exit with its code.

python pika_submit.py "$(covey url)" echo hello
"""

import json
import sys
import uuid

import pika

SILENCE_SECONDS = 5
OUTCOMES = ("job.succeeded", "job.failed", "job.cancelled")


def main(url: str, command: list[str]) -> int:
    job = uuid.uuid4().hex[:12]
    body = {"type": "job.submit", "id": f"submit-{job}", "data": {"job": job, "command": command}}

    with pika.BlockingConnection(pika.URLParameters(url)) as connection:
        channel = connection.channel()
        inbox = channel.queue_declare("", exclusive=True).method.queue
        # Subscribe first, or a short job could end unheard.
        for outcome in OUTCOMES:
            channel.queue_bind(inbox, "covey", f"covey.evt.{outcome}.{job}")

        def send() -> None:
            properties = pika.BasicProperties(reply_to=inbox, delivery_mode=2)
            channel.basic_publish("covey", "covey.cmd.job.submit", json.dumps(body), properties)

        send()
        accepted = False
        for _, _, content in channel.consume(inbox, True, inactivity_timeout=SILENCE_SECONDS):
            if content is None:
                if not accepted:
                    send()  # With the same id, this cannot start a second job.
                continue
            event = json.loads(content)
            if event["type"] == "command.rejected":
                sys.exit(event["data"]["message"])
            print(event["type"], job, flush=True)
            if event["type"] in OUTCOMES:
                return int(event["data"]["exit_code"])
            accepted = True
    sys.exit("the broker ended the subscription")


if __name__ == "__main__":
    sys.exit(main(sys.argv[1], sys.argv[2:]))
