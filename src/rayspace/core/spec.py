"""The base of everything that users describe in TOML: frozen, checked, and with errors that name the key."""

import contextlib
import contextvars
import difflib
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Self, get_args

import numpy as np
import pydantic

from rayspace.core.errors import RayspaceError, unknown
from rayspace.core.files import PathLike
from rayspace.core.toml_files import line_of, read_toml


def _not_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError(f"should be a number, not {str(value).lower()}")
    return value


def repeated(count: int) -> pydantic.BeforeValidator:
    """Let one number stand for `count` equal ones."""
    return pydantic.BeforeValidator(lambda value: (value,) * count if np.isscalar(value) else value)


def at_most(count: int, things: str) -> pydantic.AfterValidator:
    """Refuse a `Size` that holds more than `count` things."""

    def check(size: tuple[int, int] | None) -> tuple[int, int] | None:
        if size and size[0] * size[1] > count:
            raise ValueError(f"gives {size[0] * size[1]:,} {things}, and the limit is {count:,}")
        return size

    return pydantic.AfterValidator(check)


def _in_micrometres(pitch: float) -> float:
    if pitch < 0.1:
        raise ValueError(f"{pitch:g} µm is far below a wavelength, and the limit is 0.1; give it in µm, not in mm")
    return pitch


Number = Annotated[float, pydantic.BeforeValidator(_not_boolean)]
Whole = Annotated[int, pydantic.BeforeValidator(_not_boolean)]
Positive = Annotated[Number, pydantic.Field(gt=0)]
NonNegative = Annotated[Number, pydantic.Field(ge=0)]
Pitch = Annotated[Positive, pydantic.AfterValidator(_in_micrometres)]
Fraction = Annotated[Number, pydantic.Field(gt=0, le=1)]
Count = Annotated[Whole, pydantic.Field(ge=1)]
Seed = Annotated[Whole, pydantic.Field(ge=0)]
#: A distance that may be `inf`.
Distance = Annotated[float, pydantic.Field(gt=0, allow_inf_nan=True), pydantic.BeforeValidator(_not_boolean)]
#: Rows and columns.
Size = Annotated[tuple[Count, Count], repeated(2)]

_UNIT = re.compile(r"_(nm|um|µm|mm|cm|m|us|ms|s|deg|rad)$")
_folder = contextvars.ContextVar("folder", default=Path())


class SpecError(RayspaceError):
    """A fault in the value of one key, given by its dotted path. `place` leads to it in the file, if `key` does not."""

    def __init__(self, key: str, reason: str = "", place: Sequence[str] = ()) -> None:
        super().__init__(": ".join(filter(None, (key, reason))))
        self.key, self.reason, self.place = key, reason, [*(place or filter(None, key.split(".")))]


class Spec(pydantic.BaseModel):
    """Parameters that are checked as they are made, and never change."""

    model_config = pydantic.ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, arbitrary_types_allowed=True, defer_build=True
    )

    def __init__(self, /, *unnamed: Any, **values: Any) -> None:
        if unnamed:
            name = type(self).__name__
            mend = (
                f"{name}.named reads a file or a preset" if hasattr(self, "named") else f"{name}.from_file reads a file"
            )
            raise RayspaceError(f"{name} takes each value by its key; {mend}")
        try:
            super().__init__(**values)
        except pydantic.ValidationError as error:
            raise self._explain(error) from None

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Spec) and type(self) is type(other) and _same(dict(self), dict(other))

    def __iter__(self) -> Any:
        return ((name, getattr(self, name)) for name in type(self).model_fields)

    @classmethod
    def from_file(cls, path: PathLike) -> Self:
        """Read a TOML file. Files that it names are found beside it."""
        tables = read_toml(path)
        try:
            with _inside(Path(path).parent):
                return cls(**tables)
        except SpecError as error:
            line = line_of(path, error.place)
            raise RayspaceError(f"{path}{f', line {line}' if line else ''}: {error}") from None

    def replace(self, **changes: Any) -> Self:
        """A checked copy with `changes`. A dictionary changes only those keys of a table: `lens={"f_number": 4}`."""
        values = {name: value for name, value in self if name in self.model_fields_set}
        for name, change in changes.items():
            table = getattr(self, name, None)
            if isinstance(change, Mapping) and isinstance(table, Spec):
                try:
                    change = table.replace(**change)
                except SpecError as error:
                    raise SpecError(f"{name}.{error.key}".rstrip("."), error.reason, [name, *error.place]) from None
            values[name] = change
        return type(self)(**values)

    def to_dict(self) -> dict[str, Any]:
        """Every parameter, defaults included, as plain values and arrays from which the class is made again."""
        return {name: _plain(value) for name, value in self}

    @classmethod
    def _explain(cls, error: pydantic.ValidationError) -> SpecError:
        # A misspelt key is also a missing one, and the misspelling is the better clue.
        fault = min(error.errors(), key=lambda fault: fault["type"] != "extra_forbidden")
        path = [str(part) for part in fault["loc"]]
        cause = fault.get("ctx", {}).get("error")
        place = [*path, *getattr(cause, "place", ())]
        if fault["type"] == "extra_forbidden":
            path, reason = path[:-1], cls._stray(path[-1])
        elif isinstance(cause, SpecError):
            path, reason = [*path, cause.key], cause.reason
        elif isinstance(cause, Exception):
            reason = str(cause)
        elif fault["type"] == "literal_error" and isinstance(fault["input"], str) and (near := _near(fault)):
            reason = f"should be {fault['ctx']['expected']}, not {fault['input']!r}; did you mean {near[0]!r}?"
        elif fault["type"] == "missing":
            reason = "is missing; add it"
        else:
            reason = f"{fault['msg'].removeprefix('Input ')}, not {' '.join(repr(fault['input']).split())[:60]}"
        return SpecError(".".join(filter(None, path)), reason, place)

    @classmethod
    def _stray(cls, key: str) -> str:
        """Why a key is refused: it is misspelt, in another unit, or belongs in one of the tables inside this one."""
        for name in cls.model_fields:
            if _UNIT.sub("", key.lower()) == _UNIT.sub("", name) != name:
                return f"unknown key {key!r}; did you mean {name!r}? Give the value in that unit"
        is_misspelt = difflib.get_close_matches(key, cls.model_fields, cutoff=0.85)
        for name, field in cls.model_fields.items():
            for table in (field.annotation, *get_args(field.annotation)):
                if key in getattr(table, "model_fields", ()) and not is_misspelt:
                    return f"unknown key {key!r}; did you mean it to go under [{name}]?"
        return str(unknown("key", key, cls.model_fields))


def _near(fault: Any) -> list[str]:
    return difflib.get_close_matches(fault["input"].lower(), re.findall("'(.*?)'", fault["ctx"]["expected"]), 1)


def beside_file(name: PathLike) -> Path:
    """Where a file lies that the TOML file now being read names. Outside one, the name stands as it is."""
    return _folder.get() / Path(name).expanduser()


@contextlib.contextmanager
def _inside(folder: Path) -> Iterator[None]:
    token = _folder.set(folder)
    try:
        yield
    finally:
        _folder.reset(token)


def _plain(value: Any) -> Any:
    if isinstance(value, tuple):
        return [_plain(item) for item in value]
    return value.to_dict() if isinstance(value, Spec) else value


def _same(first: Any, second: Any) -> bool:
    if isinstance(first, dict):
        return all(_same(value, second[name]) for name, value in first.items())
    if isinstance(first, np.ndarray) or isinstance(second, np.ndarray):
        return np.array_equal(first, second)
    return bool(first == second)
