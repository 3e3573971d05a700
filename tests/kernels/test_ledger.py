"""The ledger gives each forecast back when its value comes, against a plain dict."""

from __future__ import annotations

import pytest

from streamts.kernels.ledger import ledger


@pytest.mark.parametrize("horizon", [1, 2, 7, 28, 200])
def test_bands_cover_each_lead_once(horizon):
    assert [lead for band in ledger.usual_bands(horizon) for lead in band] == [
        *range(1, horizon + 1)
    ]


@pytest.mark.parametrize("bands", [ledger.usual_bands(100), ledger.single_leads([1, 5, 40])])
def test_each_forecast_comes_back_once_at_its_time(bands):
    layout = ledger.layout(bands, 1, most_rows=12, period=24)
    book = layout.view(layout.new_plan(), layout.new_state())
    waiting, phases = {}, [set() for _ in bands]
    for now in range(1, 1200):
        ledger.tick(book)
        for b, band in enumerate(bands):
            at = ledger.settle(book, b)
            assert (None if at == ledger.NONE else book.rows[at, 0]) == waiting.pop((b, now), None)
            for lead in band if ledger.is_open(book, b) else ():
                if (at := ledger.issue(book, b, lead)) != ledger.NONE:
                    assert (b, now + lead) not in waiting
                    book.rows[at, 0] = waiting[b, now + lead] = now + lead / 1000
                    phases[b].add((now + lead) % 24)
    assert len(book.rows) <= 12 * len(bands)
    assert all(len(seen) == 24 for seen in phases)
