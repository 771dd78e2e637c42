"""`--with inductor`: running a user's script, and tracing what `torch.compile` does in it.

Only the package `child` imports torch, and it runs in the script's process. It sends `events`, from
which the rest builds traces.
"""
