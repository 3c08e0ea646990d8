"""What scripts/chaos runs: seeded jobs and faults on a real cluster, and a judge of each result."""
