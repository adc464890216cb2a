"""The logger `paddle`. Importing PaddlePaddle set it up, so programs report their progress to it and set up nothing."""

import logging


def show() -> None:
    """The root logger is left to the program. Once that has a handler, messages go there instead."""
    handler, logger = logging.StreamHandler(), logging.getLogger("paddle")
    handler.setFormatter(logging.Formatter("[%(levelname)s %(asctime)s %(filename)s:%(lineno)s] %(message)s"))
    handler.addFilter(lambda _: not logging.root.handlers)
    logger.addHandler(handler)
    logger.setLevel(logger.level or logging.INFO)
