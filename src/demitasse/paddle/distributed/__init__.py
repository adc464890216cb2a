"""Starting several trainers."""

from demitasse.paddle.unsupported import loading

__all__ = ["launch"]
__getattr__ = loading(__name__, __all__)
