"""`--with`: tracing external compilers, through one adapter each."""
