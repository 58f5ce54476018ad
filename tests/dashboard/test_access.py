import pytest

PATHS = ["/", "/app.js", "/metrics", "/api/cluster", "/api/stream", "/nothing", "/?token=%C3%A9"]


@pytest.mark.parametrize("path", PATHS)
def test_every_path_needs_the_token_and_a_loopback_name(lab, path):
    for headers in ({}, {"Authorization": "Bearer no"}, {"Cookie": f"covey-{lab.port}=no"}):
        assert lab.request(path, headers)[0] == 401
    for host in ("other.example", "localhost.other.example"):
        assert lab.request(path, {**lab.bearer, "Host": host})[0] == 403


def test_the_link_leaves_a_cookie_that_can_only_read(lab):
    status, headers, _ = lab.request(f"/?token={lab.token}", {})
    assert status == 200 and "default-src 'none'" in headers["Content-Security-Policy"]
    cookie = {"Cookie": headers["Set-Cookie"].partition(";")[0]}
    assert lab.request("/app.js", cookie)[0] == 200
    for method in ("POST", "PUT", "DELETE"):
        assert lab.request("/api/jobs/1", cookie, method)[0] == 405


def test_bad_input_is_named(lab):
    assert "page" in lab.api("jobs", 400, page="-1")["error"]
    assert "soon" in lab.api("cluster", 400, at="soon")["error"]
    assert "no job" in lab.api("jobs/absent", 404)["error"]
    for args, env, cause in (
        ([lab.file, "--port", lab.port], {}, "another --port"),
        ([lab.file], {"COVEY_DASHBOARD_TOKEN": "short"}, "COVEY_DASHBOARD_TOKEN"),
        (["--port", 0], {}, "covey up"),
    ):
        done = lab.nowhere.covey("dashboard", *args, env=env, check=False)
        assert done.returncode and cause in done.stderr and "Traceback" not in done.stderr
