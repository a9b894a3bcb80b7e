"""`evolve serve` shows the report live, from a web server on this machine."""

from typing import Annotated

import typer

import evolve.report
from evolve.cli.arguments import HumanRate, argument


def serve(
    runs: Annotated[
        list[str] | None,
        argument("RUN", "The folders of campaigns or benches. Default: all that are in runs/."),
    ] = None,
    port: Annotated[
        int, typer.Option(metavar="N", min=0, max=65535, help="The port to listen on, or 0 for any free one.")
    ] = evolve.report.PORT,
    human_rate: HumanRate = None,
) -> None:
    """Serve a live report to a browser on this machine.

    The page keeps up with campaigns that are running. It has controls to give hints, to add and ban
    programs, and to pause. Open the address that is printed, which holds a secret token.
    """
    evolve.report.serve(runs or (), port, human_rate=human_rate)
