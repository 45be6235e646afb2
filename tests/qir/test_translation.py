"""Classical code, control flow and memory. qirrunner runs the same modules through LLVM's own compiler."""

import random

import pytest

import ketjit as kj
from qir_modules import assert_same_distribution, bits_of, by_qirrunner, module, ours

COMPARISONS = ["eq", "ne", "ugt", "uge", "ult", "ule", "sgt", "sge", "slt", "sle"]
BY_CONSTANTS = ["udiv", "sdiv", "urem", "srem", "shl", "lshr", "ashr"]


def coin(name, angle=1.5):
    return f"""call void @ry(double {angle}, %q0)
    call void @mresetz(%q0, %r0)
    {name} = call i1 @.read_result(%r0)
    """


def output(*values):
    kinds = {"i64": "int", "i1": "bool", "double": "double"}
    return (
        "".join(f"call void @.{kinds[v.split()[0]]}_record_output({v}, ptr null)\n" for v in values)
        + "ret i64 0\n"
    )


def arithmetic(draw, measured):
    """Straight code on values of mixed widths, which are constants or come from a certain measurement."""
    lines = ["call void @x(%q0)", "call void @mz(%q0, %r0)", "%one = call i1 @.read_result(%r0)"]
    words, count = [], iter(range(10**6))

    def let(text):
        lines.append(f"%v{(number := next(count))} = {text}")
        return f"%v{number}"

    for _ in range(4):
        words.append(
            let(f"select i1 {'%one' if measured else 'true'}, i64 {draw.getrandbits(64) - 2**63}, i64 0")
        )
    for _ in range(30):
        width = draw.choice([1, 7, 8, 32, 63])
        t = f"i{width}"
        a, b = (let(f"trunc i64 {draw.choice(words)} to {t}") for _ in "ab")
        match draw.randrange(5) if width > 1 else draw.randrange(2):
            case 0:
                result = let(f"{draw.choice(['add', 'sub', 'mul', 'and', 'or', 'xor'])} {t} {a}, {b}")
            case 1:
                test = let(f"icmp {draw.choice(COMPARISONS)} {t} {a}, {draw.choice([a, b, b])}")
                result = let(f"select i1 {test}, {t} {a}, {t} 1")
            case 2:
                result = let(f"{draw.choice(BY_CONSTANTS)} {t} {a}, {draw.randrange(2, 7)}")
            case 3:
                result = let(
                    f"call {t} @llvm.{draw.choice('su')}{draw.choice(['min', 'max'])}.{t}({t} {a}, {t} {b})"
                )
            case _:
                real = draw.choice(["float", "double"])
                x, y = (
                    let(
                        f"{draw.choice('su')}itofp i16 "
                        f"{let(f'trunc i64 {draw.choice(words)} to i16')} to {real}"
                    )
                    for _ in "xy"
                )
                z = let(
                    f"{draw.choice(['fadd', 'fsub', 'fmul', 'frem'])} {real} "
                    f"{let(f'fdiv {real} {x}, 7.0')}, 3.25"
                )
                test = let(
                    f"fcmp {draw.choice('ou')}{draw.choice(['eq', 'ne', 'gt', 'ge', 'lt', 'le'])} "
                    f"{real} {z}, {draw.choice([y, z])}"
                )
                z = let(f"select i1 {test}, {real} {z}, {real} {let(f'fneg {real} {z}')}")
                z = let(f"fpext float {z} to double") if real == "float" else z
                words += [let(f"bitcast double {z} to i64"), let(f"fptosi double {z} to i64")]
                continue
        words.append(let(f"{draw.choice('sz')}ext {t} {result} to i64"))
    return module("\n".join([*lines, output(*(f"i64 {word}" for word in words))]))


@pytest.mark.parametrize("measured", [False, True])
@pytest.mark.parametrize("seed", range(8))
def test_arithmetic(seed, measured, tmp_path):
    text = arithmetic(random.Random(seed), measured)
    assert ours(text, 1) == by_qirrunner(text, 1, tmp_path)


def control_flow(draw):
    """Nested choices and loops, with early exits. Each step stirs a number, kept in memory or phis."""
    lines, labels = ["%n = alloca i64", "store i64 1, ptr %n"], (f"b{i}" for i in range(10**6))

    def test(odds):
        k = next(labels)
        if draw.random() < 0.5:
            lines.append(coin(f"%{k}", odds))
        else:
            lines.append(f"%{k}.n = load i64, ptr %n\n%{k} = trunc i64 %{k}.n to i1")
        return f"%{k}"

    def statements(depth, exits):
        for _ in range(draw.randrange(1, 3)):
            k, done = next(labels), next(labels)
            lines.append(
                f"%{k}.a = load i64, ptr %n\n%{k}.b = call i64 @stir(i64 %{k}.a, i64 {draw.randrange(9)})"
            )
            lines.append(f"store i64 %{k}.b, ptr %n")
            match draw.randrange(5) if depth else 4:
                case 0:
                    lines.append(f"br i1 {test(1.5)}, label %{k}.yes, label %{k}.no")
                    for side in "yes", "no":
                        lines.append(f"{k}.{side}:")
                        statements(depth - 1, exits)
                        lines.append(f"br label %{done}")
                case 1:
                    lines.append(
                        f"switch i64 %{k}.b, label %{k}.other [i64 1, label %{done} i64 4, label %{k}.four]"
                    )
                    lines.append(f"{k}.four:\nstore i64 2, ptr %n\nbr label %{k}.other\n{k}.other:")
                    statements(depth - 1, exits)
                    lines.append(f"br label %{done}")
                case 2 | 3 as kind:
                    lines.append(f"br label %{k}.in\n{k}.in:\nbr label %{k}\n{k}:")
                    lines.append(f"%{k}.i = phi i64 [0, %{k}.in], [%{k}.j, %{k}.end]")
                    statements(depth - 1, [*exits, done])
                    lines.append(f"br label %{k}.end\n{k}.end:\n%{k}.j = add i64 %{k}.i, 1")
                    lines.append(
                        coin(f"%{k}.more", 1.0) if kind == 2 else f"%{k}.more = icmp slt i64 %{k}.j, 3"
                    )
                    lines.append(f"br i1 %{k}.more, label %{k}, label %{done}")
                case _:
                    lines.append(f"br i1 {test(0.8)}, label %{draw.choice([done, *exits])}, label %{done}")
            lines.append(f"{done}:")

    statements(3, ["early"])
    lines += [
        "%last = load i64, ptr %n",
        output("i64 %last", "i1 false"),
        "early:",
        "%left = load i64, ptr %n",
        output("i64 %left", "i1 true"),
    ]
    stir = (
        "define i64 @stir(i64 %a, i64 %b) {\n%c = mul i64 %a, 3\n"
        "%d = add i64 %c, %b\n%e = urem i64 %d, 7\nret i64 %e\n}"
    )
    return module("\n".join(lines), stir)


@pytest.mark.parametrize("seed", range(40))
def test_control_flow(seed, tmp_path):
    text = control_flow(random.Random(seed))
    assert_same_distribution(ours(text, 2000), by_qirrunner(text, 2000, tmp_path))


def test_phis_that_exchange_values_in_a_loop_that_measurements_end(tmp_path):
    text = module(f"""br label %loop
    loop:
    %a = phi i64 [1, %entry], [%b, %loop]
    %b = phi i64 [2, %entry], [%a, %loop]
    {coin("%again", 2.0)} br i1 %again, label %loop, label %done
    done:
    {output("i64 %a", "i64 %b")}""")
    assert_same_distribution(ours(text, 4000), by_qirrunner(text, 4000, tmp_path))


def counted(turns, body):
    return module(f"""br label %loop
    loop:
    %i = phi i64 [0, %entry], [%j, %loop]
    {body}
    %j = add i64 %i, 1
    %more = icmp ult i64 %j, {turns}
    br i1 %more, label %loop, label %done
    done:
    call void @mz(%q1, %r1)
    call void @.result_record_output(%r1, ptr null)
    {output("i64 %j")}""")


def test_a_long_loop_is_rolled_unless_it_chooses_qubits():
    text = counted(100_001, "call void @x(%q1)")
    assert kj.Circuit.from_qir(text).num_operations < 70_000
    assert ours(text, 1) == {"1" + bits_of(100_001): 1}
    text = counted(70_002, "%k = and i64 %i, 1\n%p = inttoptr i64 %k to ptr\ncall void @x(ptr %p)")
    assert ours(text, 1) == {"1" + bits_of(70_002): 1}


def test_arrays_and_allocation():
    text = module(
        f"""%qubits = alloca [3 x ptr]
        %results = alloca [3 x ptr]
        %failed = alloca i1
        store i1 true, ptr %failed
        %first = call ptr @.qubit_allocate(ptr null)
        call void @x(ptr %first)
        call void @.qubit_release(ptr %first)
        call void @.qubit_array_allocate(i64 3, ptr %qubits, ptr %failed)
        call void @.result_array_allocate(i64 3, ptr %results, ptr null)
        %all = load [3 x ptr], ptr %qubits
        %reused = extractvalue [3 x ptr] %all, 0
        %last = extractvalue [3 x ptr] %all, 2
        %slot = getelementptr i8, ptr %results, i64 8
        %middle = load ptr, ptr %slot
        %low = load ptr, ptr %results
        call void @x(ptr %last)
        call void @mz(ptr %last, ptr %middle)
        call void @mz(ptr %reused, ptr %low)
        call void @.result_array_record_output(i64 3, ptr %results, ptr null)
        %one = call i1 @.read_result(ptr %middle)
        %index = select i1 %one, i64 2, i64 0
        %copy = alloca [3 x double]
        call void @llvm.memcpy.p0.p0.i64(ptr %copy, ptr @table, i64 24, i1 false)
        %entry.2 = getelementptr [3 x double], ptr %copy, i64 0, i64 %index
        %read = load double, ptr %entry.2
        store double 9.0, ptr %entry.2
        %whole = load [3 x double], ptr %copy
        %changed = insertvalue [3 x double] %whole, double 4.0, 0
        %kept = extractvalue [3 x double] %whole, 0
        %nine = extractvalue [3 x double] %changed, 2
        %flag = load i1, ptr %failed
        {output("double %read", "double %kept", "double %nine", "i1 %flag")}""",
        "@table = constant [3 x double] [double 0.5, double 1.5, double 2.5]",
        qubits=0,
    )
    assert kj.Circuit.from_qir(text).num_qubits == 3
    assert ours(text, 5) == {"010" + bits_of([2.5, 0.5, 9.0, False]): 5}


def test_a_shot_that_fails_has_no_output():
    text = module(
        f"{coin('%a')} br i1 %a, label %bad, label %good\nbad:\nret i64 3\n"
        f"good:\n{output('i1 %a', 'i1 true')}"
    )
    assert ours(text, 100) == {"01": 100}


def test_with_no_record_the_results_are_the_output():
    assert ours(module("call void @x(%q0)\ncall void @mz(%q0, %r2)\nret void", entry="void"), 3) == {
        "0010": 3
    }


def test_a_program_that_measures_nothing_has_a_state():
    assert kj.compile(kj.Circuit.from_qir(module("call void @x(%q1)\nret i64 0"))).state()[2] == 1


def test_feed_forward_on_many_qubits_is_a_clifford_circuit():
    hops = "".join(
        f"""call void @h(%q{k + 1})
        call void @cnot(%q{k}, %q{k + 1})
        call void @mz(%q{k + 1}, %r{k})
        %m{k} = call i1 @.read_result(%r{k})
        br i1 %m{k}, label %fix{k}, label %next{k}
        fix{k}:
        call void @x(%q{k + 1})
        br label %next{k}
        next{k}:
        """
        for k in range(99)
    )
    text = module(
        hops + "call void @mz(%q99, %r99)\ncall void @.result_record_output(%r99, ptr null)\nret i64 0",
        qubits=100,
    )
    assert ours(text, 50, engine="clifford") == {"0": 50}


OWN = "define void @own() {{\n{}\nret void\n}}"
REFUSALS = {
    "in the function 'own', '__quantum__rt__message' is not": module(
        "call void @own()\nret i64 0", OWN.format("call void @.message(ptr null)")
    ),
    "in the function 'main', 'puts' is not": module("ret i64 0").replace("entry:", "call void @puts()")
    + "declare void @puts()",
    "'own' is recursive": module("call void @own()\nret i64 0", OWN.format("call void @own()")),
    "wrong number or type": module("call void @rx(%q0)\nret i64 0"),
    "the choice of a qubit depends on a measurement": module(
        f"{coin('%a')} %p = select i1 %a, %q1, %q2\ncall void @x(ptr %p)\nret i64 0"
    ),
    "a loop never ends": module("br label %a\na:\ncall void @h(%q0)\nbr label %a"),
    "more than one block": module(
        f"{coin('%c')} br i1 %c, label %a, label %b\na:\nbr label %b\nb:\nbr label %a"
    ),
    "outside any object": module("%a = alloca i32\n%b = load i64, ptr %a\nret i64 0"),
    "different sizes": module("%a = alloca i64\nstore i64 1, ptr %a\n%b = load i8, ptr %a\nret i64 0"),
    "exit code is not 0 in every shot": module("ret i64 1"),
    "twice": module("call void @cz(%q1, %q1)\nret i64 0"),
    "i128 is not supported": module("%a = add i128 1, 2\nret i64 0"),
    "not valid LLVM IR": module("%a = add i64 %b, 1\n%b = add i64 %a, 1\nret i64 0"),
    "no function has the attribute": "define void @main() {\nret void\n}",
    "required_num_qubits is more than": module("ret i64 0", qubits=10**10),
    "too long": counted(10**12, "%k = and i64 %i, 1\n%p = inttoptr i64 %k to ptr\ncall void @x(ptr %p)"),
}


@pytest.mark.parametrize("message", REFUSALS)
def test_refusals(message):
    with pytest.raises(kj.Error, match=message):
        kj.Circuit.from_qir(REFUSALS[message])


def test_a_fault_in_the_text_has_its_place():
    with pytest.raises(kj.InputError, match=r"bad.ll:3:6: .*\n.*%a = nonsense\n *\^") as caught:
        kj.Circuit.from_qir(module("%a = nonsense"), "bad.ll")
    assert (caught.value.line, caught.value.column) == (3, 6)
