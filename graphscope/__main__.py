from graphscope.cli import main

main()
