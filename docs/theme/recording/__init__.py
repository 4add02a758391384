"""Run a chapter, record its outputs, and tell when a recording no longer fits its code."""
