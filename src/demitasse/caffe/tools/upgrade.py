"""The three tools that rewrite an old file in today's form."""

from argparse import Namespace
from collections.abc import Callable, Sequence
from typing import Any

from google.protobuf import text_format

from demitasse.caffe import log
from demitasse.caffe.errors import NoSuchFileError
from demitasse.caffe.files.definitions import parse_text
from demitasse.caffe.files.extensions import converted, extended
from demitasse.caffe.files.upgrade import upgrade_net, upgrade_solver
from demitasse.caffe.files.weights import read_message, write_message
from demitasse.caffe.proto import caffe_pb2
from demitasse.caffe.tools import user_modules
from demitasse.caffe.tools.flags import Parser, command
from demitasse.core.errors import DemitasseError
from demitasse.io.atomic import write_atomically

_UNREADABLE = 2  # Caffe's exit status for a file that does not parse


@command
def net_text(argv: Sequence[str] | None = None) -> None:
    """Run `upgrade_net_proto_text OLD NEW`."""
    _upgrade_text(_parser("upgrade_net_proto_text", "a net's prototxt"), argv, caffe_pb2.NetParameter, upgrade_net)


@command
def solver_text(argv: Sequence[str] | None = None) -> None:
    """Run `upgrade_solver_proto_text OLD NEW`."""
    parser = _parser("upgrade_solver_proto_text", "a solver's prototxt")
    _upgrade_text(parser, argv, caffe_pb2.SolverParameter, upgrade_solver)


@command
def net_binary(argv: Sequence[str] | None = None) -> None:
    """Run `upgrade_net_proto_binary OLD NEW`."""
    flags = _parser("upgrade_net_proto_binary", "a .caffemodel").parse_args(argv)
    net = _upgraded(flags, lambda: read_message(flags.old, caffe_pb2.NetParameter), upgrade_net)
    write_message(flags.new, net)
    log.info(f"Wrote upgraded NetParameter binary proto to {flags.new}")


def _parser(name: str, subject: str) -> Parser:
    parser = Parser(name, f"Rewrite {subject} in today's form.")
    parser.add_argument("old", metavar="OLD", help="the file to read")
    parser.add_argument("new", metavar="NEW", help="the file to write, which may be the same")
    return parser


def _upgrade_text(parser: Parser, argv: Sequence[str] | None, plain: Any, upgrade: Callable[[Any], bool]) -> None:
    parser.flag("layers", "", "Python files or modules that register layer types, with commas between them")
    flags = parser.parse_args(argv)
    name = plain.DESCRIPTOR.name
    with user_modules.loaded(flags.layers):
        message = _upgraded(flags, lambda: converted(parse_text(flags.old, extended(name)), plain), upgrade)
    write_atomically(flags.new, text_format.MessageToString(converted(message, extended(name))).encode())
    log.info(f"Wrote upgraded {name} text proto to {flags.new}")


def _upgraded(flags: Namespace, read: Callable[[], Any], upgrade: Callable[[Any], bool]) -> Any:
    try:
        message = read()
    except NoSuchFileError:
        raise
    except DemitasseError as error:
        log.error(str(error))
        raise SystemExit(_UNREADABLE) from None
    if not upgrade(message):
        log.info(f"File already in latest proto format: {flags.old}")
    return message
