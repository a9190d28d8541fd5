"""The kinds of fault that `check_engine` diagnoses, each with its advice to the learner."""

from typing import NamedTuple


class FaultKind(NamedTuple):
    """A kind of fault. If `is_systematic`, one message covers all the affected methods."""

    title: str
    advice: str
    is_systematic: bool = True


# fmt: off

# Faults in constructing a node
FORWARD_TIMEOUT = FaultKind("does not terminate",
    "it loops or recurses forever. An operator on a node calls a method too, so check which "
    "methods this one calls, and whether a `.data` is missing", is_systematic=False)
MISSING_DATA = FaultKind("no number in .data", "store its argument in `self.data`")
NONZERO_INITIAL_GRAD = FaultKind("grad does not start at 0",
    "gradients are summed, so start with `self.grad = 0.0`")
UNORDERED_CHILDREN = FaultKind("children in a set",
    "a set is unordered, so the children no longer correspond to `_local_grads`. "
    "Store them in a tuple")
MISSING_COMMA = FaultKind("a comma is missing",
    "a tuple of one item needs a trailing comma, as in `(self,)`")
MISSING_RETURN = FaultKind("returns no node", "it has to create a new node, and `return` it")
NESTED_NODE = FaultKind("a node instead of a number",
    "compute with each operand's `.data`, and not with the operand itself")
MUTATED_OPERAND = FaultKind("modifies its operand",
    "store the result in a new node, and leave the operands unchanged")
WRONG_VALUE = FaultKind("wrong value",
    "check how it computes the result's `.data`", is_systematic=False)
SWAPPED_OPERANDS = FaultKind("operands swapped",
    "Python calls it with the right-hand operand as `self`, so `other` has to come first")
UNWRAPPED_CONSTANT = FaultKind("wrap the constant in a node",
    "`other` can be an int or a float, so wrap such a constant in a node before using it")

# Faults in an operation's derivative rule
RULE_CALLED_EARLY = FaultKind("_backward called, not stored",
    "its rule runs immediately, while `out.grad` is still 0. Store the function for later with "
    "`out._backward = _backward`, without parentheses")
RULE_NOT_ATTACHED = FaultKind("_backward never attached",
    "its rule is defined but never runs. Attach it to the result with `out._backward = _backward`")
WRONG_DERIVATIVE = FaultKind("wrong derivative",
    "check the local derivative in its rule. Each operand's grad should increase by "
    "`local * out.grad`", is_systematic=False)
WRONG_SIGN = FaultKind("wrong sign",
    "the magnitude is right, so check the sign of its derivative", is_systematic=False)
MISSING_UPSTREAM_GRAD = FaultKind("upstream gradient omitted",
    "it is right only while the result's own grad is 1. By the chain rule, multiply the local "
    "derivative by that upstream gradient, as in `local * out.grad`")
OVERWRITTEN_GRAD = FaultKind("= instead of +=",
    "a node that is used twice gets a gradient from each use, so add to its grad with `+=`, "
    "not `=`")
REPEATED_OPERAND = FaultKind("one node as both operands",
    "when both operands are one node, it needs both contributions, each added with `+=`. "
    "A set of children contains it only once")
DISCONNECTED_GRAPH = FaultKind("the graph is disconnected",
    "the gradient does not propagate past this operation. The result has to list every operand "
    "among its children, and store the rule itself")

# Faults in the backward pass
MISSING_SEED = FaultKind("output's grad not set to 1",
    "the derivative of the output with respect to itself is 1, so set `self.grad = 1.0` before "
    "any rule runs")
RULES_NOT_RUN = FaultKind("rules not run once each",
    "it has to list every node that the output depends on, and run each one's rule exactly once")
BACKWARD_TIMEOUT = FaultKind("does not terminate",
    "each iteration of its loop, or each recursive call, has to advance to another node")
RECURSIVE_BACKWARD = FaultKind("calls itself",
    "it calls `backward()` again on other nodes, which restarts the pass each time. List the nodes "
    "in topological order, and run only each one's own rule, from the output back")
FORWARD_ORDER = FaultKind("wrong order",
    "the gradient stops after one step. List all the nodes in topological order, each after its "
    "children, and iterate over that list reversed, so that the output is first")
REPEATED_VISIT = FaultKind("no topological order",
    "h is used twice, and propagates its gradient more than once. Do not recurse directly into the "
    "children: list the nodes in topological order, with a visited set so that each appears once")
PREMATURE_VISIT = FaultKind("wrong order",
    "h propagates its gradient before both of its uses have added to it. In a topological order a "
    "node is appended only after all its children, and the list is then reversed")
MERGED_EQUAL_NODES = FaultKind("equal nodes treated as one",
    "two nodes with the same value are treated as one. Distinguish the visited nodes by identity, "
    "and not by `.data` or an `__eq__` of your own")

# fmt: on
