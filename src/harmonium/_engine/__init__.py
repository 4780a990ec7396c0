"""The mathematics, on plain arrays: models, sampling, likelihood and training."""
