"""Shares a lab's boards between jobs, and looks after test runs that are spread over hosts."""
