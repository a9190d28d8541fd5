"""Two sample autodiff engines, and a fault injector for testing `check_engine`."""

import inspect
import linecache
import math


class ClosureValue:
    """A micrograd-style node that stores a backward closure and the set of its children."""

    def __init__(self, data, _children=(), _op="", label=""):
        self.data = data
        self.grad = 0.0
        self._prev = set(_children)
        self._op, self.label = _op, label
        self._backward = lambda: None

    def __add__(self, other):
        other = other if isinstance(other, ClosureValue) else ClosureValue(other)
        total = ClosureValue(self.data + other.data, (self, other), "+")

        def propagate_add():
            self.grad += total.grad
            other.grad += total.grad

        total._backward = propagate_add
        return total

    def __mul__(self, other):
        other = other if isinstance(other, ClosureValue) else ClosureValue(other)
        product = ClosureValue(self.data * other.data, (self, other), "*")

        def propagate_mul():
            self.grad += product.grad * other.data
            other.grad += product.grad * self.data

        product._backward = propagate_mul
        return product

    def __pow__(self, n):
        assert not isinstance(n, ClosureValue)
        power = ClosureValue(self.data**n, (self,), f"**{n}")

        def propagate_pow():
            self.grad += power.grad * n * self.data ** (n - 1)

        power._backward = propagate_pow
        return power

    def exp(self):
        exp_out = ClosureValue(math.exp(self.data), (self,), "exp")

        def propagate_exp():
            self.grad += exp_out.grad * exp_out.data

        exp_out._backward = propagate_exp
        return exp_out

    def log(self):
        log_out = ClosureValue(math.log(self.data), (self,), "log")

        def propagate_log():
            self.grad += log_out.grad / self.data

        log_out._backward = propagate_log
        return log_out

    def tanh(self):
        tanh_out = ClosureValue(math.tanh(self.data), (self,), "tanh")

        def propagate_tanh():
            self.grad += tanh_out.grad * (1 - tanh_out.data**2)

        tanh_out._backward = propagate_tanh
        return tanh_out

    def relu(self):
        relu_out = ClosureValue(max(self.data, 0), (self,), "ReLU")

        def propagate_relu():
            self.grad += relu_out.grad if self.data > 0 else 0

        relu_out._backward = propagate_relu
        return relu_out

    def sigmoid(self):
        return 1 / (1 + (-self).exp())

    def __neg__(self):
        return self * -1

    def __sub__(self, other):
        return self + -other

    def __truediv__(self, other):
        return self * other**-1

    def __radd__(self, number):
        return self + number

    def __rmul__(self, number):
        return self * number

    def __rsub__(self, number):
        return -self + number

    def __rtruediv__(self, number):
        return self**-1 * number

    def backward(self):
        order, visited = [], set()

        def visit_node(node):
            if node not in visited:
                visited.add(node)
                for child in node._prev:
                    visit_node(child)
                order.append(node)

        visit_node(self)
        self.grad = 1.0
        for node in reversed(order):
            node._backward()


class LocalGradValue:
    """A node that stores its local derivatives, which `backward` combines by the chain rule."""

    __slots__ = ("data", "grad", "_children", "_local_grads")

    def __init__(self, data, children=(), local_grads=()):
        self.data, self.grad = data, 0
        self._children, self._local_grads = children, local_grads

    def __add__(self, other):
        other = other if isinstance(other, LocalGradValue) else LocalGradValue(other)
        return LocalGradValue(self.data + other.data, (self, other), (1, 1))

    def __mul__(self, other):
        other = other if isinstance(other, LocalGradValue) else LocalGradValue(other)
        return LocalGradValue(self.data * other.data, (self, other), (other.data, self.data))

    __radd__, __rmul__ = __add__, __mul__

    def __pow__(self, n):
        return LocalGradValue(self.data**n, (self,), (n * self.data ** (n - 1),))

    def exp(self):
        return LocalGradValue(exp_out := math.exp(self.data), (self,), (exp_out,))

    def tanh(self):
        exp_out = (2 * self).exp()
        return (exp_out - 1) / (exp_out + 1)

    def __neg__(self):
        return -1 * self

    def __sub__(self, other):
        return self + -other

    def __truediv__(self, other):
        return self * other**-1

    def backward(self):
        order = []

        def visit_node(node):
            if node not in order:
                for child in node._children:
                    visit_node(child)
                order.append(node)

        visit_node(self)
        self.grad = 1
        for node in reversed(order):
            for child, local_grad in zip(node._children, node._local_grads, strict=False):
                child.grad += local_grad * node.grad


def mutate_engine(cls, *replacements, method_names=None):
    """Return a copy of `cls` compiled with the (old, new) `replacements` applied to its source.

    If `method_names` is not None, delete every method that is not in `method_names`.
    """
    source = inspect.getsource(cls)
    for old, new in replacements:
        assert old in source, old
        source = source.replace(old, new)
    filename, namespace = f"<engine {hash(source)}>", {"math": math}
    linecache.cache[filename] = len(source), None, source.splitlines(keepends=True), filename
    exec(compile(source, filename, "exec"), namespace)
    mutant = namespace[cls.__name__]
    for name, method in list(vars(mutant).items()):
        if method_names is not None and inspect.isfunction(method) and name not in method_names:
            delattr(mutant, name)
    return mutant


# With these replacements, an engine stores its graph under nonstandard attribute names.
ATTRIBUTE_RENAMES = {
    ClosureValue: [("_prev", "sources"), ("_backward", "push")],
    LocalGradValue: [("_children", "sources"), ("_local_grads", "rates")],
}
