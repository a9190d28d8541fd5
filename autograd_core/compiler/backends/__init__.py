"""Code generators. Each backend provides a `KernelBuilder` and a loader, as in `protocol.py`.

This is the only module that names a particular backend. The microkernels cache the code that they
generate, so the selected backend applies to the whole process.
"""

from .llvm import LLVMBackend
from .protocol import Backend

backend: Backend = LLVMBackend()
