"""POE and MK-POE, the semidefinite programs, with their solvers and their certificate."""
