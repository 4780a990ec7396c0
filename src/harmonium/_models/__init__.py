"""Each model in one place: its mathematics, learner, defaults, checks and fitted form."""
