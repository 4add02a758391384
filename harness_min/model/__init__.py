"""From a whole model to problems, and their kernels back into it.

from harness_min import model

print(model.capture(module, args, kwargs, out="kernels/"))
swapped = model.apply(module, "kernels/")  # swapped.undo()
"""

from harness_min.model.applying import Swapped, apply
from harness_min.model.capturing import Captured, capture
from harness_min.model.workload import ModelError

__all__ = ["Captured", "ModelError", "Swapped", "apply", "capture"]
