"""The built-in targets. They are ordinary plugins, which nothing else imports."""
