from pathlib import Path

EXAMPLE = Path(__file__).parents[2] / "examples" / "digits_gang.py"


def test_a_gang_learns_the_digits_over_its_leased_port(cluster):
    said = cluster.covey("run", "-n", 3, "--cpus", 0.3, "--", "python", EXAMPLE).stdout
    assert said.count("479 images on main") == 3
    assert float(said.partition("held-out accuracy:")[2].split()[0]) > 0.9
