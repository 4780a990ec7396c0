"""The one training loop, and the steps, batches, schedules and monitors that it runs."""
