"""The one exception and the one warning that rayspace raises."""

import difflib
from collections.abc import Iterable


class RayspaceError(ValueError):
    """Bad input or an impossible request. The message is one line that names the cause and the mend."""


class RayspaceWarning(UserWarning):
    """The result is right, but probably not what the caller had in mind."""


def unknown(kind: str, name: object, known: Iterable[str]) -> RayspaceError:
    """The error for a name that is not among `known`, with the nearest match if there is one."""
    names = list(known)
    near = difflib.get_close_matches(str(name).lower(), names, n=1)
    mend = f"did you mean {near[0]!r}?" if near else f"choose from {', '.join(names)}"
    return RayspaceError(f"unknown {kind} {name!r}; {mend}")
