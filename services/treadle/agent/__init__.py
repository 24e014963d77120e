"""Runs on a node: heartbeats, labels and processes.

The agent (`service`) talks to the bus. A second process, the keeper, is the parent of every container. It outlives
the agent, so that output and exit codes are not lost while the agent restarts.
"""
