"""IR-to-IR passes, one to a file. `kernelbuild.core.pipeline` puts them in order."""
