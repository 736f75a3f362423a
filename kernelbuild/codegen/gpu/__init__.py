"""What GPU targets share: the passes that lay loops over a grid, and the printer of their kernels.

`pipeline.py` lists the passes in order. A plugin adds the spelling of its language and the calls into its driver.
"""
