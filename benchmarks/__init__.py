"""rayspace beside its peers and the machine's floor. Run `python -m benchmarks` from the checkout."""
