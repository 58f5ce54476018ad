import json

import covey


def test_services_log_json_lines_with_job_and_cause(fresh):
    with covey.connect(fresh.url) as client:
        job = client.submit("true")
        job.cancel()
        job.wait()
        events = {event.id: event for event in client.events(job=job.id, types=["job.*"])}
    lines = map(json.loads, (fresh.home / "logs" / "service-all.log").read_text().splitlines())
    logged = [(line["message"], line["id"], line["cause"]) for line in lines if line.get("job")]
    assert logged == [(event.type, event.id, event.cause) for event in events.values()]
    assert len(logged) == 3
