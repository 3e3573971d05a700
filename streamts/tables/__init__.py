"""Reading tables as people save them.

Each module is one stage. `cells` has DuckDB split a file, `sheet` finds the table among titles and
footers, `roles` decides what each column is for, `times` and `numbers` parse them, and `table` runs
the stages in order. `grid` then puts the rows on steps. Whatever a stage skips or assumes, it
reports.
"""
