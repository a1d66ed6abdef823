"""The examples in the README and the docs run."""

import re
import tomllib
from pathlib import Path

import pytest

import rayspace as rs

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.S | re.M)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run_and_links_lead_somewhere(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rs.save(rs.scenes.random_ray_space((5, 5, 48, 48, 3)), "views", bits=8)
    names = {}
    for code in blocks(page, "python"):
        exec(compile(code, page.name, "exec"), names)
    for text in blocks(page, "toml"):
        if "project" not in tomllib.loads(text):
            Path("example.toml").write_text(text, "utf-8")
            assert rs.rigs.describe(rs.rigs.open_any("example.toml"))["kind"] in ("rig", "3D scene")
    for link in re.findall(r"\]\((?!https?:)([^)# ]+)\)", page.read_text("utf-8")):
        assert (page.parent / link).exists()
