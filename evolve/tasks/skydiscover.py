"""Tasks that were written for SkyDiscover."""

from typing import TYPE_CHECKING

from evolve.tasks.peers.layout import SKYDISCOVER
from evolve.tasks.peers.peer_format import PeerFormat

if TYPE_CHECKING:
    from evolve.tasks.peers.task import PeerTask


class SkyDiscoverFormat(PeerFormat):
    """An initial program beside a folder that holds an evaluate.sh or an evaluator.py."""

    kind = "skydiscover"
    layout = SKYDISCOVER
    usual_configs = ("config.yaml", "config.yml")

    def task_class(self) -> "type[PeerTask]":
        from evolve.tasks.peers.skydiscover_task import SkyDiscoverTask

        return SkyDiscoverTask
