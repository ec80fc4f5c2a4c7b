"""The jobs of performance.py: a module for each family, found by being here. `job` says how to write one."""
