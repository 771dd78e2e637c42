"""`--with`: tracing other compilers, through one adapter each."""
