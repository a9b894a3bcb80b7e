"""What every task format must do, and the values that it takes and returns."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any, Protocol

from evolve.core.errors import Fault, UsageError

if TYPE_CHECKING:
    from evolve.core.settings import Settings

YAML_SUFFIXES = (".yaml", ".yml")

# A function that gives back the Python object that a problem was handed over as.
Unpickle = Callable[[], Any]


@dataclass(frozen=True)
class Origin:
    """Where a problem comes from, in a form that can be stored and sent to a scorer."""

    name: str
    kind: str  # The kind of its format. Ask `discovery.format_of(origin)` rather than comparing this.
    address: str  # Where the format finds the problem, such as a file's full path or MODULE:NAME.


@dataclass(frozen=True)
class Definition:
    """A problem whose code has been run, but whose parameters have not been filled in."""

    problem: Any  # A Problem, or a function that takes parameters and returns one.
    module: ModuleType | None = None  # The module that defines it. A Python object has none.

    @classmethod
    def in_module(cls, module: ModuleType, attribute: str = "problem") -> "Definition":
        """Return the definition that a module holds under this name."""
        if not hasattr(module, attribute):
            raise Fault(
                f"{module.__file__} defines no `{attribute}`; end it with `{attribute} = Problem(...)`."
            )
        return cls(getattr(module, attribute), module)

    @property
    def file(self) -> Path | None:
        """Return the file that defines the problem, or None if the problem is a Python object."""
        if self.module is None:
            return None
        return Path(self.module.__file__ or "").resolve()


@dataclass(frozen=True)
class DefaultSettings:
    """Settings that come with a problem. The user's own settings win over them."""

    values: Mapping[str, Any] = field(default_factory=dict)
    notes: tuple[str, ...] = ()  # Sentences that tell the user how the values were understood.


class TaskFormat(Protocol):
    """One way to write a problem down.

    A format inherits from this class, sets `kind`, and writes `recognise` and `load`. The other members
    have defaults that suit a problem in a folder of its own that brings no settings.
    """

    # The word under which a stored origin names this format. It must never change.
    kind: str
    # Whether the problem is part of an installed package, and so lies among the libraries.
    is_installed: bool = False
    # Whether the problem has no file, and so is stored with its campaign and sent to scorers as a pickle.
    is_pickled: bool = False

    @property
    def has_own_folder(self) -> bool:
        """Return whether the problem lies in a folder of the user's, which another machine would lack."""
        return not (self.is_installed or self.is_pickled)

    def recognise(self, reference: Any) -> Origin | None:
        """Return the problem's origin if `reference` is in this format, and otherwise None.

        A name or a path that the user gave comes as a Path. None of the problem's code is run.
        """

    def load(self, origin: Origin, unpickle: Unpickle | None = None) -> Definition:
        """Run the problem's code, and return what it defines. Only a pickled problem needs `unpickle`."""

    def check_present(self, origin: Origin) -> None:
        """Raise a Fault if a stored campaign's problem is known to be gone, before any scorer starts."""
        return

    def package_paths(self, origin: Origin) -> list[Path]:
        """Return the paths of the whole installed package that a loaded problem is part of, if any."""
        return []

    def translate_flags(self, origin: Origin, flags: dict[str, Any]) -> dict[str, Any]:
        """Return the user's flags in the form that `Settings.changed` takes."""
        if names_yaml_file(flags):
            raise UsageError(
                "YAML settings are for a task of OpenEvolve or another peer; write them as TOML."
            )
        return flags

    def default_settings(self, origin: Origin, chosen: "Settings") -> DefaultSettings:
        """Return the settings that come with the problem. They may depend on those that the user chose."""
        return DefaultSettings()


def names_yaml_file(flags: Mapping[str, Any]) -> bool:
    """Return whether the settings file among these flags is a YAML file."""
    return str(flags.get("config")).lower().endswith(YAML_SUFFIXES)
