"""What scripts/chaos runs: seeded jobs and faults on real hosts, and a judge of each result."""
