"""Ways round the faults of Oclgrind 21.10 that would fail a correct kernel."""

import ctypes
import re
from typing import Any

from ..device.source import Source

_INTEGERS = [f"{sign}{name}" for sign in ("", "u") for name in ("char", "short", "int", "long")]
_WITH_SCALARS = {
    "min": "{vector} min({vector} x, {scalar} y) {{ return min(x, ({vector})y); }}",
    "max": "{vector} max({vector} x, {scalar} y) {{ return max(x, ({vector})y); }}",
    "clamp": "{vector} clamp({vector} x, {scalar} y, {scalar} z) {{ return clamp(x, ({vector})y, ({vector})z); }}",
}


def mended_built_ins(source: Source) -> str:
    """Its integer `min`, `max` and `clamp` read a scalar as if it were a vector. It prefers a definition to its own."""
    texts = [*(fragment.text for fragment in source.includes), *(value for _, value in source.defines)]
    used = [name for name in _WITH_SCALARS if any(re.search(rf"\b{name}\b", text) for text in texts)]
    lines = [f"#undef {name}" for name in (*used, *_INTEGERS, "x", "y", "z")]
    for name in used:
        lines += [
            "__attribute__((overloadable, nodebug)) "
            + _WITH_SCALARS[name].format(vector=f"{scalar}{lanes}", scalar=scalar)
            for scalar in _INTEGERS
            for lanes in (2, 3, 4, 8, 16)
        ]
    return "\n".join(["", *lines, ""]) if used else ""


def without_shuffles(bitcode: bytes, oclgrind: ctypes.CDLL) -> bytes:
    """Its check for uninitialised values goes astray in a shuffle that changes a vector's length.

    So each shuffle is spelled out lane by lane, with the LLVM that Oclgrind has loaded.
    """
    if not hasattr(oclgrind, "LLVMGetMaskValue"):
        return bitcode
    llvm, module = _LLVM(oclgrind), ctypes.c_void_p()
    context = llvm.ContextCreate()
    given = llvm.CreateMemoryBufferWithMemoryRangeCopy(bitcode, len(bitcode), b"")
    llvm.ParseBitcodeInContext2(context, given, ctypes.byref(module))
    builder, integer = llvm.CreateBuilderInContext(context), llvm.Int32TypeInContext(context)
    for shuffle in _shuffles(llvm, module):
        llvm.PositionBuilderBefore(builder, shuffle)
        halves = llvm.GetOperand(shuffle, 0), llvm.GetOperand(shuffle, 1)
        length = oclgrind.LLVMGetVectorSize(ctypes.c_void_p(llvm.TypeOf(halves[0])))
        result = llvm.GetUndef(llvm.TypeOf(shuffle))
        for lane in range(oclgrind.LLVMGetNumMaskElements(ctypes.c_void_p(shuffle))):
            if (origin := oclgrind.LLVMGetMaskValue(ctypes.c_void_p(shuffle), lane)) >= 0:
                half, place = divmod(origin, length)
                value = llvm.BuildExtractElement(builder, halves[half], llvm.ConstInt(integer, place, 0), b"")
                result = llvm.BuildInsertElement(builder, result, value, llvm.ConstInt(integer, lane, 0), b"")
        llvm.ReplaceAllUsesWith(shuffle, result)
        llvm.InstructionEraseFromParent(shuffle)
    written = llvm.WriteBitcodeToMemoryBuffer(module)
    mended = ctypes.string_at(llvm.GetBufferStart(written), llvm.GetBufferSize(written))
    llvm.DisposeBuilder(builder)
    llvm.DisposeMemoryBuffer(given)
    llvm.DisposeMemoryBuffer(written)
    llvm.ContextDispose(context)  # and its module
    return mended


class _LLVM:
    """LLVM's C functions, without their prefix. Integers go in and come out as wide as pointers."""

    def __init__(self, library: ctypes.CDLL) -> None:
        self._library = library

    def __getattr__(self, name: str) -> Any:
        function = self._library[f"LLVM{name}"]
        function.restype = ctypes.c_void_p
        return lambda *values: function(*(ctypes.c_void_p(it) if isinstance(it, int) else it for it in values))

    def parts(self, kind: str, whole: Any) -> list[int]:
        first, following = getattr(self, f"GetFirst{kind}"), getattr(self, f"GetNext{kind}")
        parts = [first(whole)]
        while parts[-1]:
            parts.append(following(parts[-1]))
        return parts[:-1]


def _shuffles(llvm: _LLVM, module: ctypes.c_void_p) -> list[int]:
    blocks = [block for function in llvm.parts("Function", module) for block in llvm.parts("BasicBlock", function)]
    return list(filter(llvm.IsAShuffleVectorInst, (it for block in blocks for it in llvm.parts("Instruction", block))))
