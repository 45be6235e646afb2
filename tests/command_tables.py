#!/usr/bin/env python3
"""--param and --params. Each qubit turns by one parameter, so its <X> is that parameter's sine."""

import math
import unittest

from command_case import CommandCase, npy, saved_ir

ROWS = [[0.5, -0.25, 1], [0.125, 1.5, -1]]
FLAT = ROWS[0] + ROWS[1]
CLEAN = 'θ,"w[0,0]","w[0,1]"\n0.5,-0.25,1\n0.125,1.5,-1\n'
BARE = CLEAN.partition("\n")[2]
EUROPEAN = "θ;w[0,0];w[0,1]\n0,5;-0,25;1\n0,125;1,5;-1\n"


class Tables(CommandCase):
    def setUp(self):
        super().setUp()
        text = saved_ir(3, "parameter θ", "parameter w[1,2]", "ry(θ) q0", "ry(w[0,0]) q1", "ry(w[0,1]) q2")
        self.command = ["run", self.file("c.ir", text), *(f"--observable=X{q}" for q in range(3))]

    def binds(self, rows, contents, *flags):
        result = self.json(*self.command, "--params", self.file("p", contents), *flags)
        self.close(result["expectations"], [[math.sin(value) for value in row] for row in rows])

    def rejects(self, message, contents, *flags):
        self.refuses(message, *self.command, "--params", self.file("p", contents), *flags)

    def test_param(self):
        for values in ["θ=-pi/6", "w=1e-1, 2*pi/3"], ["w[0][1]=2pi/3", "θ = -π/6", "w[0, 0]=+.1"]:
            result = self.json(*self.command, *(f"--param={value}" for value in values))
            self.close(result["expectations"], [-0.5, math.sin(0.1), math.sqrt(0.75)])

    def test_bad_param(self):
        for message, *values in [
            ("'w[0,0]' has no value", "θ=1"),
            ("for a batch, use --params", "θ=1,2"),
            ("needs 2 values, but has 1", "w=1"),
            ("'w[0,1]' a value twice", "w=1,2", "w[0,1]=3"),
            ("declares θ, w[1,2]", "v=1"),
            ("no parameter 'w[0,2]'", "w[0,2]=1"),
            ("NAME=VALUE", "1"),
            *[
                ("finite number", f"θ={bad}")
                for bad in ("nan", "inf", "1e999", "0x1", "1rad", "pi/0", "2*", "--1")
            ],
        ]:
            with self.subTest(values):
                self.refuses(message, *self.command, *(f"--param={value}" for value in values))

    def test_csv_as_it_is_saved(self):
        for contents in [
            CLEAN,
            BARE,
            CLEAN.replace('"', "").rstrip(),
            CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
            CLEAN.replace("\n", "\r"),
            CLEAN.replace("\n", ",,\n,,,,\n\n"),
            CLEAN.replace("-", "\N{MINUS SIGN}").replace("w", "W"),
            "Sweep of 3 May, second try\n\n" + CLEAN,
            "# a comment, with θ\n" + CLEAN + "# the end\n",
            EUROPEAN,
            'θ,remarks,"w[0,0]","w[0,1]",more\n0.5,"first, good",-0.25,1,3\n0.125,,1.5,-1\n',
            b"Caf\xe9, 3 \xb5s\n" + CLEAN.encode() + b"# \xff\n",
            b"# caf\xe9\n" + BARE.encode(),
            "sep=;\n" + EUROPEAN,
            EUROPEAN.replace(";", "\t").encode("utf-16"),
            '"θ","w[0,0]","w[0,1]"\n"0,5","-0,25","1"\n"0,125","1,5","-1"\n',
            "w[0][1], θ, w[0][0]\n 1, 0.5, -2.5E-01\n-1, .125, 1.5\n",
            "# w[0,1] θ w[0,0]\n1.0e+00 5.0e-01  -2.5e-01\n-1 0.125 1.5\n",
            ',θ,"w[0,0]","w[0,1]"\n0,0.5,-0.25,1\n1,0.125,1.5,-1\n',
            ",0,1,2\n0,0.5,-0.25,1\n1,0.125,1.5,-1\n",
        ]:
            with self.subTest(contents):
                self.binds(ROWS, contents)

    def test_param_supplies_what_rows_share(self):
        for contents in "w[0,1],θ\n1,0.5\n-1,0.125\n", "0.5,1\n0.125,-1\n", npy((2, 2), [0.5, 1, 0.125, -1]):
            self.binds([[0.5, 2, 1], [0.125, 2, -1]], contents, "--param", "w[0,0]=2")
        for contents in "θ\n0,5\n1,25\n", "0.5\n1.25", npy((2,), [0.5, 1.25]):
            self.binds([[0.5, 2, 3], [1.25, 2, 3]], contents, "--param", "w=2,3")

    def test_bad_csv(self):
        for message, contents in [
            ("p:3:7: expected a finite number", CLEAN.replace("1.5", "NaN")),
            ("p:3:7: expected a number, but this cell is empty", CLEAN.replace("1.5", "")),
            ("p:3:1: expected a finite number", CLEAN.replace("0.125", "#DIV/0!")),
            ("p:1:1: expected a finite number", BARE.replace("0.5", "#N/A")),
            ("p:1:1: expected a finite number", BARE.replace("0.5", "oops")),
            ("p:1:1: 'nan' is neither", "nan,nan,nan\n" + BARE),
            ("p:4:4: this row has 2 cells", CLEAN + "1,2\n"),
            ("p:3:7: this row has 4 cells", BARE + "1,2,3,4\n"),
            ("p:1:1: 'phi' is neither", CLEAN.replace("θ", "phi")),
            ("p:1:13: 'w[0,0]' has a value already", CLEAN.replace("0,1", "0,0", 1)),
            ("'w' has 2 elements", "θ,w\n1,2\n"),
            ("'w[0,1]' has no value", "θ,w[0,0]\n1,2\n"),
            ("no name in the header", "θ,,w[0,0],w[0,1]\n1,2,3,4\n"),
            ("never closed", CLEAN + '"1,2,3\n'),
            ("one decimal mark", EUROPEAN + "1.000;0;0\n"),
            ("could be a decimal mark or a thousands separator", '"1,234",0,0\n'),
            ("expected a row of numbers", CLEAN.partition("\n")[0]),
            ("p:1:1: expected a row of numbers", ""),
            ("p:1:1: a byte here is not UTF-8; save the file as UTF-8", CLEAN.encode("cp1253")),
            ("p:1:10: a byte here is not UTF-8", ("# w[0,1] θ w[0,0]\n1 2 3\n").encode("cp1253")),
            ("p:2:3: a byte here is not UTF-8", b"1,2,3\n1,\x962,3\n"),
            ("p:1:2: a byte here is not UTF-8", b"1\xa0,2\xa0,3\xa0\n1,2,3\n"),
            ("UTF-16 with no byte-order mark", BARE.encode("utf-16-le")),
            ("zip archive", b"PK\3\4"),
        ]:
            with self.subTest(contents):
                self.rejects(message, contents)
        self.rejects("'θ' has a value already", CLEAN, "--param", "θ=1")
        self.rejects("this row has 2 cells, but needs 1", "0,5\n", "--param", "w=1,2")

    def test_a_header_alone(self):
        circuit = self.file("c.ir", saved_ir(1, "parameter a", "parameter b", "rx(a) q0", "ry(b) q0"))
        for header in ["a,b\n", "a;b\n"]:
            self.refuses("expected a row of numbers", "run", circuit, "--params", self.file("p", header))

    def test_npy(self):
        for contents in [
            npy((2, 3), FLAT),
            npy((2, 1, 3), FLAT, version=2),
            npy((2, 3), FLAT, ">f4", "f"),
            npy((2, 3), FLAT, "<f2", "e"),
            npy((2, 3), [row[k] for k in range(3) for row in ROWS], fortran=True),
        ]:
            with self.subTest(contents):
                self.binds(ROWS, contents)
        self.binds([[-1, 300, 2]], npy((3,), [-1, 300, 2], "<i2", "h"))
        self.binds([[200, 0, 2]], npy((3,), [200, 0, 2], "|u1", "B"))

    def test_bad_npy(self):
        for message, contents in [
            ("shape (3, 2), but a row needs 3 values", npy((3, 2), FLAT)),
            ("no rows", npy((0, 3), [])),
            ("not finite at [1, 2]", npy((2, 3), [*FLAT[:5], math.nan])),
            ("complex", npy((3,), FLAT, "<c16")),
            ("its type is |O", npy((3,), FLAT, "|O")),
            ("damaged", npy((2**40, 2**40), FLAT)),
            ("more follows", npy((3,), FLAT)),
        ]:
            with self.subTest(contents):
                self.rejects(message, contents)
        whole = npy((2, 3), FLAT)
        for length in range(6, len(whole), 5):
            self.rejects("cannot read 'p'", whole[:length])


if __name__ == "__main__":
    unittest.main()
