import covey
from covey_schemas.base import SERVICES
from tests.dashboard.served import Served
from tests.harness import wait_for
from tests.recovery.test_retention import outgrow_the_log
from tests.replay.mixed_run import mixed_run


def test_metrics_follow_the_cluster_and_notice_dead_services(fresh, tmp_path):
    served = Served(fresh, env={"COVEY_DASHBOARD_TOKEN": "fixed-for-prometheus"})
    assert served.token == "fixed-for-prometheus"
    with covey.connect(fresh.url) as client:
        mixed_run(fresh, client, tmp_path)
    expected = {
        "covey_queue_length": 1,
        "covey_jobs running": 1,
        "covey_jobs_ended_total cancelled": 2,
        "covey_failures_total exit": 2,
        "covey_wait_seconds_count": 6,
        "covey_gpus shared": 1,
        **{f"covey_service_up {name}": 1 for name in SERVICES},
        **{f"covey_service_lag_messages {name}": 0 for name in SERVICES},
    }
    wait_for(lambda: print(found := served.metrics()) or expected.items() <= found.items(), 20)
    assert served.api("jobs/huge")["why"]["reason"]["code"] == "no_fit"
    fresh.services.kill()
    fresh.services.wait()
    found = served.metrics()
    assert (found["covey_broker_up"], found["covey_service_up job-driver"]) == (1, 0)


def test_a_log_whose_start_is_gone_is_read_from_snapshots(blank):
    blank.env["COVEY_LOG_SIZE"] = "4MiB"
    blank.start_service("all")
    blank.wait_for_services()
    blank.start_node("a", "--cpus", 1)
    with covey.connect(blank.url) as client:
        old = client.submit("sleep 600")
        wait_for(lambda: old.view().state == "running")
        outgrow_the_log(blank, client)
        served, count = Served(blank), len(client.jobs())
    now = served.api("jobs")
    assert now["known"] == served.api("jobs", at=now["offset"])["known"] == count
    (track,) = served.api("timeline")["nodes"]["items"][0]["tracks"]
    assert track["bars"][0]["holder"] == old.id
