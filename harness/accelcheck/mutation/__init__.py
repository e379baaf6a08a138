"""Plants faults in a build, to measure what a run can catch."""
