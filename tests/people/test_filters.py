def test_names_and_filters_reach_only_ones_own_jobs_unless_one_is_an_admin(alice, bob, shared):
    options = "--name", "same", "--label", "lot=1", "--cpus", "999", "true"
    hers, his = (one.covey("submit", *options).stdout.strip() for one in (alice, bob))
    assert bob.json("show", "same")["job"] == his
    assert [view["job"] for view in alice.json("jobs", "--mine", "--name", "same")] == [hers]

    assert "leaving 1 job of other users" in alice.covey("cancel", "--label", "lot=1").stderr
    assert alice.covey("wait", hers, check=False).returncode == 130
    owner = bob.json("show", his)["user"]
    assert alice.covey("cancel", "--user", owner, "--name", "same", check=False).returncode == 125
    assert bob.json("show", his)["state"] == "waiting"

    assert f"cancelling job {his} ({owner})" in shared.covey("cancel", "--label", "lot=1").stderr
    assert bob.covey("wait", "same", check=False).returncode == 130
