import os
import subprocess
import sys

PROGRAM = """
import numpy as np
from streamrules.jit import instructions, vectors
from streamrules.jit.compiling import direct, kernel

@kernel
def touch(array, way, i):
    if way == 0:
        array[i] = 1.0
    elif way == 1:
        array[0] = vectors.load(array, i)[0]
    elif way == 2:
        vectors.store(array, i, vectors.load(array, 0))
    elif way == 3:
        array[0] = instructions.bits_below(array, i, 1.0)
    else:
        instructions.shift_up(array, 0, i)

def outcome(*arguments):
    try:
        return direct[touch](*arguments)
    except (IndexError, TypeError) as error:
        return type(error).__name__

for way, last in enumerate([19, 16, 16, 4, 19]):
    print(*(outcome(np.zeros(20), way, i) for i in (last, last + 1, -1)))
print(outcome(np.zeros(20, np.float32), 0, 0))
"""


def test_the_switch_checks_indices_vectors_and_types(file):
    environment = os.environ | {"STREAMRULES_CHECKS": "1"}
    command = [sys.executable, file(PROGRAM, "program.py")]
    printed = subprocess.check_output(command, env=environment, text=True)
    assert printed.splitlines() == ["None IndexError IndexError"] * 5 + ["TypeError"]
