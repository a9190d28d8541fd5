"""What a run of a function has changed or drawn. Compiled code would do neither again."""

from ..errors import TraceError
from .snapshot import Generators, Snapshot


class SideEffects:
    """Watches what a snapshot holds, and the global random generators, from now on."""

    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot = snapshot
        self.own_generators, self.global_generators = Generators(snapshot.generators), Generators()

    def changed(self) -> str:
        return self.snapshot.changed()

    def drawn_from(self) -> str:
        return self.own_generators.drawn_from() or self.global_generators.drawn_from()

    def undo(self) -> None:
        self.snapshot.restore()
        self.own_generators.restore()
        self.global_generators.restore()


def make_randomness_error(generator: str) -> TraceError:
    return TraceError(
        f"cannot compile a function that draws random numbers from {generator}, since every call "
        "would get the same ones: draw them outside, and pass them in"
    )


def make_side_effect_error(name: str) -> TraceError:
    return TraceError(
        f"cannot compile a function that changes {name}, since compiled code would not change it "
        "again: return the new value instead"
    )
