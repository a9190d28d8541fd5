"""Planning: from a graph to a `Schedule`, a `MemoryLayout`, and finally a `KernelPlan`."""
