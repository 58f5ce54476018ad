"""A connected client, in any release: for each workload named on its input, it prints seconds."""

import asyncio
import statistics
import sys

from peers.workloads import BATCH, TRUE, sample

import covey

WORKLOADS = {"job": ({}, 40), "array": ({"array": f"1-{BATCH}"}, 1)}


def main() -> None:
    with asyncio.Runner() as loop:
        client = loop.run(covey.aconnect().__aenter__())

        async def run(options: dict) -> None:
            outcome = await (await client.submit([TRUE], **options)).wait()
            assert outcome.state == "succeeded", outcome

        for line in sys.stdin:
            options, repeats = WORKLOADS[line.strip()]
            seconds = sample(lambda: loop.run(run(options)), repeats, 0)  # noqa: B023
            print(statistics.median(seconds), flush=True)
        loop.run(client.close())


if __name__ == "__main__":
    main()
