"""A client that submits many jobs at once keeps most of them out of the log."""

import asyncio
import signal
from contextlib import aclosing

import covey
from covey_bus.log import LogReader
from covey_schemas import keys
from covey_schemas.jobs import CancelJob, SubmitJob


async def test_a_cancel_overtakes_all_but_200_of_its_clients_submissions(blank):
    services = blank.start_service("all")
    await asyncio.to_thread(blank.wait_for_services)
    async with covey.aconnect(blank.url) as client:
        first = (await client.send(SubmitJob(["true"]))).job
        services.send_signal(signal.SIGSTOP)
        commands = [*[SubmitJob(["true"])] * 300, CancelJob(first)]
        answers = asyncio.gather(*(client.send(one, timeout=60) for one in commands))
        logged = []
        async with aclosing(LogReader(blank.url, follow=True).batches()) as batches:
            while keys.command("job.cancel") not in logged:
                logged += [delivery.key for delivery in await anext(batches)]
        services.send_signal(signal.SIGCONT)
        before_the_cancel = logged[: logged.index(keys.command("job.cancel"))]
        assert before_the_cancel.count(keys.command("job.submit")) == 1 + 200
        assert len({answer.job for answer in await answers}) == 301
