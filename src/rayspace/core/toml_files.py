"""TOML files, with errors that name the line."""

import contextlib
import re
import tomllib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rayspace.core.errors import RayspaceError
from rayspace.core.files import PathLike, read_text

# tomllib says what it expected; these say what people type instead, and its mend.
_SLIPS = {
    r"[“”‘’„]": 'use straight quotes, "',
    r"^[^\"'#]*[^\x00-\x7f]": "retype the character that is not ASCII, such as a pasted space or minus",
    r"^```": "remove the code fence",
    r"^(;|//|%)": "start a comment with #",
    r"^[\w.]+\s*:": "write key = value",
    r'"[^"]*\\': "write a path with /, or in single quotes",
    r"=\s*-?\d+,\d+\s*(#|$)": "write a decimal point, or put a list in [ ]",
    r"=\s*-?(\.\d|\d+\.(\s|$))": "put a digit on each side of the point",
    r"=\s*(True|False|TRUE|FALSE|Inf)\b": "write it in lower case",
    r"(?i)=\s*(yes|no|on|off)\s*(#|,|}|$)": "write true or false",
    r"(?i)=\s*infinit": "write inf",
    r"\{[^}]*$": "keep all of { } on one line, or give the table a [heading]",
    r"=\s*(\(|\d+\s*[x,]\s*\d)": "write a list as [1, 2]",
    r"=\s*-?[\d.]+\s*[^\d\s.#eE_,\]}]": "write one plain number; its unit is in the key's name",
    r"=\s*[fF]/": "write the number alone",
    r"=\s*[^\W\d]": 'put text in quotes, "like this"',
}


def read_toml(path: PathLike) -> dict[str, Any]:
    """The tables of a TOML file."""
    text = read_text(path)
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        cause, _, place = str(error).partition(" (at ")
        lines = text.rstrip().split("\n")
        number = min(int(found[1]), len(lines)) if (found := re.match(r"line (\d+)", place)) else len(lines)
        line = lines[number - 1].strip()
        if cause.startswith("Cannot"):  # overwrite a value, or declare a table twice
            mend = "it is given twice, so keep one"
        else:
            mend = next((mend for slip, mend in _SLIPS.items() if re.search(slip, line)), cause[0].lower() + cause[1:])
        raise RayspaceError(f"{path}, line {number}: {line[:60]!r} is not valid TOML; {mend}") from None


def named_files(path: PathLike) -> list[Path]:
    """Where each text in a TOML file would lead, if it is the name of a file."""

    def names(value: Any) -> list[str]:
        if isinstance(value, dict | list):
            return [name for item in (value.values() if isinstance(value, dict) else value) for name in names(item)]
        return [value] if isinstance(value, str) and Path(value).suffix else []

    return [(Path(path).parent / Path(name).expanduser()).resolve() for name in names(read_toml(path))]


def line_of(path: PathLike, keys: Sequence[str]) -> int | None:
    """The line of a sound file that sets the value to which `keys` lead, or else the innermost table on the way.

    No parser at hand keeps places, so this finds the line in which another name changes that value.
    """
    lines = read_text(path).split("\n")
    names, value = _follow(tomllib.loads("\n".join(lines)), keys)
    word = re.compile(rf"(?<![\w-]){re.escape(names[-1])}(?=[\"']?\s*[=.\]])") if names else None
    for index in reversed(range(len(lines))):
        if word and word.search(lines[index]):
            renamed = [*lines[:index], word.sub(r"\g<0>_", lines[index]), *lines[index + 1 :]]
            with contextlib.suppress(tomllib.TOMLDecodeError):
                if _follow(tomllib.loads("\n".join(renamed)), keys) != (names, value):
                    return index + 1
    return None


def _follow(value: Any, keys: Sequence[str]) -> tuple[list[str], str]:
    """The names among `keys` that lead somewhere, and the value there as text, in which NaN equals itself.

    An item of a list goes by its index, or by its `name`.
    """
    names = []
    for key in keys:
        if isinstance(value, dict) and key in value:
            names.append(key)
            value = value[key]
        elif isinstance(value, list) and key.isdecimal() and int(key) < len(value):
            value = value[int(key)]
        elif isinstance(value, list) and (named := [t for t in value if isinstance(t, dict) and t.get("name") == key]):
            value = named[0]
        else:
            break
    return names, repr(value)
