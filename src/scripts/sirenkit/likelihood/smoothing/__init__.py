"""A smooth selection function, fitted to the injections and integrated by quasi-Monte Carlo."""
