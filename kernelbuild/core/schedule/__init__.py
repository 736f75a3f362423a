"""What the passes that schedule loops share: actions, their legality, and what threads and vectors cost."""
