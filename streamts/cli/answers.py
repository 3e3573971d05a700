"""Turns lines of events into lines of results, for `streamts run`."""

from __future__ import annotations

import collections
import json
from typing import Any

import orjson

from streamts.cli.lines import MAX_LINE
from streamts.cli.messages import CommandError, count, note, report_warning
from streamts.cli.replay import Line, Part, Replay
from streamts.engines.panels import as_duplicate
from streamts.keyed import Panel


class Stream:
    def __init__(self, panel: Panel, all_new: bool) -> None:
        self.panel, self.n_lines, self.finished = panel, 0, False
        self.tally: collections.Counter[str] = collections.Counter()
        self._replay = Replay(panel.bookmark, all_new) if panel.aggregate else None
        self._copy: Panel | None = None  # answers a replay, and is then thrown away
        self._first = 0  # the line that began the replay or the doubt
        self._matters = False  # whether any line since then belongs to an open step

    def mark(self) -> None:
        """Get the panel ready to be saved."""
        if self._replay:
            self.panel.bookmark = self._replay.bookmark(self.finished)

    def answer(self, lines: list[Line], ended: bool = False) -> bytes:
        parts = self._replay.divide(lines, ended) if self._replay else [Part(lines)]
        return b"".join(map(self._answer_part, parts))

    def finish(self, last: bytes | None) -> bytes:
        """`last` is what follows the last line end, or None if the input was not read to its end.

        Half a line is not recorded as read, since a growing file will have the whole of it.
        """
        try:
            whole: list[Line] = [last] if last and _read_loosely(last) else []
        except CommandError:
            return self.answer([], ended=True) + self._answer(self.panel, [last])
        answers = self.answer(whole, ended=True)
        self.finished = last is not None
        return answers

    def _answer_part(self, part: Part) -> bytes:
        if self._copy is None:
            self._first, self._matters = self.n_lines + 1, False
        if part.replayed:
            if self._copy is None:
                self._copy = self.panel.clone(include_attributes=True)
            return self._answer(self._copy, part.lines)
        answers = self._answer(self.panel, part.lines)
        if part.doubtful and self._matters:
            raise CommandError(
                f"Lines {self._first:,} to {self.n_lines:,} match lines that were read before, but "
                "may be new events, so the run has stopped. Take out any lines that were read "
                "before, and pass --all-new to count the rest."
            )
        if self._copy is not None:
            n = self.n_lines + 1 - self._first
            note(
                f"{count(n, 'line')} from line {self._first:,} had been read, and changed nothing."
            )
            self._copy = None
        return answers

    def _answer(self, panel: Panel, lines: list[Line]) -> bytes:
        process, has_features, replayed = panel.process, bool(panel.features), panel is self._copy
        answers, statuses = [], []
        for line in lines:
            self.n_lines += 1
            try:
                event = orjson.loads(line)  # type: ignore[arg-type]
            except ValueError:
                if line is not None and not line.strip():
                    continue
                try:
                    event = _read_loosely(line)
                except CommandError as error:
                    self._skip(str(error))
                    continue
            result = process(
                event, event.get("xs") if has_features and type(event) is dict else None
            )
            if "error" not in result:
                if replayed:
                    result = as_duplicate(result)
                try:
                    answers.append(orjson.dumps(result))
                except TypeError:  # a kept field that only the loose reader could take
                    answers.append(json.dumps(result).encode())
                statuses.append(result["status"])
            elif type(event) is dict and list(event) == ["advance"]:
                answers += self._advance(panel, event["advance"])
            else:
                self._skip(result["error"])
        self.tally.update(statuses)
        self._matters |= statuses.count("late") < len(statuses)
        return b"\n".join([*answers, b""])

    def _advance(self, panel: Panel, time: Any) -> list[bytes]:
        try:
            results = [] if panel is self._copy else panel.advance(time)
        except ValueError as error:
            self._skip(str(error))
            return []
        self.tally["advance"] += 1
        return [*map(orjson.dumps, results)]

    def _skip(self, reason: str) -> None:
        self.tally["bad"] += 1
        report_warning(f"line {self.n_lines:,} is skipped. {reason}")


def _read_loosely(line: bytes | None) -> Any:
    """Python writes NaN, and Windows a byte-order mark. Strict JSON has neither."""
    if line is None:
        raise CommandError(f"It is longer than the limit of {MAX_LINE:,} bytes.")
    try:
        return json.loads(line.decode("utf-8-sig"))
    except json.JSONDecodeError as error:
        raise CommandError(f"It is not JSON: {error.msg} at character {error.pos + 1}.") from None
    except UnicodeDecodeError:
        raise CommandError("It is not UTF-8 text.") from None
    except (ValueError, RecursionError):
        raise CommandError("It nests too deeply, or has a number that is too long.") from None
