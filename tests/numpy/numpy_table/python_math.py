import math

from numpy_table.rows import Late, call, row


def number(d):
    return Late(d.array(("float64", "int32"), (), high=d.one_of(6, 200, 1100), special=True).item())


row([math.gamma, math.lgamma, math.exp2, math.cbrt, math.frexp, math.modf], lambda d: call(number(d)), slack=16)
row(math.nextafter, lambda d: call(number(d), number(d)), slack=0)
row(math.ldexp, lambda d: call(number(d), d.late(d.randint(-1100, 1100))), slack=0)
row(math.factorial, lambda d: call(Late(d.randint(-1, 20))))
