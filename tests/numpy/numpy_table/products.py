import numpy as np

from numpy_table.rows import ALL, call, row


def factors(d, *patterns, among=ALL):
    """An array for each pattern, in which a letter is a size. Now and then one does not fit."""
    sizes = {letter: d.size() for letter in sorted(set("".join(patterns)))}
    return [d.array(among, tuple(sizes[letter] + d.flag(0.01) for letter in pattern)) for pattern in patterns]


def of_shapes(*options):
    return lambda d: call(*factors(d, *d.choice(options).split(",")))


row(np.matmul, of_shapes("i,i", "ij,j", "j,jk", "ij,jk", "bij,jk", "bij,bjk", "j,bjk", "bij,j", "abij,bjk", ",i"), 32)
row(np.dot, of_shapes("i,i", "ij,j", "j,jk", "ij,jk", "aij,jk", "aij,bjk", "j,bjk", "ij,bjk", ",ij", ","), 32)
row(np.inner, of_shapes("i,i", "ij,j", "ij,kj", "aij,kj", ",ij"), 32)
row(np.vdot, of_shapes("i,i", "ij,ij", "ij,ji"), 32)
row(np.vecdot, of_shapes("i,i", "ij,j", "aij,ij"), 32)
row(np.vecdot, lambda d: call(*factors(d, "ij", "ij"), axis=0), 32, label="axis")
row([np.outer, np.kron], of_shapes("i,j", "ij,k", "ij,kl", ",i", "i,jkl"))
if hasattr(np, "matvec"):
    row(np.matvec, of_shapes("ij,j", "aij,j", "aij,aj", "ij,aj"), 32)
    row(np.vecmat, of_shapes("i,ij", "ai,ij", "ai,aij", "i,aij"), 32)


def tensordot(d):
    left, right, axes = d.one_of(
        ("aij", "ijb", 2), ("ai", "ib", 1), ("a", "b", 0), ("iaj", "ji", ([0, 2], [1, 0])), ("i", "i", (0, -1))
    )
    return call(*factors(d, left, right), axes)


def einsum(d):
    equation = d.one_of(
        *("ij,jk", "ij,jk->ki", "ii", "ij->i", "i,i", "i,j", "bij,bjk->bik", "ij,ij->", "ij,jk,kl->il", "iij,j->i"),
        *("...j,...j", "...ij,jk->...ik", "ba,Ab", "ij,ij->ij", ",i"),
    )
    arrays = factors(d, *equation.partition("->")[0].replace("...", "xy").split(","), among=d.dtype())
    return call(equation, arrays[0], *[x[:1] if x.ndim and d.flag(0.15) else x for x in arrays[1:]])


row(np.tensordot, tensordot, 32)
row(np.einsum, einsum, 64)
row(np.einsum, lambda d: call((x := factors(d, "ij", "jk"))[0], [0, 1], x[1], [1, 30], [30, 0]), 64, label="lists")
row(np.trace, lambda d: call(d.array(rank=(1, 3)), **d.some(offset=d.late(d.randint(-3, 3)), axis2=-1)), 32)


def cross(d):
    if d.flag():
        return call(d.array(shape=(3, 2)), d.array(shape=(3, 2)), axis=d.one_of(0, 1))
    return call(d.array(shape=(4, d.one_of(2, 3))), d.array(shape=(d.one_of(2, 3),)), **d.some(axisc=0))


row(np.cross, cross, 32, opens=False)
