"""What "auto" means, and whether a fit went well. The models below know of neither.

`search.py` has the one search on held-out rows. `checks.py` compares a model with a baseline, and
`samples.py` its samples with the rows. Each other file has one model's defaults, and says what to
search for and what to compare.
"""
