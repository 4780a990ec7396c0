"""Pictures of data, of what a model has learnt and of how its training went.

A function draws on the axes it is given, or else on a new pyplot figure. None of them shows or
saves anything, or changes matplotlib's settings.

Pictures of rows take numbers, which may be missing. They show the first 500 rows and 500 columns,
or fewer beyond four million cells, and the title says what was left out. All tiles share one scale,
and borders and missing cells have a colour that is not on it.
"""

from harmonium.plot._pictures import images, reconstructions, samples, weights
from harmonium.plot._scatter import codes, projection
from harmonium.plot._sequences import contacts, logos, mutations
from harmonium.plot._series import series
from harmonium.plot._topics import topics
from harmonium.plot._training import diagnostics, learning_curve

__all__ = [
    "codes",
    "contacts",
    "diagnostics",
    "images",
    "learning_curve",
    "logos",
    "mutations",
    "projection",
    "reconstructions",
    "samples",
    "series",
    "topics",
    "weights",
]
