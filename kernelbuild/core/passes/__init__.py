"""IR-to-IR passes. Each is in a file of its own name, in the folder of the first stage that runs it."""
