"""The compiler: which passes run, the driver that runs them, and the program that results."""
