"""Writing modules of QIR, and what qirrunner makes of them."""

import collections
import re
import struct

import numpy as np
import qirrunner

import ketjit as kj


def module(body, *definitions, qubits=4, entry="i64"):
    """`%q2` and `%r2` are a qubit and a result. `@h` is a gate, and `@.name` is the runtime's."""
    text = "\n".join([f"define {entry} @main() #0 {{\nentry:\n{body}\n}}", *definitions])
    text = re.sub(r"%[qr](\d+)\b", r"ptr inttoptr (i64 \1 to ptr)", text).replace("@.", "@__quantum__rt__")
    own = set(re.findall(r"define \S+ (@\w+)", text)) | set(re.findall(r"^(@\w+) =", text, re.MULTILINE))
    text = re.sub(
        r"@(?!__|llvm)(\w+)",
        lambda m: m[0] if m[0] in own else f"@__quantum__qis__{m[1]}" + "__body" * ("__" not in m[1]),
        text,
    )
    declarations = {
        f"declare {kind} {name}({', '.join(part.split()[0] for part in arguments.split(', ') if part)})"
        for kind, name, arguments in re.findall(r"call (\w+) (@(?:__|llvm)[\w.]+)\((.*)\)", text)
    }
    sizes = f'"required_num_qubits"="{qubits}" "required_num_results"="{qubits}"'
    return "\n".join([text, *sorted(declarations), f'attributes #0 = {{ "entry_point" {sizes} }}', ""])


def bits_of(value):
    """As a sample has it, the lowest bit first."""
    if isinstance(value, list | tuple):
        return "".join(map(bits_of, value))
    if isinstance(value, bool):
        return str(int(value))
    if isinstance(value, int | float):
        word = int.from_bytes(struct.pack("<q" if isinstance(value, int) else "<d", value), "little")
        return f"{word:064b}"[::-1]
    return {"Zero": "0", "One": "1"}[str(value)]


def ours(source, shots, **options):
    counts = kj.compile(kj.Circuit.from_qir(source), **options).counts(shots=shots, seed=1)
    return {key[::-1]: count for key, count in counts.items()}


def by_qirrunner(source, shots, folder):
    path = folder / ("module.ll" if isinstance(source, str) else "module.bc")
    path.write_bytes(source.encode() if isinstance(source, str) else source)
    handler = qirrunner.OutputHandler()
    qirrunner.run(str(path), shots=shots, rng_seed=1, output_fn=handler.handle)
    readers = {"RESULT": lambda v: v == "1", "BOOL": lambda v: v == "true", "INT": int, "DOUBLE": float}
    return collections.Counter(
        bits_of(
            [
                readers[kind](value)
                for kind, value in re.findall(r"OUTPUT\t(\w+)\t(\S+)", shot)
                if kind in readers
            ]
        )
        for shot in handler.get_output().split("START")[1:]
    )


def assert_same_distribution(found, wanted):
    """Two samples of the same size: each outcome, and each bit, is within five standard deviations."""
    assert sum(found.values()) == sum(wanted.values())
    for key in found.keys() | wanted.keys():
        a, b = found.get(key, 0), wanted.get(key, 0)
        assert abs(a - b) <= 5 * np.sqrt(a + b), (key, a, b)
    a, b = (sum(np.array(list(key), int) * count for key, count in side.items()) for side in (found, wanted))
    assert (abs(a - b) <= 5 * np.sqrt(a + b)).all()
