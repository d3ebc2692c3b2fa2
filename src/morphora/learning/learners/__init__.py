"""The learners, and the solvers that they share."""
