"""The intermediate representation (IR), which has two levels.

A `Tape` holds primitive operations, and is what reverse mode differentiates. A `Graph` holds
only instructions that a backend implements, and is what planning schedules. Both are instruction
lists, so start with instructions.py.
"""
