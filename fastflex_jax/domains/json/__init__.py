"""States that are JSON, and the public benchmarks whose states are."""
