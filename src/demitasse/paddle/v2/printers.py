"""Evaluators that report no metric, but print something of each batch to standard error, or to a file."""

import io
import itertools
import os
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from demitasse import ops
from demitasse.core.context import locating
from demitasse.core.errors import DTypeError, ShapeError, WriteError
from demitasse.core.spec import Array
from demitasse.core.wording import a_type
from demitasse.io.text import read_text
from demitasse.ops.rules import real_number, whole_number
from demitasse.paddle.v2 import tallies as t
from demitasse.paddle.v2.graph import Node
from demitasse.paddle.v2.output import Output

Layers = Node | Sequence[Node]


def _add(kind: str, name: str | None, inputs: Sequence[Node], show: Callable[..., None], **options: Any) -> None:
    def measure(*outputs: Output) -> int:
        show(*outputs)
        return 0

    t.add(kind, name, inputs, measure, lambda total: {}, 0, **options)


def _add_for_each(
    kind: str, name: str | None, input: Layers, describe: Callable[[Output], dict[str, str]], **options: Any
) -> None:
    """`describe` gives the paragraphs about one layer, by their headings."""
    given = input if isinstance(input, Sequence) else [input]
    inputs = [node for layer in given for node in t.layers(kind, input=layer)]

    def show(*outputs: Output) -> None:
        for layer, output in zip(inputs, outputs, strict=True):
            for heading, text in describe(output).items():
                print(f"layer={layer.name} {heading}:\n{text}", file=sys.stderr)

    _add(kind, name, inputs, show, **options)


def _line(numbers: Any) -> str:
    return " ".join(f"{x:g}" if isinstance(x, float) else str(x) for x in numbers.tolist())


def _best(row: Array, count: int) -> str:
    best, places = ops.top_k(row, min(count, len(row)))
    return "".join(f"{place} : {value:g}, " for place, value in zip(places.tolist(), best.tolist(), strict=True))


def _count(kind: str, num_results: int | None) -> int:
    with locating(f"evaluator.{kind}"):
        return 1 if num_results is None else whole_number(num_results, "num_results", 1)


def value_printer(input: Layers, name: str | None = None) -> None:
    """Print the layers' values, ids and offsets."""

    def describe(output: Output) -> dict[str, str]:
        parts = {} if output.value is None else {"value": "\n".join(map(_line, t.values(output)))}
        if output.ids is not None:
            parts["ids"] = _line(output.ids)
        if (columns := output.columns) is not None:
            for heading, numbers in ("columns", columns.rows), ("entries", output.entries):
                if numbers is not None:
                    parts[heading] = "\n".join(map(_line, np.split(np.asarray(numbers), columns.offsets[-1][1:-1])))
        return parts | dict(zip(("sequence pos", "sub-sequence pos"), map(_line, output.offsets), strict=False))

    _add_for_each("value_printer", name, input, describe)


def gradient_printer(input: Layers, name: str | None = None) -> None:
    """Print the gradient of the cost for the layers' values, while training."""

    def describe(gradient: Output) -> dict[str, str]:
        return {} if gradient.value is None else {"grad matrix": "\n".join(map(_line, t.values(gradient)))}

    _add_for_each("gradient_printer", name, input, describe, of_gradients=True)


def maxid_printer(input: Layers, num_results: int | None = None, name: str | None = None) -> None:
    """Print the greatest values of each row, after their columns."""
    count = _count("maxid_printer", num_results)

    def describe(output: Output) -> dict[str, str]:
        return {"row max id vector": "\n".join(_best(row, count) for row in t.values(output))}

    _add_for_each("maxid_printer", name, input, describe)


def maxframe_printer(input: Layers, num_results: int | None = None, name: str | None = None) -> None:
    """Print the greatest values of each sequence of size 1, after their steps."""
    count = _count("maxframe_printer", num_results)

    def describe(output: Output) -> dict[str, str]:
        rows = t.values(output)
        if rows.shape[1] != 1:
            raise ShapeError(f"got a layer of size {rows.shape[1]}, but needs size 1")
        lines = (f"{_best(steps, count)}total {len(steps)} frames" for steps in t.sequences(rows[:, 0], output))
        return {"sequence max frames": "\n".join(lines)}

    _add_for_each("maxframe_printer", name, input, describe)


def classification_error_printer(input: Node, label: Node, threshold: float = 0.5, name: str | None = None) -> None:
    """Print each row's error, as `classification_error` counts it."""
    with locating("evaluator.classification_error_printer"):
        threshold = real_number(threshold, "threshold")

    def show(output: Output, given: Output) -> None:
        errors = t.errors(output, given, label.size, 1, threshold).astype(float)
        print(f"layer={input.name} Classification Error:", *map(_line, errors[:, None]), sep="\n", file=sys.stderr)
        if output.offsets:
            print(f"layer={input.name} sequence pos vector:\n{_line(t.offsets(output))}", file=sys.stderr)

    kind = "classification_error_printer"
    _add(kind, name, t.layers(kind, input=input, label=label), show)


def seqtext_printer(
    input: Node,
    result_file: str,
    id_input: Node | None = None,
    dict_file: str | None = None,
    delimited: bool | None = None,
    name: str | None = None,
) -> None:
    """Write a line for each sequence of ids: its number in the batch or its `id_input`, a tab, and its words.

    `dict_file` has a word on each line. The first batch replaces what `result_file` held.
    """
    inputs = t.layers("seqtext_printer", input=input, **({} if id_input is None else {"id_input": id_input}))
    if not isinstance(result_file, str | os.PathLike):
        raise DTypeError(f"evaluator.seqtext_printer got {a_type(result_file)} as result_file, but needs a path")
    words = _words(dict_file) if dict_file else None
    space, modes = "" if delimited is not None and not delimited else " ", itertools.chain("w", itertools.repeat("a"))

    def spell(ids: Array) -> str:
        if words is not None:
            ops.check_range(ids, len(words), f"line of {dict_file} with the index")
        return "\t" + "".join(f"{space}{i if words is None else words[i]}" for i in ids.tolist())

    def show(output: Output, numbers: Output | None = None) -> None:
        count, ids = len(t.offsets(output)) - 1, t.ids(output)
        texts = [spell(ids[start:end]) for start, end in itertools.pairwise(output.offsets[-1])]
        if len(output.offsets) > 1:
            texts = [
                "".join(f"{x}\n" for x in texts[start:end]) for start, end in itertools.pairwise(output.offsets[0])
            ]
        lines = zip(range(count) if numbers is None else t.ids(numbers, count), texts, strict=True)
        try:
            with Path(result_file).open(next(modes), encoding="utf-8", errors="surrogateescape") as file:
                file.writelines(f"{number}{text}\n" for number, text in lines)
        except OSError as error:
            raise WriteError(f"cannot write {result_file}: {error.strerror}") from error

    _add("seqtext_printer", name, inputs, show)


def _words(path: str) -> list[str]:
    lines = (line.removesuffix("\n") for line in io.StringIO(read_text(path), newline=None))
    return [line.rstrip(" \t") or line for line in lines]  # in a dictionary of characters, a space is a word
