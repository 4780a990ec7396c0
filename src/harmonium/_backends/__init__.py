"""The seam between algorithms and hardware, and the back ends behind it."""
