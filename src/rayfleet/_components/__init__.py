"""The parts of a deployment. Each gives the changes that lead from what is to what is declared."""
