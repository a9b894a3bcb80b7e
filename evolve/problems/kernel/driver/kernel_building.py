"""Build a model in the same way in the scorer and in the sandbox."""

import importlib
import importlib.util
import linecache
import sys
from collections.abc import Mapping, Sequence
from types import ModuleType
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

# Every model is built from this random seed, so that random constants, which are not parameters, agree too.
BUILD_RANDOM_SEED = 42


def define(source: str) -> dict[str, Any]:
    """Run a task's source as a module, and return what it defines."""
    module = ModuleType("kernel_task")
    vars(module)["import_from_texts"] = import_from_texts
    sys.modules["kernel_task"] = module  # torch.compile looks the module up by its name.
    code = compile(source, "task.py", "exec", dont_inherit=True)
    exec(code, vars(module))
    return vars(module)


def import_from_texts(name: str, texts: Mapping[str, str]) -> ModuleType:
    """Import a module afresh. `texts` has its source and those of its own imports, by file name."""
    for file in texts:
        sys.modules.pop(file.removesuffix(".py"), None)
    importer: Any = _TextImporter(texts)
    sys.meta_path.insert(0, importer)
    try:
        return importlib.import_module(name)
    finally:
        sys.meta_path.remove(importer)


class _TextImporter:
    """Finds and loads modules whose sources are held in memory."""

    def __init__(self, texts: Mapping[str, str]) -> None:
        self._texts = texts

    def find_spec(self: Any, name: str, path: Any = None, target: Any = None) -> Any:
        return importlib.util.spec_from_loader(name, self) if f"{name}.py" in self._texts else None

    def create_module(self, spec: Any) -> None:
        """Leave it to Python to make the module."""

    def exec_module(self, module: ModuleType) -> None:
        file = f"{module.__name__}.py"
        text = self._texts[file]
        # Tracebacks and Triton look for the source here.
        linecache.cache[file] = (len(text), None, text.splitlines(keepends=True), file)
        exec(compile(text, file, "exec", dont_inherit=True), vars(module))


def construct(model_class: Any, arguments: Sequence[Any], device: str) -> Any:
    """Build a model on a device.

    It stays in training mode, as in KernelBench. Dropout is off, since no kernel could match its draws.
    """
    torch.manual_seed(BUILD_RANDOM_SEED)
    model = model_class(*arguments).to(device)
    for module in model.modules():
        if "Dropout" in type(module).__name__ or isinstance(getattr(module, "dropout", None), float):
            module.training = False
    return model


class OnCpu(TorchFunctionMode):  # type: ignore[misc]
    """Within this context, code that asks for the GPU gets the CPU.

    If `pretends_gpu` is true, tensors also say that they are on the GPU.
    """

    def __init__(self, pretends_gpu: bool = False) -> None:
        super().__init__()
        answers_on_gpu = {
            torch.Tensor.is_cuda.__get__: True,
            torch.Tensor.device.__get__: torch.device("cuda", 0),
            torch.Tensor.get_device: 0,
        }
        self._pretended_answers = answers_on_gpu if pretends_gpu else {}

    def __enter__(self) -> Any:
        # These two are no operators, so they do not pass through this mode.
        self._replaced = (torch.Generator, torch.cuda.synchronize)
        torch.Generator = _CpuGenerator
        if not self._pretended_answers:  # Otherwise the emulation has replaced it for good.
            torch.cuda.synchronize = lambda device=None: None
        return super().__enter__()

    def __exit__(self, *error: Any) -> None:
        torch.Generator, torch.cuda.synchronize = self._replaced
        super().__exit__(*error)

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        """Make a call to PyTorch, with the CPU in place of any GPU among its arguments."""
        if function in self._pretended_answers:
            return self._pretended_answers[function]
        if function is torch.Tensor.cuda:
            return args[0]
        kwargs = kwargs or {}
        if function is torch.device:
            return function(*args, **kwargs)
        cpu_args = [_cpu_for_gpu(value) for value in args]
        cpu_kwargs = {name: _cpu_for_gpu(value) for name, value in kwargs.items()}
        if type(kwargs.get("device")) is int:
            cpu_kwargs["device"] = "cpu"
        return function(*cpu_args, **cpu_kwargs)


class _CpuGenerator(torch.Generator):  # type: ignore[misc]
    """A source of random numbers on the CPU, whichever device is asked for."""

    def __new__(cls, device: Any = None) -> Any:
        return torch._C.Generator()


def _cpu_for_gpu(value: Any) -> Any:
    names_a_gpu = isinstance(value, str | torch.device) and str(value).startswith("cuda")
    return "cpu" if names_a_gpu else value
