"""Print every job's outcome from the log, carrying on from the place that a file remembers.

python pika_follow_log.py "$(covey url)" place.json
"""

import json
import sys
from pathlib import Path

import pika

OUTCOMES = ("covey.evt.job.succeeded.", "covey.evt.job.failed.", "covey.evt.job.cancelled.")
TAKEOVER = "covey.evt.service.started."


def main(url: str, file: Path) -> None:
    place = json.loads(file.read_text()) if file.exists() else {"next": 0, "epochs": {}}
    epochs = place["epochs"]

    with pika.BlockingConnection(pika.URLParameters(url)) as connection:
        channel = connection.channel()
        channel.basic_qos(prefetch_count=1000)
        start = {"x-stream-offset": place["next"]}
        print("listening", file=sys.stderr, flush=True)
        for method, properties, body in channel.consume("covey.log", arguments=start):
            # On a stream this only asks for more. The file is what remembers.
            channel.basic_ack(method.delivery_tag)
            # The log also holds commands as they were sent, which may not even be JSON.
            if not str(method.routing_key).startswith((TAKEOVER, *OUTCOMES)):
                continue
            event = json.loads(body)
            source, epoch = event["source"], event["epoch"]
            if event["type"] == "service.started":
                epochs[source] = epoch
            elif epochs.get(source, epoch) == epoch:
                print(event["type"], event["data"]["job"], event["data"]["exit_code"], flush=True)
            place["next"] = properties.headers["x-stream-offset"] + 1
            draft = file.with_name(file.name + ".new")
            draft.write_text(json.dumps(place))
            draft.replace(file)


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
