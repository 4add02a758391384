"""A problem and a candidate go in, and one verdict comes out.

The minimal harness, in reading order: problem.py, cases.py, invoke.py, reference.py, compare.py,
trial.py, timing.py, verdict.py. api.py joins them. Only sides.py and pool.py know that a
candidate runs in another process, and worker/ is what runs there.
"""
