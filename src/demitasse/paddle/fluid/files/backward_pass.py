"""A `.pdmodel` from PaddlePaddle spells out its backward pass, for which we have one operator."""

from demitasse.paddle.fluid.graph.blocks import Block
from demitasse.paddle.fluid.graph.dtypes import VarType
from demitasse.paddle.fluid.graph.operators import Operator, Role
from demitasse.paddle.fluid.graph.variables import GRAD


def join_backward_pass(block: Block) -> None:
    """Replace the operators of one `minimize` or `append_backward`. Anything else is left to be refused."""
    places = [place for place, op in enumerate(block.ops) if op._role is Role.BACKWARD]
    if not places or places[-1] - places[0] != len(places) - 1:
        return
    seed, *steps = (block.ops[place] for place in places)
    loss = "".join(seed.output("Out")).removesuffix(GRAD)
    if seed.type != "fill_constant" or not block.has_var(loss) or not all(map(_only_differentiates, steps)):
        return
    written = set().union(seed._writes(), *(op._writes() for op in steps))
    sources = [x for x in block.vars.values() if x.name + GRAD in written and x.type is VarType.LOD_TENSOR]
    attrs = {
        "seeded": [False],
        # A file does not say which variables stop gradients, but it gives those none.
        "stopped": [x.name for x in block.vars.values() if x.name + GRAD not in written and GRAD not in x.name],
        "checked": [loss, *(x.name for x in sources if x.persistable)],
        "reached": [],
        "unreached": [],
    }
    joined = Operator(
        block, "backward", {"Targets": loss, "X": sources}, {"Out": [x.name + GRAD for x in sources]}, attrs
    )
    joined._role = Role.BACKWARD
    block.ops[places[0] : places[-1] + 1] = [joined]


def _only_differentiates(op: Operator) -> bool:
    """A few gradients are written in ordinary operators. Any other, such as a clip, may change the result."""
    others = "array_to_lod_tensor assign cast concat fill_zeros_like lod_tensor_to_array merge_lod_tensor"
    others += " read_from_array scale slice split_lod_tensor sum write_to_array fill_zeros_like2"
    return op.type.endswith(("_grad", "_grad2")) or op.type in others.split()
