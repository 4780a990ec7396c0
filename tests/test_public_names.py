"""Programs written against a release must keep working, so the public surface is on record."""

import inspect
from pathlib import Path

import typer.main

import harmonium
from harmonium._cli.app import app

RECORDED = (Path(__file__).parent / "public_names.txt").read_text().splitlines()


def described(name, function):
    signature = inspect.signature(function)
    bare = [p.replace(annotation=p.empty) for p in signature.parameters.values()]
    return f"{name}{inspect.Signature(bare)}"


def public_names():
    for module in harmonium, harmonium.plot, harmonium.datasets, harmonium.sequences:
        for name in module.__all__:
            thing = getattr(module, name)
            yield described(f"{module.__name__}.{name}", thing)
            for member, function in inspect.getmembers(thing, inspect.isroutine):
                if member[0] == "_":
                    continue
                line = described(f"{name}.{member}", function)
                if function.__module__.startswith("harmonium") or line in RECORDED:
                    yield line
    for name, command in typer.main.get_command(app).commands.items():
        yield " ".join(["harmonium", name, *("/".join(p.opts) for p in command.params)])


def test_the_public_surface_is_as_recorded():
    assert list(public_names()) == RECORDED
