"""What every layer may use: random numbers, blocks of rows, limits, processes and warnings."""
