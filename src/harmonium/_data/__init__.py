"""From users' columns, labels and IDs to units, and back."""
