"""Searches for faster schedules by timing them. Builds never come here: they read what it wrote in the lock file."""
