"""One sheet of a workbook, as the rows of cells that saving it as CSV would give."""

from __future__ import annotations

import contextlib
import datetime as dt
import io
from collections.abc import Iterable
from typing import Any

import python_calamine as calamine

from streamts.tables import surveys
from streamts.tables.messages import TableError, listing, note, quote


def rows_of(data: bytes, name: str | None) -> Iterable[list[Any]]:
    """By default, of the visible sheet with most in it, since others are covers and notes."""
    try:
        for each, survey in (found := surveys.before_opening(data)).items():
            _check_span(each, survey)
        book = calamine.CalamineWorkbook.from_filelike(io.BytesIO(data))
        names = _candidates(book, name)
        found = found or surveys.before_loading(data, names)
        name = max(names, key=lambda each: found[each].n_cells if each in found else 0)
        _check_span(name, survey := found[name])
        rows = _cells(book, name, survey)
    except TableError:
        raise
    except (calamine.CalamineError, *surveys.DAMAGE) as error:
        raise TableError(
            "Cannot read it as a workbook. Save it again with no password, or unpack it if it is "
            f"an archive. The cause: {str(error).rstrip('.')}."
        ) from None
    if others := [each for each in names if each != name]:
        note(f"Read the sheet {quote(name)}. For {listing(others)}, pass --sheet.")
    for i, j in survey.percentages:
        with contextlib.suppress(IndexError):
            if type(rows[i][j]) in (int, float):
                rows[i][j] = f"{rows[i][j] * 100:.15g}%"
    return ([*map(_as_shown, row)] for row in rows)


def _candidates(book: calamine.CalamineWorkbook, name: str | None) -> list[str]:
    if name in book.sheet_names:
        return [str(name)]
    if name is not None:
        raise TableError(
            f"No sheet is called {quote(name)}. Give --sheet one of {listing(book.sheet_names)}."
        )
    visible = calamine.SheetVisibleEnum.Visible
    return [s.name for s in book.sheets_metadata if s.visible == visible] or book.sheet_names


def _check_span(name: str, survey: surveys.Survey) -> None:
    if surveys.is_too_sparse(survey):
        raise TableError(
            f"The sheet {quote(name)} has a stray cell far from its table: it reaches row "
            f"{survey.height} and column {surveys.letters(survey.width)}. Delete that cell."
        )


def _cells(book: calamine.CalamineWorkbook, name: str, survey: surveys.Survey) -> list[list[Any]]:
    try:
        sheet = book.get_sheet_by_name(name, load_merged_cells=True)
        merged = sheet.merged_cell_ranges
    except calamine.MergedCellsNotSupported:
        sheet, merged = book.get_sheet_by_name(name, load_merged_cells=False), [*survey.merged]
    rows: list[list[Any]] = sheet.to_python(skip_empty_area=False, preserve_errors=True)
    # A merged label stands for each of its rows. A merged amount must count only once.
    tops = {start: end[0] for start, end in merged if end[0] > start[0]}
    for (i, j), last in tops.items():
        if i >= len(rows) or j >= len(rows[i]):
            continue
        leads = all(rows[i][k] == "" or (i, k) in tops for k in range(j))
        if leads or type(rows[i][j]) not in (int, float):
            for row in rows[i + 1 : last + 1]:
                row[j] = rows[i][j]
    return rows


def _as_shown(cell: Any) -> Any:
    """
    >>> _as_shown(7.0), _as_shown(dt.timedelta(days=1))
    ('7', '24:00:00')
    """
    if type(cell) is float:
        return repr(cell).removesuffix(".0")
    if type(cell) is dt.timedelta:
        minutes, seconds = divmod(round(abs(cell.total_seconds())), 60)
        return f"{'-' * (cell.days < 0)}{minutes // 60:02}:{minutes % 60:02}:{seconds:02}"
    return cell.value if type(cell) is calamine.CellError else cell
