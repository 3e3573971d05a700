"""Reading tables as people save them.

Each module is one stage. `cells` has DuckDB split a file, once `workbooks` or `records` has made
rows of a sheet or of JSON. `shapes` gives each time a row, `sheet` finds the table among titles and
footers, and `roles` decides what each column is for. `times`, `keys`, `numbers` and `features`
parse them, `table` runs these stages in order, and `placing` puts the rows on a `grid`, with
help from `blanks` and `sums`. Whatever a stage skips or assumes, it reports.
"""
