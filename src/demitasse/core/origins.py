"""Finds where a value that is not finite came from, by going back along the tape."""

import numpy as np

from demitasse.core.tensor import Tensor


def origin_of_non_finite(x: Tensor) -> str | None:
    """Words for the first place on the way to `x` that holds such a value, or None if `x` was not recorded.

    Only bad inputs of bad results are followed, so an infinity that did no harm, such as a mask's, is not blamed.
    """
    layer = ""
    while (call := x._origin) is not None:
        layer = call.layer or layer
        place = f"layer {layer}" if call.layer else call.op.name
        bad = [operand for operand in call.inputs if not np.isfinite(operand._array()).all()]
        if not bad:
            return f"It first appears in {place}, whose inputs are finite"
        x = next((operand for operand in bad if operand._value.spec.size > 1), bad[0])
        if x._origin is None:
            kind = "an input" if x._variable is None else "a parameter"
            return f"It is already in {kind} of {f'layer {layer}' if layer else place}"
    return None
