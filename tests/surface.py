"""The public surface as data: each name's parameters and members, and each command's arguments and flags."""

import dataclasses
import inspect

import typer

import mm_toolsandbox_traces as mmts
from mm_toolsandbox_traces.cli.app import make_app


def parameters(function):
    """Each as it is written in a signature, without its annotation. A keyword-only one starts with `*, `."""
    found = inspect.signature(function).parameters.values()
    return ["*, " * (p.kind is p.KEYWORD_ONLY) + str(p.replace(annotation=p.empty)) for p in found]


def describe(value):
    if not callable(value):
        return {}
    if not inspect.isclass(value):
        return {"parameters": parameters(value)}
    fields = [field.name for field in dataclasses.fields(value)] if dataclasses.is_dataclass(value) else []
    own = [name for kind in value.__mro__ if kind.__module__.startswith(mmts.__name__) for name in vars(kind)]
    members = sorted({name for name in [*own, *fields] if not name.startswith("_")})
    return {"parameters": parameters(value) if "__init__" in vars(value) else [], "members": members}


def names():
    return {name: describe(getattr(mmts, name)) for name in mmts.__all__}


def commands():
    found = typer.main.get_command(make_app()).commands
    return {name: [option for p in command.params for option in p.opts] for name, command in found.items()}
