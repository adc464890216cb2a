"""The commands that the package installs, and their flags."""

import contextlib
import enum
import importlib.metadata
import inspect
import io
import re
import textwrap
import typing
from collections.abc import Iterator
from typing import Any

import typer.main

from demitasse.reference.entry import Entry


def command_entries(app: typer.Typer) -> list[Entry]:
    """The commands of `demitasse`, which is the app, and then Caffe's tools."""
    scripts = importlib.metadata.distribution("demitasse").entry_points.select(group="console_scripts")
    tools = sorted((script for script in scripts if script.module.startswith("demitasse.caffe.")), key=lambda s: s.name)
    return [*_ours("demitasse", typer.main.get_command(app)), *(_caffe_tool(tool.name, tool.load()) for tool in tools)]


def _ours(name: str, command: Any) -> Iterator[Entry]:
    below = getattr(command, "commands", {})
    arguments = [p for p in command.params if p.param_type_name == "argument"]
    words = [_metavar(p) if p.required else f"[{_metavar(p).strip('[]')}]" for p in arguments] + ["COMMAND"] * bool(
        below
    )
    text, *examples = re.split(r"\s*^(?:For example|Or): ", inspect.cleandoc(command.help or ""), flags=re.MULTILINE)
    text += f"\n\nIts commands are {', '.join(f'`{word}`' for word in below)}." if below else ""
    hints = typing.get_type_hints(command.callback) if command.params else {}
    flags = tuple(_flag(name, parameter, hints[parameter.name]) for parameter in command.params)
    yield Entry(name, "command", " ".join([name, *words]), text, members=flags, example="\n".join(examples))
    for word, subcommand in below.items():
        yield from _ours(f"{name} {word}", subcommand)


def _metavar(parameter: Any) -> str:
    return str(parameter.metavar or parameter.name.upper())


def _flag(command: str, parameter: Any, hint: Any) -> Entry:
    if parameter.param_type_name == "argument":
        name = signature = _metavar(parameter)
    else:
        name = max(parameter.opts, key=len)
        signature = ", ".join([*parameter.opts, *parameter.secondary_opts])
        enums = [kind for kind in (hint, *typing.get_args(hint)) if isinstance(kind, enum.EnumMeta)]
        choices = "|".join(choice.value for kind in enums for choice in list[Any](kind))
        signature += "" if parameter.is_flag else f" {choices or _metavar(parameter)}"
    if parameter.default is not None and parameter.default is not False:
        signature += f" = {parameter.default}"
    return Entry(f"{command} {name}", "flag", signature, parameter.help or "")


def _caffe_tool(name: str, main: Any) -> Entry:
    """A tool builds its parser as it runs, so its entry comes from what `-help` prints."""
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        main(["-help"])
    usage, *sections = printed.getvalue().split("\n\n")
    lists = [section for section in sections if re.match(r"flags.*:\n|positional arguments:\n", section)]
    flags = []
    for row in (row for section in lists for row in re.split(r"\n  (?=\S)", section)[1:]):
        signature, *meaning = re.split(r"\s{2,}", row.strip())
        text, default = " ".join(meaning), ""
        if signature.startswith("-"):
            text, _, default = text.partition(" (default: ")
        signature += f" = {default.removesuffix(')')}" if default else ""
        flags.append(Entry(f"{name} {signature.split()[0]}", "flag", signature, text))
    about = [textwrap.indent(s, "    ") if "\n  " in s else s for s in sections if s not in lists]
    commands = "".join(section for section in sections if section.startswith("commands:"))
    aliases = tuple(f"{name} {word}" for word in re.findall(r"^  (\w+)", commands, re.MULTILINE))
    about[:0] = ["Runs one of Caffe's commands."] if aliases else []  # a list of entries shows the first sentence
    return Entry(name, "command", " ".join(usage.split()[1:]), "\n\n".join(about), aliases, tuple(flags))
