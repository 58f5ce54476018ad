"""The embedded broker's ports."""

import socket

from covey.local.broker.config import configure


def test_the_distribution_port_moves_if_it_is_taken_on_any_address(tmp_path):
    before = configure(tmp_path / "broker").ports
    with socket.create_server(("127.0.0.2", before["distribution"])):
        after = configure(tmp_path / "broker").ports
    assert after.pop("distribution") != before.pop("distribution")
    assert after == before
