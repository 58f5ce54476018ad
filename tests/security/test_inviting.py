import re


def test_up_prints_no_token_again_and_names_the_command_that_does(head):
    address = re.search(r"TLS at (\S+),", head.invitation.stdout)[1]
    again = head.covey("up", "--listen", address, "--name", "head", "--cpus", "0")
    assert "covey1_" not in again.stdout + again.stderr
    command = re.search(r"`covey (token .*)`", again.stdout)[1]
    assert head.covey(*command.split()).stdout.strip() == head.tokens["node"]
