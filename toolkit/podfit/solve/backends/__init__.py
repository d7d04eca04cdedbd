"""Z3 and HiGHS, behind interfaces that can be interrupted."""
