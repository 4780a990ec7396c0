"""What every layer may use: random numbers, blocks of rows, digests, processes and warnings."""
