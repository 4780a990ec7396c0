"""The fast CPU back end: vector instructions and threads, on bit-packed states."""
