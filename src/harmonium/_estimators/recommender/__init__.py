"""The recommender: users' IDs and ratings, its trial runs and its training."""
