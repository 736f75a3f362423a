"""Functions that the frontend implements itself. Every module here is imported, and registers its own."""
