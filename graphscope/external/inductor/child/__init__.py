"""The code that runs in the script's process, and the only code that imports torch.

`patches` lists each private name of torch's that is wrapped, and `hooks` has the wrappers. They
tell a `Compilation` what happens. Once the script is over, `verify` compiles and runs its graphs
again.
"""
