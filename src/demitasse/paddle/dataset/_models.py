"""The trained models that v2 published beside its data sets."""

import io
from pathlib import Path
from typing import TYPE_CHECKING

from demitasse.data.formats import reporting_damage
from demitasse.io.unpacking import gunzip

if TYPE_CHECKING:
    from demitasse.paddle.v2.parameters import Parameters


def parameters_in(path: Path, gzipped: bool) -> "Parameters":
    from demitasse.paddle.v2.parameters import Parameters

    with reporting_damage(path):
        content = path.read_bytes()
        return Parameters.from_tar(io.BytesIO(gunzip(content, path) if gzipped else content))
