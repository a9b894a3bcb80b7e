"""The first process in the program's sandbox. It forks a session for each of the evaluator's processes."""

import os
import random
import signal
import socket
import sys
from functools import partial

import numpy as np

from evolve.evaluators.sandbox import processes
from evolve.evaluators.sandbox.protocol import LINK_FD, SCORER_FD
from evolve.evaluators.stand_in.arrangement import note_opened_file
from evolve.evaluators.stand_in.session import Session


def serve_stand_ins(scratch: str, is_watching: bool) -> None:
    """Begin to serve the evaluator, in a process of its own, so that this one can answer the scorer."""
    processes.fork(partial(_accept, scratch, is_watching, random.getrandbits(64)))


def _accept(scratch: str, is_watching: bool, random_seed: int) -> None:
    os.close(SCORER_FD)
    evaluator = socket.socket(fileno=LINK_FD)
    # What the program prints joins what the evaluator prints, which the scorer is reading. The evaluator
    # itself never sees it, so no printed line can pass for a result.
    _, [output], _, _ = socket.recv_fds(evaluator, 1, 1)
    os.dup2(output, 1)
    os.dup2(output, 2)
    os.close(output)
    if is_watching:
        sys.addaudithook(partial(note_opened_file, scratch, set()))
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    random_seeds = random.Random(random_seed)
    while descriptors := socket.recv_fds(evaluator, 1, 2)[1]:
        processes.fork(
            partial(_become_session, scratch, evaluator, descriptors, random_seeds.getrandbits(32))
        )
        for descriptor in descriptors:
            os.close(descriptor)


def _become_session(scratch: str, host: socket.socket, descriptors: list[int], random_seed: int) -> None:
    host.close()
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    random.seed(random_seed)
    np.random.seed(random_seed)
    Session(scratch, descriptors).serve()
