"""What Fleet's modes have in common."""

from demitasse.paddle.unsupported import loading

__all__ = ["role_maker"]
__getattr__ = loading(__name__, __all__)
