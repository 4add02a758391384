"""Run code that may crash, hang or lie in another process. Nothing here knows about verdicts.

supervisor.py starts every child, each below a keeper.py that ends its family. worker.py calls
methods in such a child, over channel.py. buffers.py is memory that both processes can see.
"""
