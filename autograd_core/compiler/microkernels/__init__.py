"""Microkernels: the functions that a kernel's steps run, written against `KernelBuilder`.

A microkernel reads its sizes and memory offsets from a table, so that one function is compiled once
and reused for every layer of every network. Each `build_` function returns a microkernel's code,
and its docstring lists the table's entries. `calling_convention.py` describes the parameters.
"""
