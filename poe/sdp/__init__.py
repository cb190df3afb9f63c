"""POE and MK-POE, the semidefinite programs, with their solvers and their certificate.

problem.py states the problems with soft margins, and certificate.py computes their objective and
the bound on their optimum. Start with those two. The solvers are

    closed_form.py   POE's hard problem
    low_rank.py      soft POE, and MK-POE with full matrices
    diagonal.py      MK-POE with diagonal matrices
    fixed_rank.py    a map of few axes, from a solution of any rank
    conic.py         the convex problems through cvxpy, as a reference
"""
