"""Recommend films to an old user and a new one, from ratings in which each user has a genre."""

import numpy as np
import pandas as pd

from harmonium import RBMRecommender

rng = np.random.default_rng(0)
genres = ["comedy", "horror", "western"]
rows = [
    (f"{liked} fan {user}", f"{genre} {film}", rng.normal(4.2 if genre == liked else 2.5, 0.6))
    for liked in genres
    for user in range(50)
    for genre in genres
    for film in range(20)
    if rng.random() < 0.4
]
ratings = pd.DataFrame(rows, columns=["user", "item", "rating"])
ratings["rating"] = (2 * ratings.rating).round().clip(1, 10) / 2
test = ratings.sample(frac=0.1, random_state=0)

model = RBMRecommender(16, random_state=0).fit(ratings.drop(test.index))
print(f"RMSE {-model.score(test):.2f}; always guessing the mean gives {test.rating.std():.2f}")
print("For horror fan 7:", model.recommend("horror fan 7", 3))
print("For a new user:", model.recommend_for({"western 1": 5, "western 2": 4.5, "comedy 3": 2}, 3))
