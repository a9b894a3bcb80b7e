"""This problem measures the seeds of `kernel`, so it has no use for a program of its own."""
