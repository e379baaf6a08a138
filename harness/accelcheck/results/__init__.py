"""What is known of a case: checks, the record of each build and run, and the result that they add up to."""
