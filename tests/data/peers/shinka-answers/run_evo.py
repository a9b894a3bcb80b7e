"""A launch script, which needs ShinkaEvolve and a model. evolve only reads it."""

from shinka.core import EvolutionConfig

POINTS = 4
MESSAGE = f"""
Predict the heights of {POINTS} points.
"""

config = EvolutionConfig(task_sys_msg=MESSAGE.strip() + " They lie on a line.")
raise SystemExit("This script was run.")
