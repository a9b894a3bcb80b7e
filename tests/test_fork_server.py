"""Talk to a fork server as a scorer does."""

import os
import socket
import subprocess
import sys
from dataclasses import asdict

from evolve.core.problem import Limits
from evolve.evaluators import wire
from evolve.evaluators.sandbox.enclosure import Plan

START = "import sys; from evolve.evaluators.sandbox.fork_server import main; main(*map(int, sys.argv[1:]))"


def test_a_lane_without_namespaces_ends_quietly_when_its_scorer_hangs_up(tmp_path):
    plan = Plan(
        limits=Limits(),
        granted={},
        hidden=[],
        preload=[],
        without=["namespaces"],
        devices=[],
        loopback=False,
        repository="",
        fixed=[],
        tools=False,
    )
    control, their_control = socket.socketpair()
    lane, their_lane = socket.socketpair()
    their_lifeline, lifeline = os.pipe()
    descriptors = [their_control.fileno(), their_lifeline]
    argv = [sys.executable, "-c", START, *map(str, descriptors)]
    # The fork server kills its process group when it ends, so it gets one of its own.
    server = subprocess.Popen(argv, pass_fds=descriptors, stderr=subprocess.PIPE, process_group=0)
    their_control.close()
    try:
        with control, lane:
            wire.send(control, asdict(plan))
            assert not wire.receive(control)["guards"]["namespaces"]
            with their_lane, open(tmp_path / "log", "w") as log:
                socket.send_fds(control, [b"!"], [their_lane.fileno(), their_lifeline, log.fileno()])
            lane.shutdown(socket.SHUT_WR)
            assert lane.recv(1) == b""  # The lane has ended.
    finally:
        os.close(lifeline)
        os.close(their_lifeline)
        _, errors = server.communicate()
    assert errors.decode() == (tmp_path / "log").read_text() == ""
