"""Add to a SPIR-V module: declarations, and code with its branches and loops."""

from collections.abc import Iterator
from contextlib import contextmanager

from .opcodes import Decoration, Op, StorageClass
from .spirv import Instruction, Module, assembled


class Writer:
    """A copy of a module's headings and declarations, with its `code` written anew."""

    def __init__(self, module: Module) -> None:
        self.version = max(module.version, (1, 3))  # the first with storage buffers
        self.headings, self.declarations = list(module.headings), list(module.declarations)
        self.code: list[Instruction] = []
        self._bound: int = module.bound
        self._block = 0  # the label of the one that is being written
        self._known: dict[tuple[int, ...], int] = {(each.op, *each.operands): id for id, each in module.types.items()}
        self.void, self.bool = self.type(Op.TYPE_VOID), self.type(Op.TYPE_BOOL)
        self.uint = self.type(Op.TYPE_INT, 32, 0)

    def assembled(self) -> bytes:
        return assembled(self.version, self._bound, [*self.headings, *self.declarations, *self.code])

    def new_id(self) -> int:
        self._bound += 1
        return self._bound - 1

    def type(self, op: Op, *operands: int) -> int:
        """A module may declare most types only once."""
        if (op, *operands) not in self._known:
            self._known[op, *operands] = self.new_type(op, *operands)
        return self._known[op, *operands]

    def new_type(self, op: Op, *operands: int) -> int:
        self.declarations.append(Instruction(op, (id := self.new_id(), *operands)))
        return id

    def pointer_to(self, type: int, storage: int) -> int:
        return self.type(Op.TYPE_POINTER, storage, type)

    def constant(self, op: Op, type: int, *words: int) -> int:
        if (op, type, *words) not in self._known:
            self._known[op, type, *words] = id = self.new_id()
            self.declarations.append(Instruction(op, (type, id, *words)))
        return self._known[op, type, *words]

    def number(self, value: int) -> int:
        return self.constant(Op.CONSTANT, self.uint, value)

    def variable(self, type: int, storage: StorageClass) -> int:
        pointer = self.pointer_to(type, storage)
        self.declarations.append(Instruction(Op.VARIABLE, (pointer, id := self.new_id(), storage)))
        return id

    def decorate(self, id: int, decoration: Decoration, *operands: int) -> None:
        self.headings.append(Instruction(Op.DECORATE, (id, decoration, *operands)))

    def do(self, op: int, *operands: int) -> None:
        self.code.append(Instruction(op, operands))

    def value(self, op: int, type: int, *operands: int) -> int:
        self.do(op, type, id := self.new_id(), *operands)
        return id

    @contextmanager
    def function(self, id: int, result: int, *parameters: int) -> Iterator[list[int]]:
        """The block writes its body, with the return, and gets its parameters."""
        self.do(Op.FUNCTION, result, id, 0, self.type(Op.TYPE_FUNCTION, result, *parameters))
        values = [self.value(Op.FUNCTION_PARAMETER, type) for type in parameters]
        self._label(self.new_id())
        yield values
        self.do(Op.FUNCTION_END)

    @contextmanager
    def only_if(self, condition: int) -> Iterator[None]:
        body, after = self.new_id(), self.new_id()
        self.do(Op.SELECTION_MERGE, after, 0)
        self.do(Op.BRANCH_CONDITIONAL, condition, body, after)
        self._label(body)
        yield
        self.do(Op.BRANCH, after)
        self._label(after)

    @contextmanager
    def loop(self, start: int, end: int, step: int) -> Iterator[int]:
        """The block gets the counter, which is still valid after it."""
        before, (head, body, tail, after, following) = self._block, [self.new_id() for _ in range(5)]
        self.do(Op.BRANCH, head)
        self._label(head)
        counter = self.value(Op.PHI, self.uint, start, before, following, tail)
        goes_on = self.value(Op.U_LESS_THAN, self.bool, counter, end)
        self.do(Op.LOOP_MERGE, after, tail, 0)
        self.do(Op.BRANCH_CONDITIONAL, goes_on, body, after)
        self._label(body)
        yield counter
        self.do(Op.BRANCH, tail)
        self._label(tail)
        self.do(Op.I_ADD, self.uint, following, counter, step)
        self.do(Op.BRANCH, head)
        self._label(after)

    def _label(self, id: int) -> None:
        self._block = id
        self.do(Op.LABEL, id)
