"""Bringing old nets and solvers to today's form, in place, with the results that Caffe gets."""

from demitasse.caffe import log
from demitasse.caffe.errors import DefinitionError
from demitasse.caffe.files import old_layers
from demitasse.caffe.files.places import located, place_of, set_place
from demitasse.caffe.proto import caffe_pb2

_V1 = caffe_pb2.V1LayerParameter
_DATA_BLOCKS = {_V1.DATA: "data_param", _V1.IMAGE_DATA: "image_data_param", _V1.WINDOW_DATA: "window_data_param"}
_SOLVER_TYPES = {name.upper(): name for name in ("SGD", "Nesterov", "AdaGrad", "RMSProp", "AdaDelta", "Adam")}


def upgrade_net(net: caffe_pb2.NetParameter) -> bool:
    """Upgrade a net, with or without weights, and return whether anything changed."""
    return any([_upgrade_layers(net), _upgrade_inputs(net), _upgrade_batch_norms(net)])


def upgrade_solver(solver: caffe_pb2.SolverParameter) -> bool:
    """Upgrade a solver and the nets written inside it, and return whether anything changed."""
    nets = [getattr(solver, name) for name in ("net_param", "train_net_param") if solver.HasField(name)]
    return any([_upgrade_solver_type(solver), *map(upgrade_net, [*nets, *solver.test_net_param])])


def _upgrade_layers(net: caffe_pb2.NetParameter) -> bool:
    if not net.layers:
        return False
    if net.layer:
        odd = min(net.layers, net.layer, key=len)[0]
        problem = 'the net has both `layer` and the older `layers` blocks; write each as `layer { type: "Name" ... }`'
        raise DefinitionError(located(problem, place_of(odd), odd.name))
    old_layers.fold_padding_layers(net)
    for layer in net.layers:
        if layer.HasField("layer"):
            old_layers.v0_to_v1(layer)
        _move_transformation(layer)
        old_layers.from_v1(layer, net.layer.add())
    net.ClearField("layers")
    return True


def _move_transformation(layer: caffe_pb2.V1LayerParameter) -> None:
    """Scale, mean, crop and mirror once stood in the block of each data layer."""
    if layer.type in _DATA_BLOCKS:
        block = getattr(layer, _DATA_BLOCKS[layer.type])
        for name in filter(block.HasField, old_layers.TRANSFORM_FIELDS):
            setattr(layer.transform_param, name, getattr(block, name))
            block.ClearField(name)


def _upgrade_inputs(net: caffe_pb2.NetParameter) -> bool:
    if not net.input:
        return False
    if net.input_shape or net.input_dim:  # old weights name their inputs and give no shapes
        layer = type(net)().layer.add(name="input", type="Input", top=net.input)
        for dims in _input_shapes(net):
            layer.input_param.shape.add(dim=dims)
        set_place(layer, place_of(net))
        net.layer.insert(0, layer)
    for name in ("input", "input_shape", "input_dim"):
        net.ClearField(name)
    return True


def _input_shapes(net: caffe_pb2.NetParameter) -> list[list[int]]:
    count = len(net.input)
    if net.input_shape:
        name, needed, shapes = "input_shape", count, [list(shape.dim) for shape in net.input_shape]
        if net.input_dim:
            log.warning(located("input_dim is ignored, since the net has input_shape too", place_of(net)))
    else:
        name, needed, shapes = "input_dim", 4 * count, [net.input_dim[4 * i : 4 * i + 4] for i in range(count)]
    given = len(getattr(net, name))
    problem = located(f"the net has {given} {name}, but needs {needed} for {', '.join(net.input)}", place_of(net))
    cure = "" if net.input_shape else "; for other than four axes, write `input_shape { dim: ... }`"
    if given < needed:
        raise DefinitionError(problem + cure)
    if given > needed:
        log.warning(f"{problem}, and ignores the rest{cure}")
    return shapes[:count]


def _upgrade_batch_norms(net: caffe_pb2.NetParameter) -> bool:
    """BatchNorm's statistics once had to be frozen by three `param` blocks. Whatever those say, they are frozen."""
    specs = [spec for layer in net.layer if layer.type == "BatchNorm" and len(layer.param) == 3 for spec in layer.param]
    changed = any(spec.lr_mult or spec.decay_mult for spec in specs)
    for spec in specs:
        spec.lr_mult = spec.decay_mult = 0
    return changed


def _upgrade_solver_type(solver: caffe_pb2.SolverParameter) -> bool:
    if not solver.HasField("solver_type"):
        return False
    if solver.HasField("type"):
        raise DefinitionError(located("the solver has both type and the older solver_type; keep one", place_of(solver)))
    solver.type = _SOLVER_TYPES[caffe_pb2.SolverParameter.SolverType.Name(solver.solver_type)]
    solver.ClearField("solver_type")
    return True
