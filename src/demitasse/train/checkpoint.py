"""A checkpoint is every Variable of a model and its optimizer, and the place in the data."""

from dataclasses import asdict, dataclass, field

import numpy as np

from demitasse.core.errors import DataError
from demitasse.io.matching import arrays_to_load, arrays_to_save, match
from demitasse.io.tensor_files import PathLike, read_tensors, write_tensors
from demitasse.nn.module import Module
from demitasse.nn.weights import unbuilt_names
from demitasse.optim.optimizer import Optimizer


@dataclass
class Position:
    """How far training has come: the last batch consumed, not the last one read ahead."""

    epoch: int = 0  # finished
    batch: int = 0  # of the next epoch
    loss_sum: float = 0.0  # over those batches' samples
    samples: int = 0
    batches: int | None = None  # in an epoch, and ...
    seeds: list[int] = field(default_factory=list)  # ... the random stages' seeds, of the data trained on
    ranks: int = 1  # that trained last


def save(path: PathLike, model: Module, optimizer: Optimizer, position: Position) -> None:
    own = model.named_variables()
    names = {variable: name for name, variable in own.items()}
    variables = {f"model/{name}": variable for name, variable in own.items()}
    if strays := sorted(map(repr, optimizer._slots.parameters - names.keys())):
        raise DataError(f"{path} was not written: {strays[0]} is trained, but is not an attribute of the model")
    for (slot, parameter), variable in optimizer._slots.variables.items():
        variables[f"optimizer/{slot}/{names[parameter]}"] = variable
    place = asdict(position)
    ranks = {"ranks": count} if (count := place.pop("ranks")) > 1 else {}
    state = {"position": place, "steps": optimizer.steps, "slots": optimizer._slot_names(), **ranks}
    state["unbuilt"] = unbuilt_names(model, path)
    write_tensors(path, "checkpoint", arrays_to_save(variables, path), state)


def load(path: PathLike, model: Module, optimizer: Optimizer) -> Position:
    file = read_tensors(path)
    if file.kind != "checkpoint":
        raise DataError(f"{path} holds only weights, but resuming needs a checkpoint; `nn.load_weights` takes it")
    try:
        position, steps, slots = Position(**file.state["position"]), int(file.state["steps"]), file.state["slots"]
        position.ranks = int(file.state.get("ranks", 1))
    except (KeyError, TypeError, ValueError) as error:
        raise DataError(f"{path} is damaged: its training state cannot be read ({error})") from None
    if slots != optimizer._slot_names():
        raise DataError(f"{path} is of an optimizer with the slots {slots}, but this one has {optimizer._slot_names()}")
    variables, weights = model.named_variables(), file.part("model")
    report = match(variables, weights, file.state.get("unbuilt", ()))
    report._require(path, whole=True)
    values = arrays_to_load({name: variables[name] for name in report.loaded}, weights, path)
    saved = {(slot, name): array for slot in slots for name, array in file.part(f"optimizer/{slot}").items()}
    for (slot, name), array in saved.items():
        if name not in weights or array.shape != weights[name].shape:
            raise DataError(f"{path} is damaged: the {slot} of {name} fits no parameter")

    for variable, array in values.items():
        variable.assign(array)
    for variable in optimizer._slots.variables.values():  # plans hold these, so they are reset, not replaced
        variable.assign(np.zeros(*variable.spec))
    for (slot, name), array in saved.items():
        optimizer._slots.of([slot], variables[name])[0].assign(array)
    optimizer._steps.assign(steps)
    return position
