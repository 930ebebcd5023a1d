"""One layer at one position: its tensors by name, and what it remembers."""

from dataclasses import dataclass, field

from .attention import Cache, Entry
from .model import Model
from .norms import centred, norm
from .notation import Vector
from .products import Matrix, linear


def named_norm(model: Model, name: str, x: Vector, extra_bits: int = 0) -> Vector:
    weight, bias = model.tensors[f"{name}.weight"], model.bias(name, len(x))
    return norm(centred(x) if model.layer_norms else x, weight, bias, model.epsilon * 4**extra_bits)


@dataclass
class DeltaState:
    codes: list[Vector]
    shift: int = 0


@dataclass
class Memory:
    """What a layer keeps of the positions so far."""

    entries: dict[str, list[Entry]] = field(default_factory=dict)  # for each cached head
    inputs: list[Vector] = field(default_factory=list)  # of its convolution
    states: dict[int, DeltaState] = field(default_factory=dict)  # for each head of the delta rule


@dataclass(frozen=True)
class Layer:
    model: Model
    index: int
    cache: Cache
    memory: Memory  # its own, or that of the layer whose cache it reads
    position: int
    fast: bool

    def named(self, name: str) -> str:
        return f"blk.{self.index}.{name}"

    def has(self, tensor: str) -> bool:
        return self.named(tensor) in self.model.tensors

    def tensor(self, name: str) -> Vector:
        return self.model.tensors[self.named(name)]

    def matrix(self, name: str, part: int = 0, parts: int = 1) -> Matrix:
        """A whole tensor, or one of a stack of matrices."""
        whole = self.model.matrices[self.named(name)]
        rows = len(whole.rows) // parts
        return whole.part(part * rows, rows)

    def linear(self, name: str, x: Vector, part: int = 0, parts: int = 1) -> Vector:
        return linear(self.matrix(name, part, parts), x, self.fast, self.model.encoder)

    def norm(self, name: str, x: Vector, extra_bits: int = 0) -> Vector:
        return named_norm(self.model, self.named(name), x, extra_bits)

    def rotate(self, head: Vector) -> Vector:
        if not self.model.has_rope(self.index):
            return head
        rotation = self.model.window_rotation if self.model.window(self.index) else self.model.rotation
        return rotation.rotate(head, self.position)

    def store(self, head: str, entry: Entry) -> list[Entry]:
        """Returns the entries that this position sees."""
        self.memory.entries.setdefault(head, []).append(entry)
        return self.seen(head)

    def sees_in_text(self, position: int) -> bool:
        window = self.model.window(self.index)
        return window == 0 or abs(position - self.position) <= window // 2

    def seen(self, head: str) -> list[Entry]:
        entries = self.memory.entries[head]
        if self.model.encoder:
            return [entry for entry in entries if self.sees_in_text(entry.position)]
        window = self.model.window(self.index)
        return entries[-window:] if window else entries
