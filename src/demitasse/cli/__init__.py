"""The `demitasse` command. Its commands and flags are public; the Python names in this package are not."""

from collections.abc import Sequence

__all__ = ["main"]


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command, by default that of `sys.argv`, and exit with its status."""
    from demitasse.cli.commands import app
    from demitasse.cli.terminal import plain_reports

    with plain_reports():
        app(arguments, prog_name="demitasse")
