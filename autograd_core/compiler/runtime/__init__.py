"""The runtime: `Kernel` and `loop`, the driver that runs their steps, and its second thread."""
