"""The sources of the runtime and the binding, which every extension is built from."""
