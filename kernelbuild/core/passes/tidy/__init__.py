"""The passes that clean up after others, in several stages."""
