"""The stage `version`: each region gets a guard, and a fast path that may assume it."""
