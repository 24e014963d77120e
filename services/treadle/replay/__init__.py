"""Simulation, verification and what-if: the core, driven from a file or from the journal."""
