"""The shape of the source."""

import ast
import inspect
import re
import tomllib
from pathlib import Path

import pytest
import typer

import rayspace as rs
from rayspace.cli.main import app

ROOT = Path(__file__).parents[1]
ORDER = ["core", "sensors", "scenes", "optics", "recon", "rigs", "plots", "studies", "learn", "cli"]
ONLY_IMPORTER = {"matplotlib": "plots", "torch": "learn", "typer": "cli", "rich": "cli"}
PACKAGES = sorted(path for path in (ROOT / "src/rayspace").iterdir() if (path / "__init__.py").exists())


def imports(package):
    for file in package.rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_text("utf-8"))):
            if isinstance(node, ast.Import):
                yield from (alias.name.split(".") for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield from ([*node.module.split("."), alias.name] for alias in node.names)


@pytest.mark.parametrize("package", PACKAGES, ids=lambda path: path.name)
def test_imports_run_one_way(package):
    allowed = set(ORDER[: ORDER.index(package.name) + 1])
    if package.name in ("scenes", "optics", "recon"):
        allowed.remove("sensors")
    names = list(imports(package))
    assert {name[1] for name in names if name[0] == "rayspace" and name[1:]} <= allowed
    assert {ONLY_IMPORTER[name[0]] for name in names if name[0] in ONLY_IMPORTER} <= {package.name}


def test_every_package_goes_into_the_wheel():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["tool"]["setuptools"]["packages"]
    found = [file.parent.relative_to(ROOT / "src") for package in PACKAGES for file in package.rglob("__init__.py")]
    assert sorted(listed) == sorted(["rayspace", *(".".join(path.parts) for path in found)])


def test_every_public_function_and_command_is_in_a_benchmark():
    timed = "".join((ROOT / "benchmarks" / name).read_text("utf-8") for name in ("functions.py", "commands.py"))
    for package in (rs, rs.scenes, rs.optics, rs.sensors, rs.recon, rs.rigs, rs.plots, rs.studies):
        functions = [name for name in package.__all__ if inspect.isfunction(getattr(package, name))]
        assert not [name for name in functions if not re.search(rf"\.{name}\b", timed)]
    commands = typer.main.get_command(app).commands
    assert not [
        name for name in [*commands, *commands["render"].commands] if not re.search(rf'"(render )?{name}\b', timed)
    ]
