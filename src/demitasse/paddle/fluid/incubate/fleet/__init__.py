"""Fleet, in its collective mode. There are no parameter servers."""

from demitasse.paddle.unsupported import loading

__all__ = ["base", "collective"]
__getattr__ = loading(__name__, __all__)
