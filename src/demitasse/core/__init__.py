"""Tensors, Variables, ops and the tape: what everything else is made of."""
