"""Which cells of the calendar a day lies in. Days are counted from 1 January 1970."""

from __future__ import annotations

from streamts.kernels.runtime.compiler import kernel, kernel_with
from streamts.kernels.runtime.layout import Ints

NAMES = 64  # of holidays whose own effects are kept
IDS = 1024  # more than any place has holidays
# Days from Easter: Carnival, Holy Week and Easter Monday, Ascension, Whitsun and Corpus Christi
FEASTS = (-48, -47, -7, -6, -5, -4, -3, -2, -1, 0, 1, 39, 49, 50, 60)
WEEKEND = 0b1100000  # Saturday and Sunday, with a bit for each day of the week

# The tables, and how many cells each has. A day lies in at most one cell of each.
HOLIDAY, NAME, BESIDE, EASTER, MONTH_DAY, YEAR_DAY, NTH_WEEKDAY, LAST_WEEKDAY, WORKING = range(9)
SIZES = (1, NAMES, 2 * 7, len(FEASTS), 31, 12 * 31, 12 * 4 * 7, 12 * 7, 2)
TABLES = len(SIZES)


@kernel
def weekday(day: int) -> int:
    """Monday is 0."""
    return (day + 3) % 7


@kernel
def _first_of_march(year: int) -> int:
    return 365 * year + year // 4 - year // 100 + year // 400 - 719_468


@kernel
def _year_from_march(day: int) -> int:
    """The year in which the last March began. Such a year ends with its leap day."""
    year = (day + 719_468) * 400 // 146_097
    return year + 1 if _first_of_march(year + 1) <= day else year


@kernel
def easter(year: int) -> int:
    """Western Easter: the Sunday after the Church's first full moon from 21 March."""
    golden, century = year % 19, year // 100
    moon = (19 * golden + 15 + century - century // 4 - (8 * century + 13) // 25) % 30
    if moon == 29 or (moon == 28 and golden > 10):
        moon -= 1
    full = _first_of_march(year) + 20 + moon
    return full + 7 - (weekday(full) + 1) % 7


@kernel
def count_to(ascending: Ints, value: int) -> int:
    """How many items are at most `value`."""
    low, high = 0, len(ascending)
    while low < high:
        middle = (low + high) >> 1
        if ascending[middle] <= value:
            low = middle + 1
        else:
            high = middle
    return low


@kernel_with()
def _has_work(first: int, end: int, holidays: Ints, weekend: int) -> bool:
    """Whether any day from `first`, and before `end`, is outside the weekend and no holiday."""
    for day in range(first, end):
        free = count_to(holidays, IDS * (day + 1) - 1) > count_to(holidays, IDS * day - 1)
        if not (weekend >> weekday(day) & 1 or free):
            return True
    return False


@kernel
def _working_end(day: int, of_month: int, left: int, holidays: Ints, weekend: int) -> int:
    """0 for the first working day of a month, 1 for the last, and -1 for any other day."""
    first, end = (day - of_month, day) if of_month < left else (day + 1, day + left)
    if _has_work(first, end, holidays, weekend):
        return -1
    return int(of_month >= left) if _has_work(day, day + 1, holidays, weekend) else -1


@kernel_with()
def cells_of(day: int, holidays: Ints, weekend: int) -> tuple[int, ...]:
    """The day's cell in each table, or -1, but under NAME the holiday's id.

    `holidays` holds `IDS * day + id`, ascending.
    """
    year, of_week = _year_from_march(day), weekday(day)
    since = day - _first_of_march(year)
    month = (5 * since + 2) // 153  # from March, each five months have 153 days
    start = (153 * month + 2) // 5
    end = (153 * month + 155) // 5
    if month == 11:
        end = _first_of_march(year + 1) - _first_of_march(year)
    of_month, left, month = since - start, end - since, (month + 2) % 12
    from_easter = day - easter(year + (month < 2))

    feast = name = beside = -1
    for i in range(len(FEASTS)):
        if FEASTS[i] == from_easter:
            feast = i
    for i in range(count_to(holidays, IDS * (day - 1) - 1), len(holidays)):
        apart = holidays[i] // IDS - day
        if apart > 1:
            break
        if apart:
            beside = of_week + 7 * (apart < 0)
        else:
            name = holidays[i] % IDS
    return (
        0 if name >= 0 else -1,
        name,
        beside if name < 0 else -1,
        feast,
        30 if left == 1 else of_month,
        31 * month + of_month,
        (4 * month + of_month // 7) * 7 + of_week if of_month < 28 else -1,
        7 * month + of_week if left <= 7 else -1,
        _working_end(day, of_month, left, holidays, weekend),
    )
