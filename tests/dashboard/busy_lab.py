"""Writes the export of a busy, made-up lab: the real services, with the nodes played.

python -m tests.dashboard.busy_lab FILE NODES JOBS
"""

import heapq
import random
import sys

from covey.replay import export
from covey_schemas.notes import ProcessNoted
from covey_schemas.processes import Launch, ProcessesStarted, Start
from tests.services.story import Story

MARKUP = "<img src=x onerror=alert(1)>"
USERS = ["vision", "speech", "robotics", "genomics", "climate"]
NAMES = ["llama-finetune", "resnet-sweep", "whisper-eval", "diffusion-xl", "protein-fold", "ppo"]
SHAPES = [(1, 1)] * 5 + [(1, 2)] * 3 + [(1, 4), (4, 1), (8, 1), (2, 4), (1, 0.5), (2, 0)]


def write(path, nodes, jobs):
    story, chance, ends, offset = Story(), random.Random(7), [], 0

    def play(seconds):
        nonlocal offset
        until = story.now + seconds
        while True:
            while launches := story.told(Launch):
                for tell in launches:
                    job, ids = tell.order.job, [spec.id for spec in tell.order.processes]
                    starts = [Start(one, chance.randrange(2000, 60000)) for one in ids]
                    story.node_says(tell.node, ProcessesStarted(tell.node, starts), job)
                    luck = random.Random(ids[0].rpartition("-")[0].partition("-")[2] + job)
                    lasts = {"kmeans": 1e9, "sweep": 150}.get(job, luck.uniform(300, 3300))
                    code = int(luck.random() < 0.07)
                    for one in ids:
                        heapq.heappush(ends, (story.now + lasts, tell.node, one, code, job))
            if not ends or ends[0][0] > until:
                break
            time, *end = heapq.heappop(ends)
            story.wait(max(0, time - story.now))
            story.exit(*end)
        story.wait(until - story.now)
        for (key, body, _), message in zip(*story.drain(), strict=True):
            file.write(export.line(offset, key, body, message))
            offset += 1

    with open(path, "wb") as file:
        file.write(export.header())
        for number in range(nodes):
            rack = number // (4 if nodes < 100 else 40)
            model, memory = ("H100", "80GiB") if rack % 2 == 0 else ("A100", "40GiB")
            gpus = [
                {"type": "gpu", "id": str(i), "model": model, "memory": memory} for i in range(8)
            ]
            if number == 5:
                gpus[6]["withheld"] = "it reported an uncorrectable memory error"
            story.join(f"gpu-{number + 1}", 64, "512GiB", rack=f"rack-{rack + 1}", devices=gpus)
        story.submit(job="kmeans", name="k-means", user="genomics", replicas=4, framework="none")
        for number in range(jobs):
            (replicas, gpus), name = chance.choice(SHAPES), chance.choice(NAMES)
            story.submit(
                name=MARKUP if number == 1 else name,
                user=chance.choice(USERS),
                command=["python", f"{name.partition('-')[0]}.py", "--seed", str(number)],
                replicas=replicas,
                resources={"gpus": gpus, "cpus": 6, "memory": "24GiB"},
                retries=number % 2,
                framework="none",
            )
            if number == jobs * 3 // 4:
                story.submit(
                    job="sweep", name="lr-sweep", user="vision", array="0-199", max_parallel=4
                )
                story.send("node.drain", node=f"gpu-{nodes}", reason="a fan is being replaced")
            if number % max(1, jobs // 100) == 0:
                topic = "progress" if number % 5 else "checkpoint"
                story.node_says(
                    "gpu-1", ProcessNoted("gpu-1", 1, topic, {"round": number}), "kmeans"
                )
            play(chance.expovariate(nodes / 560))
        story.submit(job="huge", name="pretrain-70b", user="climate", resources={"gpus": 16})
        play(1)


if __name__ == "__main__":
    write(sys.argv[1], *map(int, sys.argv[2:]))
