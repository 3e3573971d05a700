"""Keys of several columns, and groups. A table names each series by its parts, joined by `/`."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from streamts.cli.messages import CommandError, listing, quote

if TYPE_CHECKING:
    from streamts.keyed import Panel
    from streamts.tables.grid import Grid

ONLY_KEY = 0  # of a table that has no keys; those of other tables are text


def add_groups_argument(add: Any) -> None:
    add(
        "--groups",
        metavar="COLUMN[,COLUMN]",
        help="parts of the key whose series learn from each other; a+b for each pair, 'all' for "
        "only the whole, or 'none'",
    )


def groups_of(text: str, fields: Sequence[str]) -> tuple[tuple[str, ...], ...] | None:
    """
    >>> groups_of("Dept,state+dept", ["state", "store", "dept"])
    (('dept',), ('state', 'dept'))
    """
    names = {name.lstrip("_").casefold(): name for name in fields}

    def field(name: str) -> str:
        if (word := name.strip().lstrip("_").casefold()) not in names:
            raise CommandError(
                f"--groups names {quote(name)}, which is not in the key ({listing(fields)}). "
                "Add it to --key, or pass --groups all."
            )
        return names[word]

    if text in ("all", "none") and text not in names:
        return () if text == "all" else None
    groups = tuple(tuple(map(field, item.split("+"))) for item in text.split(","))
    if any(len(set(group)) == len(fields) for group in groups):
        raise CommandError(
            "--groups puts each series in a group of its own. Name fewer columns, or pass "
            "--groups all."
        )
    return groups


def keys_of(panel: Panel, grid: Grid) -> list[Any]:
    """The panel's key for each of the grid's."""
    from streamts.tables.keys import split

    if grid.keys is None:
        return [ONLY_KEY]
    return grid.keys if isinstance(panel.key, str) else [*map(split, grid.keys)]


def label(key: Any) -> Any:
    """A table's name for a key. That of a total, which has a None, stays as it is."""
    from streamts.tables.keys import join

    return join(map(str, key)) if type(key) is tuple and None not in key else key


def labels(keys: Iterable[Any]) -> set[str]:
    return {*map(label, keys)}


def apart(columns: dict[str, Any], grid: Grid) -> dict[str, Any]:
    """Replace the column `unique_id` with those of the grid's key, if it has none or several."""
    from streamts.tables.keys import split

    others = {name: values for name, values in columns.items() if name != "unique_id"}
    if grid.keys is None or not (names := grid.roles.key_parts):
        return others if grid.keys is None else columns
    whole = [None] * len(names)  # a state of an earlier release has one field, and None for it
    parts = {x: split(x) if type(x) is str else x or whole for x in set(columns["unique_id"])}
    fields = {
        name: [parts[key][i] for key in columns["unique_id"]]
        for i, name in enumerate(unused(names, others))
    }
    items = (
        [*fields.items()] if name == "unique_id" else [(name, x)] for name, x in columns.items()
    )
    return {name: values for item in items for name, values in item}


def unused(names: Iterable[str], taken: Iterable[str]) -> list[str]:
    """
    >>> unused(["store", "ds", "store"], ["ds"])
    ['store', '_ds', '_store']
    """
    taken, found = set(taken), []
    for wanted in names:
        name = wanted
        while name in taken or name.removeprefix("forecast_") in taken:
            name = "_" + name
        taken.add(name)
        found.append(name)
    return found
