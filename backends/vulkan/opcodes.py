"""Numbers from the specification of SPIR-V: those that this backend reads or writes."""

from enum import IntEnum

MAGIC = 0x07230203  # a module's first word


class Op(IntEnum):
    NAME = 5
    MEMBER_NAME = 6
    STRING = 7
    LINE = 8
    EXTENSION = 10
    EXT_INST = 12
    MEMORY_MODEL = 14
    ENTRY_POINT = 15
    EXECUTION_MODE = 16
    CAPABILITY = 17
    TYPE_VOID = 19
    TYPE_BOOL = 20
    TYPE_INT = 21
    TYPE_FLOAT = 22
    TYPE_VECTOR = 23
    TYPE_MATRIX = 24
    TYPE_IMAGE = 25
    TYPE_SAMPLER = 26
    TYPE_SAMPLED_IMAGE = 27
    TYPE_ARRAY = 28
    TYPE_RUNTIME_ARRAY = 29
    TYPE_STRUCT = 30
    TYPE_POINTER = 32
    TYPE_FUNCTION = 33
    CONSTANT_TRUE = 41
    CONSTANT = 43
    CONSTANT_COMPOSITE = 44
    SPEC_CONSTANT_TRUE = 48
    SPEC_CONSTANT_COMPOSITE = 51
    SPEC_CONSTANT_OP = 52
    FUNCTION = 54
    FUNCTION_PARAMETER = 55
    FUNCTION_END = 56
    FUNCTION_CALL = 57
    VARIABLE = 59
    IMAGE_TEXEL_POINTER = 60
    LOAD = 61
    STORE = 62
    COPY_MEMORY = 63
    ACCESS_CHAIN = 65
    IN_BOUNDS_ACCESS_CHAIN = 66
    ARRAY_LENGTH = 68
    DECORATE = 71
    MEMBER_DECORATE = 72
    VECTOR_EXTRACT_DYNAMIC = 77
    VECTOR_INSERT_DYNAMIC = 78
    VECTOR_SHUFFLE = 79
    COMPOSITE_EXTRACT = 81
    COPY_OBJECT = 83
    U_CONVERT = 113
    S_CONVERT = 114
    BITCAST = 124
    S_NEGATE = 126
    I_ADD = 128
    I_SUB = 130
    I_MUL = 132
    U_DIV = 134
    S_DIV = 135
    U_MOD = 137
    S_REM = 138
    S_MOD = 139
    LOGICAL_EQUAL = 164
    LOGICAL_NOT_EQUAL = 165
    LOGICAL_OR = 166
    LOGICAL_AND = 167
    LOGICAL_NOT = 168
    SELECT = 169
    I_EQUAL = 170
    I_NOT_EQUAL = 171
    U_GREATER_THAN = 172
    S_GREATER_THAN = 173
    U_GREATER_THAN_EQUAL = 174
    S_GREATER_THAN_EQUAL = 175
    U_LESS_THAN = 176
    S_LESS_THAN = 177
    U_LESS_THAN_EQUAL = 178
    S_LESS_THAN_EQUAL = 179
    SHIFT_RIGHT_LOGICAL = 194
    SHIFT_RIGHT_ARITHMETIC = 195
    SHIFT_LEFT_LOGICAL = 196
    BITWISE_OR = 197
    BITWISE_XOR = 198
    BITWISE_AND = 199
    NOT = 200
    CONTROL_BARRIER = 224
    ATOMIC_LOAD = 227
    ATOMIC_STORE = 228
    ATOMIC_U_MIN = 237
    ATOMIC_U_MAX = 239
    PHI = 245
    LOOP_MERGE = 246
    SELECTION_MERGE = 247
    LABEL = 248
    BRANCH = 249
    BRANCH_CONDITIONAL = 250
    RETURN = 253
    RETURN_VALUE = 254
    EXECUTION_MODE_ID = 331
    TYPE_COOPERATIVE_MATRIX = 4456
    COOPERATIVE_MATRIX_LOAD = 4457
    COOPERATIVE_MATRIX_STORE = 4458


class Decoration(IntEnum):
    RELAXED_PRECISION = 0
    SPEC_ID = 1
    BLOCK = 2
    BUFFER_BLOCK = 3
    ROW_MAJOR = 4
    ARRAY_STRIDE = 6
    MATRIX_STRIDE = 7
    BUILT_IN = 11
    NON_WRITABLE = 24
    BINDING = 33
    DESCRIPTOR_SET = 34
    OFFSET = 35


class StorageClass(IntEnum):
    INPUT = 1
    UNIFORM = 2
    WORKGROUP = 4
    PUSH_CONSTANT = 9
    STORAGE_BUFFER = 12


class Scope(IntEnum):
    DEVICE = 1
    WORKGROUP = 2
    QUEUE_FAMILY = 5


class BuiltIn(IntEnum):
    WORKGROUP_SIZE = 25
    LOCAL_INVOCATION_INDEX = 29


class Mode(IntEnum):
    LOCAL_SIZE = 17
    LOCAL_SIZE_ID = 38


# Sources, names, extensions, entry points and decorations, which all come before the first type.
HEADINGS = frozenset({*range(2, 8), 10, 11, *range(14, 18), *range(71, 76), *range(330, 333), 5632, 5633})

# Addition to the dot product, extended instructions, sums and products of a subgroup, and that of cooperative matrices.
FLOAT_ARITHMETIC = frozenset({129, 131, 133, 136, *range(140, 149), Op.EXT_INST, 350, 352, 4459})

_CHANGING_ATOMICS = *range(229, 243), 5614, 5615, 6035

# For each operation that reaches memory: the positions of its pointers, and whether it writes through each.
POINTER_OPERANDS: dict[int, dict[int, bool]] = {
    **{op: {2: False} for op in (Op.LOAD, Op.ATOMIC_LOAD, Op.COOPERATIVE_MATRIX_LOAD)},
    **{op: {0: True} for op in (Op.STORE, Op.ATOMIC_STORE, Op.COOPERATIVE_MATRIX_STORE)},
    **{op: {2: True} for op in _CHANGING_ATOMICS},
    Op.COPY_MEMORY: {0: True, 1: False},
}

# As a layout qualifier spells them, by their numbers.
IMAGE_FORMATS = (
    None,
    *"""rgba32f rgba16f r32f rgba8 rgba8_snorm rg32f rg16f r11f_g11f_b10f r16f rgba16 rgb10_a2 rg16 rg8 r16 r8
    rgba16_snorm rg16_snorm rg8_snorm r16_snorm r8_snorm rgba32i rgba16i rgba8i r32i rg32i rg16i rg8i r16i r8i
    rgba32ui rgba16ui rgba8ui r32ui rgb10_a2ui rg32ui rg16ui rg8ui r16ui r8ui r64ui r64i""".split(),  # noqa: SIM905
)
