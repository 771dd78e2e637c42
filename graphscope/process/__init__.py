"""The one way to run work in a child process.

`child.ChildProcess` starts it, limits its time, cancels it and cleans up, with the help of
`bootstrap` if we are killed. `channel` carries messages, and `exit_status` says how it ended.
`supervisor` is for the command itself, which must keep its terminal.
"""
