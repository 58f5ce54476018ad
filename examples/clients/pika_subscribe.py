"""Print every job's outcome. A durable queue keeps those that come while this is not running.

python pika_subscribe.py "$(covey url)" my-outcomes
"""

import json
import sys

import pika

OUTCOMES = ("job.succeeded", "job.failed", "job.cancelled")


def main(url: str, queue: str) -> None:
    with pika.BlockingConnection(pika.URLParameters(url)) as connection:
        channel = connection.channel()
        channel.queue_declare(queue, durable=True)
        for outcome in OUTCOMES:
            channel.queue_bind(queue, "covey", f"covey.evt.{outcome}.*")
        channel.basic_qos(prefetch_count=100)
        print("listening", file=sys.stderr, flush=True)
        for method, _, body in channel.consume(queue):
            event = json.loads(body)
            print(event["type"], event["data"]["job"], event["data"]["exit_code"], flush=True)
            # Only after the work is done: a crash then repeats an event, and never loses one.
            channel.basic_ack(method.delivery_tag)


if __name__ == "__main__":
    main(*sys.argv[1:])
