# The libraries run their own tests, once they are built.
collect_ignore = ["libraries"]
