"""What the task formats of the peers have in common."""

from abc import abstractmethod
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

from evolve.core.errors import Fault
from evolve.tasks.peers.layout import Layout, recognise, relative_to_task
from evolve.tasks.task_format import (
    DefaultSettings,
    Definition,
    Origin,
    TaskFormat,
    Unpickle,
    names_yaml_file,
)

if TYPE_CHECKING:
    from evolve.core.settings import Settings
    from evolve.tasks.peers.task import PeerTask


class PeerFormat(TaskFormat):
    """A task whose address is the full path of its evaluator."""

    layout: Layout
    # If the user names no YAML file, the first of these that lies in the task's folder is read.
    usual_configs: tuple[str, ...] = ()

    @abstractmethod
    def task_class(self) -> "type[PeerTask]":
        """Import and return the class that scores this peer's tasks."""

    def recognise(self, reference: Any) -> Origin | None:
        task = recognise(reference) if isinstance(reference, Path) else None
        if task is None:
            return None
        layout, evaluator = task
        if layout != self.layout:
            return None
        evaluator = evaluator.parent.resolve() / evaluator.name
        return Origin(layout.task_folder(evaluator).name or "task", self.kind, str(evaluator))

    def load(self, origin: Origin, unpickle: Unpickle | None = None) -> Definition:
        """Return the function that makes the task's Problem. None of the task's own code is run."""
        from evolve.tasks.peers.problem import problem_function

        evaluator = Path(origin.address)
        if not evaluator.is_file():
            raise Fault(f"The task is no longer at {evaluator}; say where it is with --problem PATH.")
        # The evaluator may run only in a sandbox, so this empty module merely bears its file's name.
        module = ModuleType("problem")
        module.__file__ = origin.address
        problem = problem_function(self.task_class(), self.layout, evaluator, self.usual_configs)
        return Definition(problem, module)

    def translate_flags(self, origin: Origin, flags: dict[str, Any]) -> dict[str, Any]:
        """Return the flags with a YAML file turned into a parameter, because the scorer reads it too."""
        from evolve.core.settings import parse_assignments

        if not names_yaml_file(flags):
            return flags
        parameters = {"config": relative_to_task(flags["config"], self._folder(origin))}
        parameters |= parse_assignments(flags.get("set") or ())
        return flags | {"config": None, "set": parameters}

    def default_settings(self, origin: Origin, chosen: "Settings") -> DefaultSettings:
        from evolve.tasks.peers.config import Config
        from evolve.tasks.peers.defaults import campaign_defaults

        config = Config(self._folder(origin), chosen.set.get("config"), self.usual_configs)
        return campaign_defaults(config, chosen)

    def _folder(self, origin: Origin) -> Path:
        return self.layout.task_folder(Path(origin.address))
