"""Tells the lines that a stored Panel has read from new ones.

An open sum cannot tell a replayed event from a new one like it, so a replay is known by position.
The input's first lines are looked up in the record of those read before, and it is followed from
there for as long as the two agree. A source may also repeat itself, as receipts with only a date
do. Where that could explain the match, the lines are in doubt.
"""

from __future__ import annotations

import dataclasses
import itertools
import time
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from streamts.cli.checksums import OPENING, Record, checksums
from streamts.kernels.runtime.layout import Ints

PROOF = 16  # lines that do not all match by chance
_PHRASE = 4  # lines in a row. A few kinds of line make many kinds of phrase
_SELDOM = 0.25  # the most lines, as a share, that repeat another in a source that seldom does
_PATIENCE = 1.0  # seconds to wait for lines enough to meet the record's sample

Line = bytes | None


class Part(NamedTuple):
    lines: list[Line]
    replayed: bool = False
    # Whether it is unclear if these lines are new, or those of the replay that they end.
    doubtful: bool = False


@dataclasses.dataclass
class _Match:
    """Lines of the input that agree with the record, from its line `start` on."""

    start: int
    has_rival: bool  # another place in the record may be the true one
    length: int = 0
    events: set[Line] = dataclasses.field(default_factory=set)
    phrases: set[tuple[int, ...]] = dataclasses.field(default_factory=set)

    def extend(self, lines: list[Line], checked: Ints) -> None:
        self.length += len(lines)
        if len(self.events) < 2:
            self.events.update(x.strip() for x in lines if x and b'"advance"' not in x)
            self.events.discard(b"")
        if len(self.phrases) < PROOF:
            sums = checked.tolist()
            self.phrases.update(zip(*(sums[i:] for i in range(_PHRASE)), strict=False))


class Replay:
    """`are_new` takes the caller's word that nothing is replayed."""

    def __init__(self, bookmark: Any, are_new: bool) -> None:
        self._record = record = Record(bookmark)
        self._known, firsts = np.unique(record.sums, return_index=True)
        self._known_at = record.numbers[firsts]
        self._n_known = np.count_nonzero(self._known)
        n_repeats = np.count_nonzero(record.sums) - self._n_known
        self._never_repeats = not n_repeats
        self._seldom_repeats = not are_new and n_repeats < _SELDOM * len(record.sums)
        self._is_wary = self._seldom_repeats  # of known lines among the new
        self._seeking = not are_new and record.size > 0
        self._held: list[Line] = []
        self._held_since = 0.0
        self._match: _Match | None = None
        self._goes_on = False  # from where the last input stopped
        self._streak = 0  # of known lines among the new

    def bookmark(self, finished: bool) -> dict[str, Any]:
        """`finished` says that the input has ended, with a whole line."""
        if self._goes_on:
            self._record.unfinished = not finished
        return self._record.bookmark()

    def divide(self, lines: list[Line], ended: bool) -> Iterator[Part]:
        """The parts of the input that can now be told. Others are held for a later call."""
        if not self._held:
            self._held_since = time.monotonic()
        self._held += lines
        while self._seeking and (self._held or (ended and self._match)):
            parts = self._follow(self._match, ended) if self._match else self._seek(ended)
            if parts is None:
                return
            yield from parts
        if self._held:
            yield from self._admit(self._take(len(self._held)))

    def _take(self, n: int) -> list[Line]:
        taken, self._held = self._held[:n], self._held[n:]
        return taken

    def _seek(self, ended: bool) -> list[Part] | None:
        """Find where the held lines begin in the record. None if that takes more of them."""
        record, sums = self._record, checksums(self._held)
        starts, lengths = self._places(sums)
        if not len(starts):
            may_be_old = 1 < record.spacing > len(sums) // 2
            if may_be_old and not ended and time.monotonic() < self._held_since + _PATIENCE:
                return None
            self._give_up(sums)
            return []
        best = np.argmax(2 * lengths + np.isin(starts, record.starts))
        length = int(lengths[best])
        if length == len(sums) < OPENING and not ended:
            return None
        self._match = match = _Match(int(starts[best]), has_rival=np.sum(lengths == length) > 1)
        if length == OPENING:
            return []
        part = self._agreeing(match)
        if self._is_replay(match):
            return [part, *self._end(match)]
        self._give_up(sums)
        by_chance = self._held and length < PROOF and record.size not in starts + lengths
        return [part._replace(doubtful=not by_chance) for part in self._admit(part.lines)]

    def _give_up(self, sums: Ints) -> None:
        """Take the input for new, though it may begin with lines that are too old to place."""
        known, places = self._look_up(sums[:OPENING])
        self._is_wary |= self._record.is_thinned(places[known]).any()
        self._match, self._seeking = None, False

    def _places(self, sums: Ints) -> tuple[Ints, Ints]:
        """Where in the record the lines may begin, and how many of the opening ones agree there."""
        record = self._record
        starts = record.numbers[record.sums == sums[0]]
        is_followed = np.isin(starts + 1, record.numbers) | (starts + 1 == record.size)
        starts = starts[is_followed | np.isin(starts, record.starts)]
        if not len(starts) and self._seldom_repeats:  # two lines of the sample place an old one
            known, places = self._look_up(sums)
            found, votes = np.unique((places - np.arange(len(sums)))[known], return_counts=True)
            starts = found[(votes > 1) & (found >= 0)]
        lengths, alive = np.zeros(len(starts), np.int64), np.arange(len(starts))
        for i, checksum in enumerate(sums[:OPENING]):
            alive = alive[~record.compare(starts[alive] + i, checksum)[1]]
            lengths[alive] += 1
        return starts[lengths > 0], lengths[lengths > 0]

    def _look_up(self, sums: Ints) -> tuple[Any, Ints]:
        """Whether earlier runs read each line, and if so where."""
        places = np.minimum(np.searchsorted(self._known, sums), len(self._known) - 1)
        return self._known[places] == sums, self._known_at[places]

    def _follow(self, match: _Match, ended: bool) -> list[Part]:
        part = self._agreeing(match)
        return [part, *self._end(match)] if self._held or ended else [part]

    def _agreeing(self, match: _Match) -> Part:
        """Take the held lines up to the first that differs from the record."""
        sums = checksums(self._held)
        same, differs = self._record.compare(
            match.start + match.length + np.arange(len(sums)), sums
        )
        n = int(np.argmax(np.append(differs, True)))
        match.extend(lines := self._take(n), sums[:n][same[:n]])
        return Part(lines, replayed=True)

    def _is_replay(self, match: _Match) -> bool:
        """Of a match that has ended. Lines are still held if the input goes on past it."""
        record, end, varies = self._record, match.start + match.length, len(match.events) > 1
        is_last = end == record.size
        ends_an_input = is_last or end in record.starts
        if self._held and not ends_an_input:  # as when a line was edited
            return False
        begins_an_input = match.start in record.starts
        is_whole = begins_an_input and ends_an_input and varies and match.length >= PROOF
        is_resumed = begins_an_input and is_last and record.unfinished
        is_long = len(match.phrases) >= PROOF and (begins_an_input or not match.has_rival)
        following = [*filter(None, self._held)]
        stays_distinct = self._n_known >= PROOF and len(set(following)) == len(following) > 0
        is_overlap = is_last and stays_distinct and bool(match.events)
        is_sure = self._never_repeats and (varies or is_overlap)
        return bool(is_whole or is_resumed or is_long or is_sure)

    def _end(self, match: _Match) -> list[Part]:
        self._match = None
        self._goes_on = match.start + match.length == self._record.size
        self._seeking = self._never_repeats or not self._goes_on  # another old input may follow
        return [Part([], doubtful=not self._is_replay(match))]

    def _admit(self, lines: list[Line]) -> Iterator[Part]:
        """Record new lines. Many known ones in a row are a replay that came out of its place."""
        record, sums = self._record, checksums(lines)
        if not self._goes_on:
            record.starts.append(record.size)
            self._goes_on = True
        record.add(sums)
        if not (self._is_wary and (known := self._look_up(sums)[0]).any()):
            self._streak = 0
            yield Part(lines)
            return
        remaining = iter(lines)
        for is_known, run in itertools.groupby(known.tolist()):
            part = [line for _, line in zip(run, remaining, strict=False)]
            self._streak = self._streak + len(part) if is_known else 0
            yield Part(part, doubtful=self._streak >= PROOF)
