"""The rigs that come with rayspace, as commented TOML files."""

from pathlib import Path

from rayspace.core.errors import unknown

_FOLDER = Path(__file__).with_name("presets")


def preset_names() -> list[str]:
    """The names of all presets."""
    return sorted(file.stem for file in _FOLDER.glob("*.toml"))


def preset_path(name: str) -> Path:
    """The file of a preset."""
    if name not in preset_names():
        raise unknown("preset", name, preset_names())
    return _FOLDER / f"{name}.toml"


def preset_text(name: str) -> str:
    """A preset's TOML, to edit and pass back."""
    return preset_path(name).read_text("utf-8")
