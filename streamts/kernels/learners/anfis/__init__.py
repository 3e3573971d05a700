"""An incremental first-order Takagi-Sugeno fuzzy system.

Start at `layers`, which has the five layers and their equations. `rules` holds what they read, and
`families` the shapes of the sets. `building` makes a rule base from a table of rows, in stages from
`survey`, `placement`, `solver` and `relevance`, with the user's `vocabulary`. `online` learns each
row: `filtering` corrects the rules, `rebuilding` builds them again from a `window` of rows, and
`blend` weighs them against a linear model. `drivers` and `training` are the ways in.
"""
