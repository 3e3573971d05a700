"""Puts numbers that were written with several units, as dashboards write them, on one scale."""

from __future__ import annotations

import re

_DECIMAL = {"n": 1e-9, "µ": 1e-6, "μ": 1e-6, "u": 1e-6, "m": 1e-3, "k": 1e3, "K": 1e3}
_DECIMAL |= {"M": 1e6, "G": 1e9, "T": 1e12, "P": 1e15}
_BINARY = {f"{letter}i": 1024.0**power for power, letter in enumerate("KMGTP", 1)}
_COUNTS = {"k": 1e3, "K": 1e3, "Mil": 1e6, "Bil": 1e9, "Tri": 1e12}
_SECONDS = {"min": 60, "hour": 3_600, "h": 3_600, "day": 86_400, "week": 604_800}
_LABELLED = re.compile(r"(.*?) \[in ([^]]+)\](\+|$)")


def _readings(unit: str) -> dict[str, float]:
    """Each unit that this may be a multiple of, and how many of those it is."""
    if unit in _COUNTS:
        return {unit: 1.0, "": _COUNTS[unit]}
    if seconds := _SECONDS.get(unit.removesuffix("s")):
        return {"s": seconds}
    if unit[:2] in _BINARY:
        return {unit[2:]: _BINARY[unit[:2]]}
    base = unit[1:].lstrip()
    return {unit: 1.0} | ({base: _DECIMAL[unit[0]]} if base and unit[0] in _DECIMAL else {})


def factor(unit: str, to: str) -> float | None:
    """How many of `to` make one `unit`. None if they do not measure the same thing.

    >>> factor("GiB", "MiB"), factor("min", "s"), factor("K", ""), factor("kg", "kW")
    (1024.0, 60.0, 1000.0, None)
    """
    ours, theirs = _readings(unit), _readings(to)
    return next((ours[base] / theirs[base] for base in ours if base in theirs), None)


def label(name: str, unit: str) -> str:
    """A column's name with the unit that it was read in, so that a later run can do likewise."""
    return f"{name} [in {unit}]" if unit else name


def unlabel(labels: str) -> tuple[str, dict[str, str]]:
    """The names, and the unit of each that has one.

    >>> unlabel("used [in MiB]+free [in GiB]")
    ('used+free', {'used': 'MiB', 'free': 'GiB'})
    """
    found = {name.rpartition("+")[2]: unit for name, unit, _ in _LABELLED.findall(labels)}
    return _LABELLED.sub(r"\1\3", labels), found
