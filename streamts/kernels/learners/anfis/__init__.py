"""An incremental first-order Takagi-Sugeno fuzzy system.

`families` and `rules` are the model. `survey`, `placement` and `solver` build one from a table of
rows. `online` filters it row by row, and `rebuilding` builds it again from a `window` of them.
`drivers` and `training` are the ways in.
"""
