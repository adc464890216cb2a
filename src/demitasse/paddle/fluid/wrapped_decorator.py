"""Python 3's own decorators keep a function's signature."""

from contextlib import contextmanager as signature_safe_contextmanager

from demitasse.paddle.unsupported import refusing

__all__ = ["signature_safe_contextmanager"]
__getattr__ = refusing(__name__, __all__)
