"""An incremental first-order Takagi-Sugeno fuzzy system.

`families` and `rules` are the model. `building` makes one from a table of rows, in stages from
`survey`, `placement`, `solver` and `relevance`, with the user's `vocabulary`. `online` learns each
row: `filtering` corrects the rules, `rebuilding` builds them again from a `window` of rows, and
`blend` weighs them against a linear model. `drivers` and `training` are the ways in.
"""
