"""An inference model with a scope of its own."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from demitasse.core.errors import ArgumentError, DTypeError
from demitasse.core.wording import a_type
from demitasse.io.matching import listed
from demitasse.paddle.fluid.executor import Executor
from demitasse.paddle.fluid.files import disk
from demitasse.paddle.fluid.files.program_reading import parse_program
from demitasse.paddle.fluid.files.selection import by_name, get_program_persistable_vars
from demitasse.paddle.fluid.files.variable_files import load_variables
from demitasse.paddle.fluid.graph.members import Refusing
from demitasse.paddle.fluid.graph.program import Program
from demitasse.paddle.fluid.predicting.config import AnalysisConfig
from demitasse.paddle.fluid.predicting.tensors import PaddleTensor, ZeroCopyTensor
from demitasse.paddle.fluid.running.lod_tensor import LoDTensor
from demitasse.paddle.fluid.running.places import CPUPlace, CUDAPlace
from demitasse.paddle.fluid.running.scope import Scope, scope_guard

_TWO_FILES = "AnalysisConfig(prog_file, params_file) names a model's two files"


class AnalysisPredictor(Refusing):
    """What `create_paddle_predictor` gives."""

    def __init__(self, program: Program, scope: Scope, executor: Executor, feeds_by_name: bool) -> None:
        self._program, self._scope, self._executor, self._feeds_by_name = program, scope, executor, feeds_by_name
        self._inputs = {name: ZeroCopyTensor(name, "copy_from_cpu") for name in self.get_input_names()}
        self._outputs = {name: ZeroCopyTensor(name, "zero_copy_run") for name in self.get_output_names()}
        for name in self._inputs:
            # Programs rely on feeding other sizes than a model declares, which only an Executor refused.
            program.global_block().var(name).need_check_feed = False

    def get_input_names(self) -> list[str]:
        """The inputs' names, in the model's order."""
        return list(self._program.desc.get_feed_target_names())

    def get_output_names(self) -> list[str]:
        """The outputs' names, in the model's order."""
        return list(self._program.desc.get_fetch_target_names())

    def get_input_tensor_shape(self) -> dict[str, list[int]]:
        """The shape that the model declares for each input."""
        return {name: list(self._program.global_block().var(name).shape) for name in self._inputs}

    def get_input_tensor(self, name: str) -> ZeroCopyTensor:
        """The ZeroCopyTensor of the input of this name."""
        return _named(self._inputs, name, "input")

    def get_output_tensor(self, name: str) -> ZeroCopyTensor:
        """The ZeroCopyTensor of the output of this name."""
        return _named(self._outputs, name, "output")

    def zero_copy_run(self) -> bool:
        """Compute the output tensors from the input tensors."""
        for name, result in self._results({name: x._filled() for name, x in self._inputs.items()}):
            self._outputs[name]._take(result)
        return True

    def run(self, inputs: Sequence[PaddleTensor]) -> list[PaddleTensor]:
        """The inputs come in the model's order, or after `switch_specify_input_names` under their names."""
        if not isinstance(inputs, list | tuple) or not all(isinstance(x, PaddleTensor) for x in inputs):
            raise DTypeError("run needs a list of PaddleTensors, such as [PaddleTensor(array)]")
        names = [x.name for x in inputs] if self._feeds_by_name else list(self._inputs)
        if len(inputs) != len(self._inputs) or set(names) != self._inputs.keys():
            given = f"the inputs {names}" if self._feeds_by_name else f"{len(inputs)} inputs"
            raise ArgumentError(f"run got {given}, but the model needs {listed(list(self._inputs))}")
        results = self._results({name: x._fed() for name, x in zip(names, inputs, strict=True)})
        return [PaddleTensor(y._array(), name, y.lod()) for name, y in results]

    def _results(self, feed: Mapping[str, LoDTensor]) -> list[tuple[str, LoDTensor]]:
        names = self.get_output_names()
        results = self._executor.run(self._program, feed, names, scope=self._scope, return_numpy=False)
        return list(zip(names, results, strict=True))

    def clone(self) -> "AnalysisPredictor":
        """A predictor for another thread, which shares the weights."""
        return AnalysisPredictor(self._program.clone(), self._scope, self._executor, self._feeds_by_name)

    def program(self) -> Program:
        """The model's program."""
        return self._program

    def scope(self) -> Scope:
        """The scope that has its weights."""
        return self._scope

    def get_serialized_program(self) -> bytes:
        """The program as the bytes of a `__model__` file."""
        return self._program.desc.serialize_to_string()


def _named(tensors: Mapping[str, ZeroCopyTensor], name: str, role: str) -> ZeroCopyTensor:
    if name not in tensors:
        raise ArgumentError(f"the model has no {role} {name!r}, but {listed(list(tensors)) or 'none'}")
    return tensors[name]


def create_paddle_predictor(config: AnalysisConfig) -> AnalysisPredictor:
    """Load the config's model. The global scope is left alone."""
    if not isinstance(config, AnalysisConfig):
        raise DTypeError(f"create_paddle_predictor got {a_type(config)}, but needs an AnalysisConfig")
    config._require_model()
    settings, scope = config._settings, Scope()
    executor = Executor(CUDAPlace(settings["gpu_device_id"]) if settings["use_gpu"] else CPUPlace())
    model, params = settings["prog_file"], settings["params_file"] or None
    if settings["model_from_memory"]:
        program, folder = parse_program(model, "the model's buffer"), None
    else:
        path = Path(model) if model else disk.model_in(Path(settings["model_dir"]), disk.MODEL, _TWO_FILES)
        program, folder = parse_program(disk.read_file(path), path), path.parent
        if params:
            folder, params = Path(params).parent, Path(params).name
    if not program.desc.get_fetch_target_names():
        raise ArgumentError("the config's program has no outputs; it needs one that save_inference_model wrote")
    if weights := by_name(get_program_persistable_vars(program), "the program"):
        with scope_guard(scope):
            load_variables(weights, folder, params, f"If the weights are in one file, {_TWO_FILES}")
    return AnalysisPredictor(program, scope, executor, settings["specify_input_name"])
